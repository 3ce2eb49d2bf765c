"""The Python client of the generator. It imports no torch.

with Client("127.0.0.1:50051") as client:
    for suggestion in client.generate(body).suggestions:
        print(suggestion.text)
"""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from headsmith.v1.generator_pb2 import (
    Article,
    CheckRequest,
    CheckResponse,
    Decoding,
    GenerateRequest,
    GenerateResponse,
    GetModelRequest,
    GetModelResponse,
    Rules,
    Sampling,
)
from headsmith.v1.generator_pb2_grpc import GeneratorServiceStub
from headsmith_shared.errors import HeadsmithError, Reason, shorten
from headsmith_shared.rpc.channel import Connection

__all__ = ["Article", "AsyncClient", "Client", "Decoding", "HeadsmithError", "Rules", "Sampling"]

DEFAULT_ADDRESS = "127.0.0.1:50051"
DEFAULT_TIMEOUT_SECONDS = 60.0

Request = TypeVar("Request", GenerateRequest, CheckRequest)
Response = TypeVar("Response")
Arguments = ParamSpec("Arguments")


class Client:
    """A blocking client, safe to share between threads. Every failure is a `HeadsmithError`.

    `tls` trusts the system's certificate authorities; `tls_ca` trusts those in a PEM file.
    `timeout` is each call's deadline in seconds, unless the call gives its own.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        tls: bool = False,
        tls_ca: str | Path | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        self._connection = Connection("a generator", address, token, tls, tls_ca, timeout)
        self._channel = self._connection.open()
        self._stub = GeneratorServiceStub(self._channel)

    def generate(
        self,
        article: str | Article,
        *,
        count: int | None = None,
        decoding: Decoding | None = None,
        rules: Rules | None = None,
        slot: str = "",
        deep_check: bool = False,
        allow_any_language: bool = False,
        purpose: str = "editorial",
        recent_headlines: Sequence[str] = (),
        timeout: float | None = None,
    ) -> GenerateResponse:
        """Headlines for an article. A string is its body, as text or HTML.

        With the purpose "evaluation", the request is left out of the reports on picks.
        """
        request = _request(
            GenerateRequest,
            article,
            allow_any_language,
            count=count,
            decoding=decoding,
            rules=rules,
            slot=slot,
            deep_check=deep_check,
            purpose=f"PURPOSE_{purpose.upper()}",
            recent_headlines=recent_headlines,
        )
        return self._call(self._stub.Generate, request, timeout)

    def check(
        self,
        article: str | Article,
        headline: str,
        *,
        rules: Rules | None = None,
        slot: str = "",
        deep_check: bool = False,
        skip_scores: bool = False,
        verify: bool = False,
        allow_any_language: bool = False,
        timeout: float | None = None,
    ) -> CheckResponse:
        """Warnings, evidence and support for a given headline, and the model's scores."""
        request = _request(
            CheckRequest,
            article,
            allow_any_language,
            headline=headline,
            rules=rules,
            slot=slot,
            deep_check=deep_check,
            skip_scores=skip_scores,
            verify=verify,
        )
        return self._call(self._stub.Check, request, timeout)

    def get_model(self, *, timeout: float | None = None) -> GetModelResponse:
        return self._call(self._stub.GetModel, GetModelRequest(), timeout)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(
        self, rpc: Callable[..., Response], request: object, timeout: float | None
    ) -> Response:
        with self._connection.call(timeout) as arguments:
            return rpc(request, **arguments)


def _as_coroutine(
    method: Callable[Concatenate[Client, Arguments], Response],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Response]]:
    """A method of `Client` for `AsyncClient`, whose `_call` makes it return an awaitable."""

    @wraps(method)
    async def call(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Response:
        return await cast(Awaitable[Response], method(self, *args, **kwargs))

    return call


class AsyncClient:
    """`Client` for asyncio. Create it inside the running loop. Cancelling a task ends its call."""

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        tls: bool = False,
        tls_ca: str | Path | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        self._connection = Connection("a generator", address, token, tls, tls_ca, timeout)
        self._channel = self._connection.open_async()
        self._stub = GeneratorServiceStub(self._channel)

    generate = _as_coroutine(Client.generate)
    check = _as_coroutine(Client.check)
    get_model = _as_coroutine(Client.get_model)

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, rpc: Callable[..., Any], request: object, timeout: float | None) -> Any:
        with self._connection.call(timeout) as arguments:
            return await rpc(request, **arguments)


def _request(
    kind: type[Request], article: str | Article, allow_any_language: bool, **fields: Any
) -> Request:
    try:
        message = Article(body=article) if isinstance(article, str) else article
        return kind(article=message, allow_any_language=allow_any_language, **fields)
    except UnicodeError:
        raise HeadsmithError(Reason.NOT_TEXT, "the text is not valid Unicode") from None
    except (TypeError, ValueError) as error:
        raise HeadsmithError(Reason.MALFORMED_REQUEST, f"not a request: {shorten(error)}") from None
