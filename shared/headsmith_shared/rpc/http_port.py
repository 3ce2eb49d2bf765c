"""The HTTP port: the services' methods in proto JSON, their pages, health and metrics."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf.message import Message
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.rpc import wire
from headsmith_shared.rpc.auth import Tls, bearer_token
from headsmith_shared.rpc.calls import CallTracker, Method
from headsmith_shared.rpc.cross_site import (
    cors_headers,
    is_same_site,
    origin_of,
    require_known_host,
    require_same_site,
)
from headsmith_shared.rpc.json_input import BadJson, from_content, from_json
from headsmith_shared.rpc.openapi import Route, openapi_document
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
_PROBES = ("/healthz", "/metrics")  # Monitors know a server by many names.
_API = ("/v1/", "/openapi.json")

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
        self._origins = set(map(origin_of, options.allowed_origins))
        self._routes: list[Route] = []
        self.no_such_page: Handler | None = None
        # Only a service that knows who has signed out can accept a browser's cookie.
        self.token_of_session: Callable[[web.Request], Awaitable[str]] | None = None
        application = web.Application(client_max_size=max_body_bytes, middlewares=[self._guard])
        self.router = application.router
        self.router.add_get("/healthz", self._health)
        self.router.add_get("/metrics", self._metrics)
        self.router.add_get("/openapi.json", self._openapi)
        # With `handler_cancellation`, a caller who hangs up stops costing compute.
        self._runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=1
        )

    def expose(self, verb: str, path: str, method: Method, read: Reader | None = None) -> None:
        """Serve an RPC. A GET takes its request from the query, and a POST from the body."""
        read = read or (read_query if verb == "GET" else read_json)
        self.router.add_route(verb, path, partial(self._call, method, read))
        if path.startswith(_API):
            self._routes.append(Route(verb, path, method.name, method.scopes))

    async def token_of(self, http: web.Request) -> str:
        """Another site's page needs its own token, and cannot use that of a signed-in editor."""
        token = bearer_token(http.headers.get("Authorization", ""))
        is_foreign = self._allowed_origin(http) and not is_same_site(http)
        if token or is_foreign or not self.token_of_session:
            return token
        return await self.token_of_session(http)

    async def open(self, listener: socket.socket, tls: Tls | None) -> None:
        await self._runner.setup()
        await web.SockSite(
            self._runner, listener, ssl_context=tls.for_http if tls else None
        ).start()

    async def close(self) -> None:
        await self._runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        origin = self._allowed_origin(request)
        try:
            if request.path not in _PROBES:
                require_known_host(request, self._names)
            if not origin:
                require_same_site(request)
            is_preflight = origin and request.method == "OPTIONS"
            response = web.Response(status=204) if is_preflight else await handler(request)
        except HeadsmithError as error:
            response = _error_response(error, status_of(error))
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
            if not request.path.startswith(_API):
                if self.no_such_page and error.status == 404:
                    return await self.no_such_page(request)
                raise
            message = "this server has no such route for this method: /openapi.json lists them"
            response = _error_response(HeadsmithError(Reason.UNKNOWN_ROUTE, message), error.status)
            if allowed := error.headers.get("Allow"):
                response.headers["Allow"] = allowed
        if self._origins:
            response.headers.update({"Vary": "Origin"} | (cors_headers(origin) if origin else {}))
        return response

    def _allowed_origin(self, http: web.Request) -> str:
        origin = http.headers.get("Origin", "")
        return origin if origin in self._origins and http.path.startswith(_API) else ""

    async def _call(self, method: Method, read: Reader, http: web.Request) -> web.Response:
        with self.calls.begin(method, await self.token_of(http)) as call:
            response = await method.run(await read(http, method.request_type), call)
            return web.json_response(text=wire.to_json(response))

    async def _openapi(self, _: web.Request) -> web.Response:
        return web.json_response(openapi_document(self._routes))

    async def _health(self, _: web.Request) -> web.Response:
        if self._is_healthy():
            return web.Response(text="SERVING\n")
        return web.Response(text="NOT_SERVING\n", status=503)

    async def _metrics(self, _: web.Request) -> web.Response:
        body = generate_latest(self._registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


def status_of(error: HeadsmithError) -> int:
    return _HTTP_STATUS.get(error.code, 500)


def _error_response(error: HeadsmithError, status: int) -> web.Response:
    headers = {"WWW-Authenticate": "Bearer"} if error.reason == Reason.BAD_TOKEN else {}
    text = wire.to_json(wire.to_status(error))
    return web.json_response(text=text, status=status, headers=headers)


async def read_body(http: web.Request) -> bytes:
    try:
        return await http.read()
    except web.HTTPRequestEntityTooLarge:
        message = f"the request is over {http.client_max_size:,} bytes"
        raise HeadsmithError(Reason.ARTICLE_TOO_LARGE, message) from None
    except web.RequestPayloadError:
        message = "the body is cut short, or does not match its Content-Encoding"
        raise HeadsmithError(Reason.MALFORMED_REQUEST, message) from None


async def read_json(http: web.Request, request_type: type[Message]) -> Message:
    try:
        return await asyncio.to_thread(from_json, await read_body(http), request_type)
    except BadJson as error:
        message = f"the body is not a {request_type.__name__} in JSON: {error}"
        raise HeadsmithError(Reason.MALFORMED_REQUEST, message) from None


async def read_query(http: web.Request, request_type: type[Message]) -> Message:
    """Build a request from a query string, in which a filter's fields are top-level parameters."""
    fields: dict[str, Any] = dict(http.query)
    if (nested := request_type.DESCRIPTOR.fields_by_name.get("filter")) and nested.message_type:
        names = fields.keys() & nested.message_type.fields_by_name.keys()
        fields["filter"] = {name: fields.pop(name) for name in names}
    try:
        return from_content(fields, request_type)
    except BadJson as error:
        raise HeadsmithError(Reason.MALFORMED_REQUEST, f"the query: {error}") from None
