"""The HTTP port: the services' methods in proto JSON, their pages, health and metrics."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf.message import Message
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from headsmith_shared.errors import HeadsmithError, Reason, shorten
from headsmith_shared.rpc import wire
from headsmith_shared.rpc.auth import Tls
from headsmith_shared.rpc.calls import CallTracker, Method
from headsmith_shared.rpc.cross_site import require_known_host, require_same_site
from headsmith_shared.rpc.options import ServerOptions

# As google/rpc/code.proto maps them.
_HTTP_STATUS = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
PASS_COOKIE = "headsmith_pass"
_PROBES = ("/healthz", "/metrics")  # Monitors know a server by many names.

Reader = Callable[[web.Request, type[Message]], Awaitable[Message]]


class HttpPort:
    """The HTTP server, to which each service adds its own routes."""

    def __init__(
        self,
        calls: CallTracker,
        registry: CollectorRegistry,
        options: ServerOptions,
        max_body_bytes: int,
        is_healthy: Callable[[], bool],
    ) -> None:
        self.calls = calls
        self._registry, self._is_healthy = registry, is_healthy
        self._names = {name.lower() for name in (options.host, *options.allowed_hosts)}
        application = web.Application(client_max_size=max_body_bytes, middlewares=[self._guard])
        self.router = application.router
        self.router.add_get("/healthz", self._health)
        self.router.add_get("/metrics", self._metrics)
        # With `handler_cancellation`, a caller who hangs up stops costing compute.
        self._runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=1
        )

    def expose(self, verb: str, path: str, method: Method, read: Reader | None = None) -> None:
        self.router.add_route(verb, path, partial(self._call, method, read or read_json))

    def authorization(self, http: web.Request) -> str | None:
        """None for a browser that has signed in."""
        if self.calls.tokens.admits(http.cookies.get(PASS_COOKIE, "")):
            return None
        return http.headers.get("Authorization", "")

    async def open(self, listener: socket.socket, tls: Tls | None) -> None:
        await self._runner.setup()
        await web.SockSite(
            self._runner, listener, ssl_context=tls.for_http if tls else None
        ).start()

    async def close(self) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in _PROBES:
                require_known_host(request, self._names)
            require_same_site(request)
            return await handler(request)
        except HeadsmithError as error:
            return web.json_response(
                text=wire.to_json(wire.to_status(error)),
                status=status_of(error),
                headers={"WWW-Authenticate": "Bearer"} if error.reason == Reason.BAD_TOKEN else {},
            )

    async def _call(self, method: Method, read: Reader, http: web.Request) -> web.Response:
        with self.calls.begin(method, self.authorization(http)) as call:
            response = await method.run(await read(http, method.request_type), call)
            return web.json_response(text=wire.to_json(response))

    async def _health(self, _: web.Request) -> web.Response:
        if self._is_healthy():
            return web.Response(text="SERVING\n")
        return web.Response(text="NOT_SERVING\n", status=503)

    async def _metrics(self, _: web.Request) -> web.Response:
        body = generate_latest(self._registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


def status_of(error: HeadsmithError) -> int:
    return _HTTP_STATUS.get(error.code, 500)


async def read_body(http: web.Request) -> bytes:
    try:
        return await http.read()
    except web.HTTPRequestEntityTooLarge:
        message = f"the request is over {http.client_max_size:,} bytes"
        raise HeadsmithError(Reason.ARTICLE_TOO_LARGE, message) from None
    except web.RequestPayloadError as error:
        message = f"the body cannot be read: {shorten(error)}"
        raise HeadsmithError(Reason.MALFORMED_REQUEST, message) from None


async def read_json(http: web.Request, request_type: type[Message]) -> Message:
    try:
        return await asyncio.to_thread(wire.from_json, await read_body(http), request_type)
    except ValueError as error:
        message = f"the body is not a {request_type.__name__} in JSON: {error}"
        raise HeadsmithError(Reason.MALFORMED_REQUEST, message) from None
