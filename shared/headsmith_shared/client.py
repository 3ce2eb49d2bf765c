"""The Python client of the generator. It imports no torch.

with Client("127.0.0.1:50051") as client:
    for suggestion in client.generate(body).suggestions:
        print(suggestion.text)
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import grpc

from headsmith.v1.generator_pb2 import (
    Article,
    CheckRequest,
    CheckResponse,
    Decoding,
    GenerateRequest,
    GenerateResponse,
    GetModelRequest,
    GetModelResponse,
    Sampling,
)
from headsmith.v1.generator_pb2_grpc import GeneratorServiceStub
from headsmith_shared import wire
from headsmith_shared.errors import HeadsmithError, Reason, brief, invalid_setting

__all__ = ["Article", "AsyncClient", "Client", "Decoding", "HeadsmithError", "Sampling"]

DEFAULT_ADDRESS = "127.0.0.1:50051"
DEFAULT_TIMEOUT_SECONDS = 60.0
_LONGEST_TIMEOUT_SECONDS = 1e7  # One much longer overflows in gRPC.

Request = TypeVar("Request", GenerateRequest, CheckRequest)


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
        self._calls = _Calls(address, token, timeout)
        credentials, options = _credentials(tls, tls_ca), _channel_options(address)
        self._channel = (
            grpc.secure_channel(address, credentials, options)
            if credentials
            else grpc.insecure_channel(address, options)
        )
        self._stub = GeneratorServiceStub(self._channel)

    def generate(
        self,
        article: str | Article,
        *,
        count: int | None = None,
        decoding: Decoding | None = None,
        allow_any_language: bool = False,
        timeout: float | None = None,
    ) -> GenerateResponse:
        """Headlines for an article. A string is its body, as text or HTML."""
        request = _request(
            GenerateRequest, article, allow_any_language, count=count, decoding=decoding
        )
        with self._calls.call(timeout) as arguments:
            return self._stub.Generate(request, **arguments)

    def check(
        self,
        article: str | Article,
        headline: str,
        *,
        allow_any_language: bool = False,
        timeout: float | None = None,
    ) -> CheckResponse:
        """How likely the model finds a given headline."""
        request = _request(CheckRequest, article, allow_any_language, headline=headline)
        with self._calls.call(timeout) as arguments:
            return self._stub.Check(request, **arguments)

    def get_model(self, *, timeout: float | None = None) -> GetModelResponse:
        with self._calls.call(timeout) as arguments:
            return self._stub.GetModel(GetModelRequest(), **arguments)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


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
        self._calls = _Calls(address, token, timeout)
        credentials, options = _credentials(tls, tls_ca), _channel_options(address)
        self._channel = (
            grpc.aio.secure_channel(address, credentials, options)
            if credentials
            else grpc.aio.insecure_channel(address, options)
        )
        self._stub = GeneratorServiceStub(self._channel)

    async def generate(
        self,
        article: str | Article,
        *,
        count: int | None = None,
        decoding: Decoding | None = None,
        allow_any_language: bool = False,
        timeout: float | None = None,
    ) -> GenerateResponse:
        request = _request(
            GenerateRequest, article, allow_any_language, count=count, decoding=decoding
        )
        with self._calls.call(timeout) as arguments:
            return await self._stub.Generate(request, **arguments)

    async def check(
        self,
        article: str | Article,
        headline: str,
        *,
        allow_any_language: bool = False,
        timeout: float | None = None,
    ) -> CheckResponse:
        request = _request(CheckRequest, article, allow_any_language, headline=headline)
        with self._calls.call(timeout) as arguments:
            return await self._stub.Check(request, **arguments)

    async def get_model(self, *, timeout: float | None = None) -> GetModelResponse:
        with self._calls.call(timeout) as arguments:
            return await self._stub.GetModel(GetModelRequest(), **arguments)

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class _Calls:
    """What goes into every call, and what becomes of its errors."""

    def __init__(self, address: str, token: str | None, timeout: float) -> None:
        token = (token or "").strip()
        if not re.fullmatch("[!-~]*", token):
            raise invalid_setting("a token is ASCII without spaces")
        self._address = address
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._timeout = timeout

    @contextmanager
    def call(self, timeout: float | None) -> Iterator[dict[str, Any]]:
        seconds = min(self._timeout if timeout is None else timeout, _LONGEST_TIMEOUT_SECONDS)
        try:
            yield {"metadata": self._metadata, "timeout": seconds}
        except grpc.RpcError as error:
            raise self._translate(error, seconds) from error

    def _translate(self, error: Any, timeout: float) -> HeadsmithError:
        code, details = error.code().name, error.details() or ""
        for key, value in error.trailing_metadata() or ():
            if key == wire.STATUS_DETAILS_KEY and (reason := wire.reason_of(value)):
                return HeadsmithError(reason, details, code)
        # gRPC itself raised this one, so it has no reason of ours.
        if code == "UNAVAILABLE":
            message = f"cannot reach a generator at {self._address}: {brief(details)}"
            return HeadsmithError(Reason.NOT_SERVING, message, code)
        if code == "DEADLINE_EXCEEDED":
            return HeadsmithError(
                code, f"no answer from {self._address} in {round(timeout, 2):g} s", code
            )
        if code == "RESOURCE_EXHAUSTED" and "larger than max" in details:
            message = f"the article is too large for the server: {brief(details)}"
            return HeadsmithError(Reason.ARTICLE_TOO_LARGE, message, code)
        return HeadsmithError(code, f"{self._address}: {brief(details)}", code)


def _request(
    kind: type[Request], article: str | Article, allow_any_language: bool, **fields: Any
) -> Request:
    try:
        message = Article(body=article) if isinstance(article, str) else article
        return kind(article=message, allow_any_language=allow_any_language, **fields)
    except UnicodeError:
        raise HeadsmithError(Reason.NOT_TEXT, "the text is not valid Unicode") from None
    except (TypeError, ValueError) as error:
        raise HeadsmithError(Reason.MALFORMED_REQUEST, f"not a request: {brief(error)}") from None


def _credentials(tls: bool, tls_ca: str | Path | None) -> grpc.ChannelCredentials | None:
    if tls_ca is None:
        return grpc.ssl_channel_credentials() if tls else None
    try:
        authorities = Path(tls_ca).read_bytes()
    except OSError as error:
        raise invalid_setting(f"{tls_ca}: {error.strerror}") from None
    if b"-----BEGIN " not in authorities:
        raise invalid_setting(f"{tls_ca}: has no PEM certificate")
    return grpc.ssl_channel_credentials(authorities)


def _channel_options(address: str) -> list[tuple[str, int]]:
    # gRPC would send even a call to this machine through `https_proxy`, article and all.
    return [("grpc.enable_http_proxy", 0)] if wire.is_loopback(address.rpartition(":")[0]) else []
