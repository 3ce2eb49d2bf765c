"""What the clients of both services share: the connection, the token, and errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import grpc

from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten
from headsmith_shared.rpc import wire

_LONGEST_TIMEOUT_SECONDS = 1e7  # One much longer overflows in gRPC.
# During a call, each side pings the other, so that a dead peer is noticed within 40 s.
KEEPALIVE = (
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)


@dataclass(frozen=True)
class Connection:
    """How to reach a server. It opens channels, adds the token to calls and translates errors."""

    peer: str  # "a generator", for messages.
    address: str
    token: str | None = field(repr=False)
    tls: bool
    tls_ca: str | Path | None
    timeout: float

    def __post_init__(self) -> None:
        if not re.fullmatch("[!-~]*", (self.token or "").strip()):
            raise invalid_setting("a token is ASCII without spaces")

    def open(self) -> grpc.Channel:
        return cast(grpc.Channel, self._open(grpc))

    def open_async(self) -> grpc.aio.Channel:
        return cast(grpc.aio.Channel, self._open(grpc.aio))

    def _open(self, api: Any) -> Any:
        options = [
            ("grpc.max_receive_message_length", 64 * 1024 * 1024),
            ("grpc.max_reconnect_backoff_ms", 5000),
            ("grpc.lb_policy_name", "round_robin"),  # Over all the addresses that the name has.
            *KEEPALIVE,
        ]
        # gRPC would send even a call to this machine through `https_proxy`, article and all.
        if wire.is_loopback(self.address.rpartition(":")[0]):
            options.append(("grpc.enable_http_proxy", 0))
        if credentials := _credentials(self.tls, self.tls_ca):
            return api.secure_channel(self.address, credentials, options)
        return api.insecure_channel(self.address, options)

    @contextmanager
    def call(self, timeout: float | None = None) -> Iterator[dict[str, Any]]:
        """Yields the stub's arguments, and turns its errors into ours."""
        seconds = min(self.timeout if timeout is None else timeout, _LONGEST_TIMEOUT_SECONDS)
        token = (self.token or "").strip()
        metadata = (("authorization", f"Bearer {token}"),) if token else ()
        try:
            yield {"metadata": metadata, "timeout": seconds}
        except grpc.RpcError as error:
            raise self._translate(error, seconds) from error

    def _translate(self, error: Any, timeout: float) -> HeadsmithError:
        code, details = error.code().name, error.details() or ""
        for key, value in error.trailing_metadata() or ():
            if key == wire.STATUS_DETAILS_KEY and (reason := wire.reason_of(value)):
                return HeadsmithError(reason, details, code)
        # gRPC itself raised this one, so it has no reason of ours.
        if code == "UNAVAILABLE":
            message = f"cannot reach {self.peer} at {self.address}: {shorten(details)}"
            return HeadsmithError(Reason.NOT_SERVING, message, code)
        if code == "DEADLINE_EXCEEDED":
            return HeadsmithError(
                code, f"no answer from {self.address} in {round(timeout, 2):g} s", code
            )
        if code == "RESOURCE_EXHAUSTED" and "larger than max" in details:
            message = f"the article is too large for the server: {shorten(details)}"
            return HeadsmithError(Reason.ARTICLE_TOO_LARGE, message, code)
        return HeadsmithError(code, f"{self.address}: {shorten(details)}", code)


def _credentials(tls: bool, tls_ca: str | Path | None) -> grpc.ChannelCredentials | None:
    if tls_ca is None:
        return grpc.ssl_channel_credentials() if tls else None
    try:
        authorities = Path(tls_ca).read_bytes()
    except OSError as error:
        raise invalid_setting(f"{tls_ca}: {error.strerror}") from None
    if b"-----BEGIN " not in authorities:
        raise invalid_setting(f"{tls_ca}: has no PEM certificate")
    return grpc.ssl_channel_credentials(authorities)
