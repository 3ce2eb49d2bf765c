"""A blocking client of the evaluator."""

from typing import Any

from google.protobuf.message import Message

from headsmith.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from headsmith_shared.rpc.channel import Connection


class EvaluatorClient:
    """Calls the evaluator's RPCs over gRPC, and blocks for their answers."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._channel = connection.open()
        self._stub = EvaluatorServiceStub(self._channel)

    def call(self, request: Message) -> Any:
        """Call the RPC that the request's type is named for."""
        method = getattr(self._stub, request.DESCRIPTOR.name.removesuffix("Request"))
        with self._connection.call() as arguments:
            return method(request, **arguments)

    def close(self) -> None:
        self._channel.close()
