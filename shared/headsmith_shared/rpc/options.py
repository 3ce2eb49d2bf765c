"""Where a server listens, and for whom."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ServerOptions:
    """A server's addresses, tokens, certificate and shutdown time."""

    host: str = "127.0.0.1"
    port: int = 50051  # 0 picks a free one.
    http_port: int | None = 8080  # None serves no HTTP.
    tokens: tuple[str, ...] = field(default=(), repr=False)  # As lines of the token file.
    allow_unauthenticated: bool = False
    allowed_hosts: tuple[str, ...] = ()  # Names by which HTTP clients may know this server.
    allowed_origins: tuple[str, ...] = ()  # Sites whose pages may call the API from a browser.
    tls_cert: Path | None = None
    tls_key: Path | None = None
    grace_seconds: float = 30.0
    connection_seconds: float | None = None  # Then a gRPC client is asked to connect anew.
