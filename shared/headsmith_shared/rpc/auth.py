"""Authentication by bearer token, and TLS."""

import hmac
import ssl
from collections.abc import Iterator
from dataclasses import dataclass

import grpc

from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten
from headsmith_shared.rpc.grants import Grant, parse_token_line
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.wire import is_loopback


class BearerTokens:
    """The tokens that a server accepts."""

    def __init__(self, options: ServerOptions) -> None:
        self._grants: dict[str, Grant] = {}
        for token, grant in map(parse_token_line, options.tokens):
            if self._grants.setdefault(token, grant) != grant:
                raise invalid_setting("a token is listed twice, with different scopes or brands")
        if not (options.tokens or options.allow_unauthenticated or is_loopback(options.host)):
            raise invalid_setting(
                f"listening on {options.host!r} would let anyone on the network call: set a bearer "
                "token (HEADSMITH_TOKEN or --token-file), or pass --allow-unauthenticated"
            )
        self.are_needed = bool(self._grants)

    def __iter__(self) -> Iterator[str]:
        return iter(self._grants)

    def grant_for(self, offered: str) -> Grant:
        if not self.are_needed:
            return Grant()
        if not offered:
            raise HeadsmithError(Reason.BAD_TOKEN, "send the header 'authorization: Bearer TOKEN'")
        for token, grant in self._grants.items():
            if hmac.compare_digest(offered.encode(errors="replace"), token.encode()):
                return grant
        raise HeadsmithError(Reason.BAD_TOKEN, "the bearer token is not one of this server's")


def bearer_token(authorization: str) -> str:
    """The token in an `authorization` header. Empty if it has none."""
    scheme, _, token = authorization.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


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
