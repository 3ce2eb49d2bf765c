"""A generator server from its first bound port to its last answer."""

import asyncio
import signal
import socket
from contextlib import AsyncExitStack, suppress
from typing import Self

import structlog
from prometheus_client import CollectorRegistry, ProcessCollector

from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.generator import Generator
from headsmith_generator.options import GeneratorOptions, ServerOptions
from headsmith_generator.server.access import BearerTokens, load_tls
from headsmith_generator.server.calls import Calls
from headsmith_generator.server.grpc_port import GrpcPort
from headsmith_generator.server.http_port import HttpPort
from headsmith_shared.blocking import in_abandonable_thread
from headsmith_shared.errors import HeadsmithError, Reason, brief
from headsmith_shared.models.loading import LoadedModel
from headsmith_shared.wire import join_address

log = structlog.get_logger()


class GeneratorServer:
    """Entering it opens the ports, so a taken one fails before any model is loaded."""

    address: str
    http_address: str | None = None

    def __init__(self, options: GeneratorOptions, server: ServerOptions) -> None:
        self._options, self._server = options, server
        self._tls = load_tls(server)
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._calls = Calls(BearerTokens(server), self.registry)
        self._opened = AsyncExitStack()

    async def __aenter__(self) -> Self:
        server, max_bytes = self._server, self._options.limits.max_message_bytes
        async with AsyncExitStack() as opened:
            # gRPC does not say why it could not bind, so try first. That also settles on one
            # address for a name: given "localhost", gRPC is content if either of two is free.
            with _listen(server.host, server.port, "--port") as probe:
                host = probe.getsockname()[0]
            self._grpc = GrpcPort(self._calls, max_bytes)
            port = await self._grpc.open(join_address(host, server.port), self._tls)
            opened.push_async_callback(self._grpc.close)
            self.address = join_address(host, port)

            if server.http_port is not None:
                listener = _listen(host, server.http_port, "--http-port")
                self.http_address = join_address(host, listener.getsockname()[1])
                http = HttpPort(self._calls, self.registry, max_bytes)
                await http.open(listener, self._tls)
                opened.push_async_callback(http.close)
            self._opened = opened.pop_all()
        log.info("listening", grpc=self.address, http=self.http_address, tls=bool(self._tls))
        return self

    async def load(self, model: LoadedModel | None = None) -> Generator:
        """Load and warm the model. Only then do calls succeed and health say SERVING."""
        log.info("loading", model=self._options.model)
        metrics = EngineMetrics(self.registry)
        generator = await in_abandonable_thread(lambda: Generator(self._options, metrics, model))
        self._opened.callback(generator.close)
        await generator.warm_up()
        self._calls.generator = generator
        await self._grpc.set_serving(True)
        about = generator.describe()
        log.info(
            "serving",
            model_version=about.model_version,
            device=about.device,
            precision=about.precision,
            token_budget=generator.token_budget,
        )
        return generator

    async def __aexit__(self, *_: object) -> None:
        """Turn new calls away, answer those in flight, then close."""
        self._calls.generator = None
        await self._grpc.set_serving(False)
        log.info("stopping")
        with suppress(TimeoutError):
            await asyncio.wait_for(self._calls.idle.wait(), self._server.grace_seconds)
        await self._opened.aclose()


async def serve(options: GeneratorOptions, server_options: ServerOptions) -> None:
    """Serve until SIGTERM or SIGINT. If the engine dies, this raises its error."""

    async def run(server: GeneratorServer) -> None:
        generator = await server.load()
        await asyncio.wrap_future(generator.engine.ended)

    async with GeneratorServer(options, server_options) as server:
        running = asyncio.create_task(run(server))
        for each in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(each, running.cancel)
        with suppress(asyncio.CancelledError):
            await running


def _listen(host: str, port: int, flag: str) -> socket.socket:
    try:
        candidates = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(candidates, key=lambda each: each[0])  # IPv4 first.
        both = address[0] == "::" and socket.has_dualstack_ipv6()
        return socket.create_server(address, family=family, dualstack_ipv6=both)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise HeadsmithError(
            Reason.PORT_UNAVAILABLE,
            f"cannot listen on {brief(join_address(host, port))}: {cause}. Check --host and {flag}",
        ) from None
