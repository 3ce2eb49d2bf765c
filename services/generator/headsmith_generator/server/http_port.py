"""The HTTP port: Generate and Check in proto JSON, health and metrics."""

import asyncio
import json
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from aiohttp import web
from google.protobuf import json_format
from google.protobuf.message import Message
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.server.access import Tls
from headsmith_generator.server.calls import Call, Calls
from headsmith_shared import wire
from headsmith_shared.errors import HeadsmithError, Reason, brief

# As google/rpc/code.proto maps them.
_HTTP_STATUS = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "RESOURCE_EXHAUSTED": 429,
    "INTERNAL": 500,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}


class HttpPort:
    def __init__(self, calls: Calls, registry: CollectorRegistry, max_message_bytes: int) -> None:
        self._calls = calls
        self._registry = registry
        application = web.Application(client_max_size=max_message_bytes)
        for method, request_type, run in (
            ("Generate", pb.GenerateRequest, Call.generate),
            ("Check", pb.CheckRequest, Call.check),
        ):
            handler = partial(self._call, method, request_type, run)
            application.router.add_post(f"/v1/{method.lower()}", handler)
        application.router.add_get("/healthz", self._health)
        application.router.add_get("/metrics", self._metrics)
        # With `handler_cancellation`, a caller who hangs up stops costing compute.
        self._runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=1
        )

    async def open(self, listener: socket.socket, tls: Tls | None) -> None:
        await self._runner.setup()
        await web.SockSite(
            self._runner, listener, ssl_context=tls.for_http if tls else None
        ).start()

    async def close(self) -> None:
        await self._runner.cleanup()

    async def _call(
        self,
        method: str,
        request_type: type[Message],
        run: Callable[[Call, Any], Awaitable[Message]],
        http: web.Request,
    ) -> web.Response:
        try:
            with self._calls.begin(method, http.headers.get("Authorization", ""), None) as call:
                request = await asyncio.to_thread(_parse, request_type, await _read(http))
                return web.json_response(text=wire.to_json(await run(call, request)))
        except HeadsmithError as error:
            return web.json_response(
                text=wire.to_json(wire.to_status(error)),
                status=_HTTP_STATUS[error.code],
                headers={"WWW-Authenticate": "Bearer"} if error.reason == Reason.BAD_TOKEN else {},
            )

    async def _health(self, _: web.Request) -> web.Response:
        if self._calls.generator is None:
            return web.Response(text="NOT_SERVING\n", status=503)
        return web.Response(text="SERVING\n")

    async def _metrics(self, _: web.Request) -> web.Response:
        body = generate_latest(self._registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _read(http: web.Request) -> bytes:
    try:
        return await http.read()
    except web.HTTPRequestEntityTooLarge:
        message = f"the request is over {http.client_max_size:,} bytes"
        raise HeadsmithError(Reason.ARTICLE_TOO_LARGE, message) from None
    except web.RequestPayloadError as error:
        raise _malformed("cannot be read", error) from None


def _parse(request_type: type[Message], body: bytes) -> Message:
    try:
        content = json.loads(body)
        _require_objects(content, request_type.DESCRIPTOR, "the request")
        return json_format.ParseDict(content, request_type())
    except Exception as error:  # protobuf raises many kinds, even SystemError, for odd JSON.
        raise _malformed(f"is not a {request_type.__name__} in JSON", error) from None


def _require_objects(content: object, message: Any, name: str) -> None:
    """Given a string for a message, protobuf takes its first letter for a field's name."""
    if not isinstance(content, dict):
        raise TypeError(f"{name} must be an object")
    for field in message.fields:
        if field.message_type and not field.is_repeated and content.get(field.name) is not None:
            _require_objects(content[field.name], field.message_type, field.name)


def _malformed(fault: str, cause: object) -> HeadsmithError:
    return HeadsmithError(Reason.MALFORMED_REQUEST, f"the body {fault}: {brief(cause)}")
