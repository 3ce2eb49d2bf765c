"""The gRPC port: the generator's service, health and reflection."""

from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.server.access import Tls
from headsmith_generator.server.calls import Call, Calls
from headsmith_shared import wire
from headsmith_shared.errors import HeadsmithError, Reason

SERVICE = pb.DESCRIPTOR.services_by_name["GeneratorService"].full_name


class GrpcPort:
    def __init__(self, calls: Calls, max_message_bytes: int) -> None:
        self._calls = calls
        self._server = grpc.aio.server(
            options=[
                ("grpc.so_reuseport", 0),  # Else a second server would silently share the port.
                ("grpc.max_receive_message_length", max_message_bytes),
            ]
        )
        methods = {
            "Generate": self._handler("Generate", pb.GenerateRequest, Call.generate),
            "Check": self._handler("Check", pb.CheckRequest, Call.check),
            "GetModel": self._handler("GetModel", pb.GetModelRequest, Call.get_model),
        }
        handlers = grpc.method_handlers_generic_handler(SERVICE, methods)
        self._server.add_generic_rpc_handlers([handlers])
        self._health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        services = [SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(services, self._server)

    async def open(self, address: str, tls: Tls | None) -> int:
        await self.set_serving(False)
        if tls:
            port = self._server.add_secure_port(address, tls.for_grpc)
        else:
            port = self._server.add_insecure_port(address)
        await self._server.start()
        return port

    async def set_serving(self, serving: bool) -> None:
        statuses = health_pb2.HealthCheckResponse
        for service in ("", SERVICE):
            await self._health.set(service, statuses.SERVING if serving else statuses.NOT_SERVING)

    async def close(self) -> None:
        # Our calls are over by now. This lets their answers out, then cuts health watchers off.
        await self._server.stop(grace=1)

    def _handler(
        self, method: str, request_type: type[Message], run: Callable[[Call, Any], Awaitable[Any]]
    ) -> "grpc.RpcMethodHandler[bytes, bytes]":
        """It parses the request itself: gRPC would blame an undecodable one on the server."""

        async def handle(payload: bytes, context: Any) -> Any:
            authorization = dict(context.invocation_metadata()).get("authorization", "")
            try:
                with self._calls.begin(method, authorization, context.time_remaining()) as call:
                    return (await run(call, _parse(request_type, payload))).SerializeToString()
            except HeadsmithError as error:
                details = ((wire.STATUS_DETAILS_KEY, wire.to_status(error).SerializeToString()),)
                await context.abort(grpc.StatusCode[error.code], error.message, details)

        return grpc.unary_unary_rpc_method_handler(handle)


def _parse(request_type: type[Message], payload: bytes) -> Message:
    try:
        return request_type.FromString(payload)
    except DecodeError:
        message = f"not a {request_type.__name__} in protobuf, with its text in UTF-8"
        raise HeadsmithError(Reason.MALFORMED_REQUEST, message) from None
