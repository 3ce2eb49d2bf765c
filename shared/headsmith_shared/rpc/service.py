"""What a server needs of a service. One server can hold several."""

from abc import ABC, abstractmethod
from contextlib import AsyncExitStack

from google.protobuf.descriptor import ServiceDescriptor
from prometheus_client import CollectorRegistry

from headsmith_shared.rpc.calls import Method
from headsmith_shared.rpc.http_port import HttpPort


class Service(ABC):
    """A set of RPCs with their HTTP routes, which a `Server` starts, serves and stops."""

    name: str  # As messages call it, such as "generator".
    descriptor: ServiceDescriptor
    max_message_bytes: int
    methods: dict[str, Method]
    started = False

    @property
    def healthy(self) -> bool:
        return self.started

    @abstractmethod
    def add_routes(self, http: HttpPort) -> None: ...

    @abstractmethod
    async def start(self, registry: CollectorRegistry, on_close: AsyncExitStack) -> None:
        """The ports are open by now, and refuse the service's calls until this returns."""

    @abstractmethod
    async def failure(self) -> None:
        """Raises the error that ends the service, if one ever does."""
