"""What happens around every call, whichever port it came through."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import structlog
from prometheus_client import CollectorRegistry, Counter, Histogram

from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.metrics import SECONDS
from headsmith_shared.serving.access import BearerTokens
from headsmith_shared.serving.service import Call, Method

log = structlog.get_logger()

# A client cancels when its own clock says that the deadline has come, a little before ours does.
_CLOCK_SLACK_SECONDS = 0.02


class Calls:
    """Lets a call in, then counts and logs it."""

    def __init__(self, tokens: BearerTokens, registry: CollectorRegistry) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self._in_flight = 0
        self.tokens = tokens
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
    def begin(
        self, method: Method, authorization: str | None, seconds_left: float | None = None
    ) -> Iterator[Call]:
        """Whatever goes wrong inside comes out as a `HeadsmithError`, cancellation aside.

        `authorization` is None for a caller who has been let in already.
        """
        began = time.monotonic()
        deadline = math.inf if seconds_left is None else began + seconds_left
        logged: dict[str, Any] = {"method": method.name, "code": "OK"}
        self._in_flight += 1
        self.idle.clear()
        try:
            if authorization is not None:
                self.tokens.check(authorization)
            if not method.service.started:
                message = f"the {method.service.name} is starting or stopping"
                raise HeadsmithError(Reason.NOT_SERVING, message)
            yield Call(deadline, logged)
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
            log.exception("call failed", method=method.name)
            message = (
                f"{type(error).__name__} in the {method.service.name}; its log has the details"
            )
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
