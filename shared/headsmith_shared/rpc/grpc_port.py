"""The gRPC port: the services, health and reflection."""

from collections.abc import Sequence
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.rpc import wire
from headsmith_shared.rpc.auth import Tls, bearer_token
from headsmith_shared.rpc.calls import CallTracker, Method
from headsmith_shared.rpc.channel import KEEPALIVE
from headsmith_shared.rpc.service import Service


class GrpcPort:
    """The gRPC server, with the services' methods, health checks and reflection."""

    def __init__(
        self, calls: CallTracker, services: Sequence[Service], connection_seconds: float | None
    ) -> None:
        self._calls = calls
        self._services = {service.descriptor.full_name: service for service in services}
        options = [
            ("grpc.so_reuseport", 0),  # Else a second server would silently share the port.
            ("grpc.max_receive_message_length", max(s.max_message_bytes for s in services)),
            ("grpc.http2.min_ping_interval_without_data_ms", 10_000),  # Allow clients' pings.
            *KEEPALIVE,
        ]
        if connection_seconds:  # Only a new connection makes a client look for new replicas.
            options.append(("grpc.max_connection_age_ms", round(1000 * connection_seconds)))
        self._server = grpc.aio.server(options=options)
        for full_name, service in self._services.items():
            methods = {name: self._handler(method) for name, method in service.methods.items()}
            handlers = grpc.method_handlers_generic_handler(full_name, methods)
            self._server.add_generic_rpc_handlers([handlers])
        self._health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        self._shown: dict[str, bool] = {}
        names = [*self._services, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)

    async def open(self, address: str, tls: Tls | None) -> int:
        await self.show_health()
        if tls:
            port = self._server.add_secure_port(address, tls.for_grpc)
        else:
            port = self._server.add_insecure_port(address)
        await self._server.start()
        return port

    async def show_health(self) -> None:
        healthy = {name: service.healthy for name, service in self._services.items()}
        healthy[""] = all(healthy.values())
        if healthy != self._shown:  # Watchers hear of every `set`.
            self._shown, statuses = healthy, health_pb2.HealthCheckResponse
            for name, is_up in healthy.items():
                await self._health.set(name, statuses.SERVING if is_up else statuses.NOT_SERVING)

    async def close(self) -> None:
        # Our calls are over by now. This lets their answers out, then cuts health watchers off.
        await self._server.stop(grace=1)

    def _handler(self, method: Method) -> "grpc.RpcMethodHandler[bytes, bytes]":
        """It parses the request itself: gRPC would blame an undecodable one on the server."""

        async def handle(payload: bytes, context: Any) -> bytes:
            token = bearer_token(dict(context.invocation_metadata()).get("authorization", ""))
            try:
                with self._calls.begin(method, token, context.time_remaining()) as call:
                    request = _parse(method.request_type, payload)
                    response: Message = await method.run(request, call)
                    return response.SerializeToString()
            except HeadsmithError as error:
                details = ((wire.STATUS_DETAILS_KEY, wire.to_status(error).SerializeToString()),)
                # Not `abort`: gRPC keeps its exception, and through that the request and the model.
                context.set_code(grpc.StatusCode[error.code])
                context.set_details(error.message)
                context.set_trailing_metadata(details)
                return b""

        return grpc.unary_unary_rpc_method_handler(handle)


def _parse(request_type: type[Message], payload: bytes) -> Message:
    try:
        return request_type.FromString(payload)
    except DecodeError:
        message = f"not a {request_type.__name__} in protobuf, with its text in UTF-8"
        raise HeadsmithError(Reason.MALFORMED_REQUEST, message) from None
