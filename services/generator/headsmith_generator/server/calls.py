"""What happens around every call, whichever port it came through."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import structlog
from prometheus_client import CollectorRegistry, Counter, Histogram

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.engine.metrics import SECONDS
from headsmith_generator.generator import Generator
from headsmith_generator.server.access import BearerTokens
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.text.article import MAX_LABEL_CHARACTERS

log = structlog.get_logger()

# A client cancels when its own clock says that the deadline has come, a little before ours does.
_CLOCK_SLACK_SECONDS = 0.02


class Call:
    def __init__(self, generator: Generator, deadline: float, logged: dict[str, Any]) -> None:
        self._generator = generator
        self._deadline = deadline
        self._logged = logged

    async def generate(self, request: pb.GenerateRequest) -> pb.GenerateResponse:
        self._note(request.article)
        response = await self._generator.generate(request, self._deadline)
        self._logged["generation_id"] = response.generation_id
        self._logged["suggestions"] = len(response.suggestions)
        return response

    async def check(self, request: pb.CheckRequest) -> pb.CheckResponse:
        self._note(request.article)
        return await self._generator.check(request, self._deadline)

    async def get_model(self, _request: pb.GetModelRequest) -> pb.GetModelResponse:
        return self._generator.describe()

    def _note(self, article: pb.Article) -> None:
        self._logged["article_id"] = article.id[:MAX_LABEL_CHARACTERS]
        self._logged["brand"] = article.brand[:MAX_LABEL_CHARACTERS]


class Calls:
    """Lets a call in, then counts and logs it. It takes calls only while it has a generator."""

    def __init__(self, tokens: BearerTokens, registry: CollectorRegistry) -> None:
        self.generator: Generator | None = None
        self.idle = asyncio.Event()
        self.idle.set()
        self._in_flight = 0
        self._tokens = tokens
        # Labels take only values of ours. A caller's, such as the brand, would have no bound.
        self._count = Counter(
            "headsmith_requests", "Calls, by outcome.", ["method", "code"], registry=registry
        )
        self._seconds = Histogram(
            "headsmith_request_seconds",
            "From a call's arrival to its answer, for those that succeed.",
            ["method"],
            buckets=SECONDS,
            registry=registry,
        )

    @contextmanager
    def begin(self, method: str, authorization: str, seconds_left: float | None) -> Iterator[Call]:
        """Whatever goes wrong inside comes out as a `HeadsmithError`, cancellation aside."""
        began = time.monotonic()
        deadline = math.inf if seconds_left is None else began + seconds_left
        logged: dict[str, Any] = {"method": method, "code": "OK"}
        self._in_flight += 1
        self.idle.clear()
        try:
            self._tokens.check(authorization)
            if self.generator is None:
                raise HeadsmithError(Reason.NOT_SERVING, "the generator is starting or stopping")
            yield Call(self.generator, deadline, logged)
        except HeadsmithError as error:
            # Not the message: it may quote the request.
            logged |= {"code": error.code, "reason": error.reason}
            raise
        except asyncio.CancelledError:
            expired = time.monotonic() >= deadline - _CLOCK_SLACK_SECONDS
            logged["code"] = "DEADLINE_EXCEEDED" if expired else "CANCELLED"
            raise
        except Exception as error:
            logged["code"] = "INTERNAL"
            log.exception("call failed", method=method)
            message = f"{type(error).__name__} in the generator; its log has the details"
            raise HeadsmithError(Reason.INTERNAL, message) from error
        finally:
            self._end(logged, time.monotonic() - began)

    def _end(self, logged: dict[str, Any], seconds: float) -> None:
        self._count.labels(logged["method"], logged["code"]).inc()
        if logged["code"] == "OK":
            self._seconds.labels(logged["method"]).observe(seconds)
        log.info("call", **logged, seconds=round(seconds, 4))
        self._in_flight -= 1
        if not self._in_flight:
            self.idle.set()
