"""The Python client. It needs only gRPC, and is also the distribution headsmith-client.

with Client("127.0.0.1:50051") as client:
    for suggestion in client.generate(body).suggestions:
        print(suggestion.text)
"""

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast
from uuid import uuid4

from headsmith.v1.evaluator_pb2 import (
    EndTestRequest,
    EndTestResponse,
    GetWeightsRequest,
    GetWeightsResponse,
    RecordRequest,
    RecordResponse,
)
from headsmith.v1.evaluator_pb2_grpc import EvaluatorServiceStub
from headsmith.v1.events_pb2 import COUNTING_INCREMENT, COUNTING_TOTAL, Event
from headsmith.v1.generator_pb2 import (
    Article,
    CheckRequest,
    CheckResponse,
    Decoding,
    GenerateRequest,
    GenerateResponse,
    GetModelRequest,
    GetModelResponse,
    ReadAheadRequest,
    ReadAheadResponse,
    Rules,
    Sampling,
)
from headsmith.v1.generator_pb2_grpc import GeneratorServiceStub
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.rpc.channel import Connection

__all__ = ["Article", "AsyncClient", "Client", "Decoding", "HeadsmithError", "Rules", "Sampling"]

DEFAULT_ADDRESS = "127.0.0.1:50051"
DEFAULT_TIMEOUT_SECONDS = 60.0

Request = TypeVar("Request")
Response = TypeVar("Response")
Arguments = ParamSpec("Arguments")


class Client:
    """A blocking client, safe to share between threads. Every failure is a `HeadsmithError`.

    `tls` trusts the system's certificate authorities; `tls_ca` trusts those in a PEM file.
    `timeout` is each call's deadline in seconds, unless the call gives its own.
    `evaluator` is where picks and outcomes go, if that is not `address`, as it is for `up`.
    """

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        tls: bool = False,
        tls_ca: str | Path | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        evaluator: str | None = None,
    ) -> None:
        settings = (token, tls, tls_ca, timeout)
        self._generator = Connection("a generator", address, *settings)
        self._evaluator = Connection("an evaluator", evaluator or address, *settings)
        self._channels = [each.open() for each in (self._generator, self._evaluator)]
        self._stub = GeneratorServiceStub(self._channels[0])
        self._evaluator_stub = EvaluatorServiceStub(self._channels[1])

    def generate(
        self,
        article: str | Article,
        *,
        count: int | None = None,
        decoding: Decoding | None = None,
        rules: Rules | None = None,
        slot: str = "",
        slots: Sequence[str] = (),
        headline: str = "",
        instructions: str = "",
        deep_check: bool = False,
        allow_any_language: bool = False,
        purpose: str = "editorial",
        recent_headlines: Sequence[str] = (),
        timeout: float | None = None,
    ) -> GenerateResponse:
        """Headlines for an article. A string is its body, as text or HTML.

        With the editor's own `headline`, they are versions of it, and it is checked too.
        `instructions` say what the editor wants, such as "lead on the detour".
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
            headline=headline,
            instructions=instructions,
            recent_headlines=recent_headlines,
            slots=[slots] if isinstance(slots, str) else slots,
        )
        return self._call(self._generator, self._stub.Generate, request, timeout)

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
        return self._call(self._generator, self._stub.Check, request, timeout)

    def read_ahead(
        self, article: str | Article, *, timeout: float | None = None
    ) -> ReadAheadResponse:
        """Have the server read an article while it is idle, so that later calls are quicker."""
        request = _message(ReadAheadRequest, article=_article(article))
        return self._call(self._generator, self._stub.ReadAhead, request, timeout)

    def get_model(self, *, timeout: float | None = None) -> GetModelResponse:
        return self._call(self._generator, self._stub.GetModel, GetModelRequest(), timeout)

    def record_pick(
        self,
        generation_id: str = "",
        *,
        suggestion_id: str = "",
        published_headline: str = "",
        slot: str = "",
        shown_suggestion_ids: Sequence[str] = (),
        article_id: str | int = "",
        brand: str = "",
        event_id: str = "",
        timeout: float | None = None,
    ) -> RecordResponse:
        """Report what an editor published. Leave out `suggestion_id` if they took no suggestion."""
        pick = {
            "generation_id": generation_id,
            "suggestion_id": suggestion_id,
            "published_headline": published_headline,
            "slot": slot,
            "shown_suggestion_ids": shown_suggestion_ids,
        }
        request = _one_event(event_id, article_id, brand, editor_pick=pick)
        return self._call(self._evaluator, self._evaluator_stub.Record, request, timeout)

    def record_outcome(
        self,
        /,
        test_id: str,
        arm_id: str,
        *,
        impressions: int,
        clicks: int,
        headline: str = "",
        is_total: bool = False,
        period_start: datetime | None = None,
        period_end: datetime | None = None,
        assignment: str | int | None = None,
        article_id: str | int = "",
        brand: str = "",
        event_id: str = "",
        timeout: float | None = None,
        **fields: Any,
    ) -> RecordResponse:
        """Report new counts for an arm of an A/B test, or with `is_total` its running totals.

        If you may repeat the call, give an `event_id`, so that the counts are added only once.
        `assignment` is "impression" or "reader", which is assumed if a test never says.
        `fields` are the other fields of `AbOutcome`, such as `adaptive` and `distinct_readers`.
        """
        outcome = {
            "test_id": test_id,
            "arm_id": arm_id,
            "impressions": impressions,
            "clicks": clicks,
            "headline": headline,
            "counting": COUNTING_TOTAL if is_total else COUNTING_INCREMENT,
            "period_start": period_start,
            "period_end": period_end,
            "assignment": _assignment(assignment),
        }
        request = _one_event(event_id, article_id, brand, ab_outcome=outcome | fields)
        return self._call(self._evaluator, self._evaluator_stub.Record, request, timeout)

    def register_test(
        self,
        /,
        test_id: str,
        arms: Mapping[str, str],
        *,
        shares: Mapping[str, float] | None = None,
        assignment: str | int | None = None,
        article_id: str | int = "",
        brand: str = "",
        timeout: float | None = None,
        **fields: Any,
    ) -> RecordResponse:
        """Register an A/B test, so that it has weights before any outcome.

        `arms` maps each arm's id to its headline, and `shares` to its planned share.
        `assignment` is "impression" or "reader", which is assumed if a test never says.
        `fields` are the other fields of `AbTest`, such as `metric`.
        """
        shares = shares or {}
        listed = [
            {"arm_id": each, "headline": arms.get(each), "planned_share": shares.get(each)}
            for each in {**arms, **shares}
        ]
        test = {"test_id": test_id, "arms": listed, "assignment": _assignment(assignment)} | fields
        request = _one_event("", article_id, brand, ab_test=test)
        return self._call(self._evaluator, self._evaluator_stub.Record, request, timeout)

    def get_weights(
        self,
        test_id: str,
        *,
        brand: str | None = None,
        exploration: float | None = None,
        timeout: float | None = None,
    ) -> GetWeightsResponse:
        """How to divide a test's traffic between its arms.

        Give the `brand` if several may have a test with this id. "" is having no brand.
        """
        request = _message(GetWeightsRequest, test_id=test_id, brand=brand, exploration=exploration)
        return self._call(self._evaluator, self._evaluator_stub.GetWeights, request, timeout)

    def end_test(
        self,
        test_id: str,
        *,
        arm_id: str = "",
        brand: str | None = None,
        timeout: float | None = None,
    ) -> EndTestResponse:
        """Stop a test and record the choice, which is its leader unless `arm_id` names another."""
        request = _message(EndTestRequest, test_id=test_id, arm_id=arm_id, brand=brand)
        return self._call(self._evaluator, self._evaluator_stub.EndTest, request, timeout)

    def close(self) -> None:
        for each in self._channels:
            each.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(
        self, to: Connection, rpc: Callable[..., Response], request: object, timeout: float | None
    ) -> Response:
        with to.call(timeout) as arguments:
            return _unless_set_aside(rpc(request, **arguments))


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
        evaluator: str | None = None,
    ) -> None:
        settings = (token, tls, tls_ca, timeout)
        self._generator = Connection("a generator", address, *settings)
        self._evaluator = Connection("an evaluator", evaluator or address, *settings)
        self._channels = [each.open_async() for each in (self._generator, self._evaluator)]
        self._stub = GeneratorServiceStub(self._channels[0])
        self._evaluator_stub = EvaluatorServiceStub(self._channels[1])

    generate = _as_coroutine(Client.generate)
    check = _as_coroutine(Client.check)
    read_ahead = _as_coroutine(Client.read_ahead)
    get_model = _as_coroutine(Client.get_model)
    record_pick = _as_coroutine(Client.record_pick)
    record_outcome = _as_coroutine(Client.record_outcome)
    register_test = _as_coroutine(Client.register_test)
    get_weights = _as_coroutine(Client.get_weights)
    end_test = _as_coroutine(Client.end_test)

    async def close(self) -> None:
        for each in self._channels:
            await each.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(
        self, to: Connection, rpc: Callable[..., Any], request: object, timeout: float | None
    ) -> Any:
        with to.call(timeout) as arguments:
            return _unless_set_aside(await rpc(request, **arguments))


def _request(
    kind: type[Request], article: str | Article, allow_any_language: bool, **fields: Any
) -> Request:
    return _message(
        kind, article=_article(article), allow_any_language=allow_any_language, **fields
    )


def _article(given: str | Article) -> dict[str, str] | Article:
    return {"body": given} if isinstance(given, str) else given


def _assignment(given: str | int | None) -> str | int | None:
    """The name in the contract of "impression" or "reader". Its own names and numbers pass."""
    if isinstance(given, str) and not given.startswith("ASSIGNMENT_"):
        return f"ASSIGNMENT_{given.upper()}"
    return given


def _one_event(event_id: str, article_id: str | int, brand: str, **kind: Any) -> RecordRequest:
    ids = {"id": event_id or str(uuid4()), "article_id": str(article_id or "")}
    return RecordRequest(events=[_message(Event, **ids, brand=brand, **kind)])


def _message(kind: type[Request], **fields: Any) -> Request:
    try:
        return kind(**fields)
    except UnicodeError:
        raise HeadsmithError(Reason.NOT_TEXT, "the text is not valid Unicode") from None
    except (TypeError, ValueError):
        message = f"not a request: {_wrong_field(kind, fields)} is unknown or has a wrong value"
        raise HeadsmithError(Reason.MALFORMED_REQUEST, message) from None


def _wrong_field(make: Callable[..., object], fields: dict[str, Any]) -> str:
    """protobuf's own errors name no field."""
    for name, value in fields.items():
        try:
            make(**{name: value})
        except (TypeError, ValueError):
            if not isinstance(value, dict):
                return name
            return f"{name}.{_wrong_field(lambda _at=name, **inner: make(**{_at: inner}), value)}"
    return "a field"


def _unless_set_aside(response: Response) -> Response:
    if isinstance(response, RecordResponse) and response.set_aside:
        message = f"the event was set aside: {response.set_aside[0].cause}"
        raise HeadsmithError(Reason.MALFORMED_REQUEST, message)
    return response
