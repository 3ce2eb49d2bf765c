"""Authentication by bearer token, and TLS."""

import hmac
import re
import ssl
from dataclasses import dataclass

import grpc

from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.wire import is_loopback


class BearerTokens:
    """The tokens that a server accepts, and the cookies of browsers that signed in with one."""

    def __init__(self, options: ServerOptions) -> None:
        if not all(re.fullmatch("[!-~]+", token) for token in options.tokens):
            raise invalid_setting("a token is ASCII without spaces, and not empty")
        if not (options.tokens or options.allow_unauthenticated or is_loopback(options.host)):
            raise invalid_setting(
                f"listening on {options.host!r} would let anyone on the network call: set a bearer "
                "token (HEADSMITH_TOKEN or --token-file), or pass --allow-unauthenticated"
            )
        self._tokens = [token.encode() for token in options.tokens]

    def check(self, authorization: str) -> None:
        if not self._tokens:
            return
        scheme, _, offered = authorization.strip().partition(" ")
        if scheme.lower() != "bearer":
            raise HeadsmithError(Reason.BAD_TOKEN, "send the header 'authorization: Bearer TOKEN'")
        candidate = offered.strip().encode(errors="replace")
        if not any(hmac.compare_digest(candidate, token) for token in self._tokens):
            raise HeadsmithError(Reason.BAD_TOKEN, "the bearer token is not one of this server's")

    def pass_for(self, token: str) -> str:
        """What a browser keeps after signing in. It opens the pages until the token is retired."""
        self.check(f"Bearer {token}")
        return _pass(token.strip().encode())

    def admits(self, offered_pass: str) -> bool:
        offered = offered_pass.encode(errors="replace")
        return not self._tokens or any(
            hmac.compare_digest(offered, _pass(token).encode()) for token in self._tokens
        )


def _pass(token: bytes) -> str:
    return hmac.new(token, b"headsmith pages", "sha256").hexdigest()


@dataclass(frozen=True)
class Tls:
    """A server's certificate and key, in the forms that the two ports need."""

    for_grpc: grpc.ServerCredentials
    for_http: ssl.SSLContext


def load_tls(options: ServerOptions) -> Tls | None:
    certificate, key = options.tls_cert, options.tls_key
    if certificate is None and key is None:
        return None
    if certificate is None or key is None:
        raise invalid_setting("TLS needs both --tls-cert and --tls-key")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        pair = (key.read_bytes(), certificate.read_bytes())
        context.load_cert_chain(certificate, key, password="")  # Else OpenSSL prompts for one.
    except ssl.SSLError as error:
        raise invalid_setting(
            f"{certificate} and {key} are not a PEM certificate and its unencrypted key "
            f"({shorten(error)})"
        ) from None
    except OSError as error:
        raise invalid_setting(f"{error.filename}: {error.strerror}") from None
    return Tls(grpc.ssl_server_credentials([pair]), context)
