"""A server from its first bound port to its last answer."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Self

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector

from headsmith_shared.errors import HeadsmithError, Reason, shorten
from headsmith_shared.rpc.auth import BearerTokens, load_tls
from headsmith_shared.rpc.calls import CallTracker
from headsmith_shared.rpc.grpc_port import GrpcPort
from headsmith_shared.rpc.http_port import HttpPort
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.service import Service
from headsmith_shared.rpc.wire import join_address

log = structlog.get_logger()


class Server:
    """Runs one or more services on a gRPC port and an HTTP port.

    Entering it opens the ports, so one that is taken fails before any model is loaded.
    """

    address: str
    http_address: str | None = None

    def __init__(self, options: ServerOptions, *services: Service) -> None:
        self._options, self._services = options, services
        self._tls = load_tls(options)
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._calls = CallTracker(BearerTokens(options), self.registry)
        self._opened = AsyncExitStack()

    async def __aenter__(self) -> Self:
        options = self._options
        async with AsyncExitStack() as opened:
            # gRPC does not say why it could not bind, so try first. That also settles on one
            # address for a name: given "localhost", gRPC is content if either of two is free.
            with _listen(options.host, options.port, "--port") as probe:
                host = probe.getsockname()[0]
            self._grpc = GrpcPort(self._calls, self._services, options.connection_seconds)
            port = await self._grpc.open(join_address(host, options.port), self._tls)
            opened.push_async_callback(self._grpc.close)
            self.address = join_address(host, port)

            if options.http_port is not None:
                listener = _listen(host, options.http_port, "--http-port")
                self.http_address = join_address(host, listener.getsockname()[1])
                largest = max(service.max_message_bytes for service in self._services)
                http = HttpPort(self._calls, self.registry, options, largest, self._is_healthy)
                for service in self._services:
                    service.add_routes(http)
                await http.open(listener, self._tls)
                opened.push_async_callback(http.close)
            self._opened = opened.pop_all()
        log.info("listening", grpc=self.address, http=self.http_address, tls=bool(self._tls))
        return self

    async def start(self) -> None:
        """Start the services in order. They stop in reverse, so each may use those before it."""
        for service in self._services:
            await service.start(self.registry, self._opened)
            service.started = True
            await self._grpc.show_health()

    async def run_until_signalled(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Start, and serve until SIGTERM or SIGINT. If a service dies, this raises its error."""

        async def run() -> None:
            await self.start()
            gc.freeze()  # Else each full collection would pause us to walk every library.
            on_ready()
            await asyncio.gather(self._follow_health(), *(s.failure() for s in self._services))

        running = asyncio.create_task(run())
        for each in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(each, running.cancel)
        with suppress(asyncio.CancelledError):
            await running

    async def __aexit__(self, *_: object) -> None:
        """Turn new calls away, answer those in flight, then close."""
        for service in self._services:
            service.started = False
        await self._grpc.show_health()
        log.info("stopping")
        with suppress(TimeoutError):
            await asyncio.wait_for(self._calls.idle.wait(), self._options.grace_seconds)
        await self._opened.aclose()

    def _is_healthy(self) -> bool:
        return all(service.healthy for service in self._services)

    async def _follow_health(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self._grpc.show_health()


def _listen(host: str, port: int, flag: str) -> socket.socket:
    try:
        candidates = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(candidates, key=lambda each: each[0])  # IPv4 first.
        both = address[0] == "::" and socket.has_dualstack_ipv6()
        return socket.create_server(address, family=family, dualstack_ipv6=both)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        message = f"cannot listen on {shorten(join_address(host, port))}: {cause}. Check --host"
        raise HeadsmithError(Reason.PORT_UNAVAILABLE, f"{message} and {flag}") from None
