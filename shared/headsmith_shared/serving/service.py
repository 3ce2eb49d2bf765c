"""What a server needs of a service. One server can hold several."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import Message
from prometheus_client import CollectorRegistry

if TYPE_CHECKING:
    from headsmith_shared.serving.http_port import HttpPort


@dataclass(frozen=True)
class Call:
    deadline: float  # On the clock of `time.monotonic`.
    logged: dict[str, Any]  # A method may add to the call's log line, but never an article's text.


@dataclass(frozen=True)
class Method:
    service: "Service"
    name: str
    request_type: type[Message]
    run: Callable[[Any, Call], Awaitable[Any]]


class Service(ABC):
    name: str  # For people.
    descriptor: ServiceDescriptor
    max_message_bytes: int
    methods: dict[str, Method]
    started = False

    @property
    def healthy(self) -> bool:
        return self.started

    @abstractmethod
    def add_routes(self, http: "HttpPort") -> None: ...

    @abstractmethod
    async def start(self, registry: CollectorRegistry, on_close: AsyncExitStack) -> None:
        """The ports are open by now, and refuse the service's calls until this returns."""

    @abstractmethod
    async def failure(self) -> None:
        """Raises the error that ends the service, if one ever does."""
