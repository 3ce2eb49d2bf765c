"""The routes through which the desk page, where editors try headlines, calls a generator."""

from functools import partial
from typing import Any

from headsmith.v1 import generator_pb2 as pb
from headsmith.v1.generator_pb2_grpc import GeneratorServiceStub
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.rpc.calls import Call, Method
from headsmith_shared.rpc.channel import Connection
from headsmith_shared.rpc.http_port import HttpPort
from headsmith_shared.rpc.service import Service

Generator = Service | Connection  # A service in this process, or a connection to another server.

_ROUTES = {
    "/desk/generate": ("Generate", pb.GenerateRequest),
    "/desk/check": ("Check", pb.CheckRequest),
    "/desk/model": ("GetModel", pb.GetModelRequest),
}


def add_routes(http: HttpPort, evaluator: Service, generator: Generator) -> None:
    for path, (name, request_type) in _ROUTES.items():
        if isinstance(generator, Service):
            method = generator.methods[name]
        else:
            method = Method(evaluator, name, request_type, partial(_forward, generator, name))
        http.expose("POST", path, method)


async def _forward(connection: Connection, name: str, request: Any, _call: Call) -> Any:
    try:
        async with connection.open_async() as channel:
            with connection.call() as arguments:
                return await getattr(GeneratorServiceStub(channel), name)(request, **arguments)
    except HeadsmithError as error:
        if error.reason != Reason.BAD_TOKEN:
            raise
        # Passed on unchanged, this error would tell the editor to sign in again.
        message = "the generator refuses the evaluator's token: see --generator-token"
        raise HeadsmithError(Reason.NOT_SERVING, message) from None
