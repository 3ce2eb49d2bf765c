"""What happens around every call, whichever port it came through."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import structlog
from google.protobuf.message import Message
from prometheus_client import CollectorRegistry, Counter, Histogram

from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.metrics import SECONDS
from headsmith_shared.rpc.auth import BearerTokens
from headsmith_shared.rpc.grants import Grant

log = structlog.get_logger()

# A client cancels when its own clock says that the deadline has come, a little before ours does.
_CLOCK_SLACK_SECONDS = 0.02


class ServiceStatus(Protocol):
    """What a call must know of its service: its name, and whether it is taking calls."""

    name: str
    started: bool


@dataclass(frozen=True)
class Call:
    """One call in progress, as its handler sees it."""

    deadline: float  # On the clock of `time.monotonic`.
    logged: dict[str, Any]  # A handler may add to the call's log line, but never an article's text.
    grant: Grant  # Its scopes have been checked, and a handler must check its brands.


@dataclass(frozen=True)
class Method:
    """One RPC and its handler, which the gRPC port and the HTTP port both call."""

    service: ServiceStatus
    name: str
    request_type: type[Message]
    run: Callable[[Any, Call], Awaitable[Any]]
    scopes: tuple[str, ...]  # A token needs one of them.


class CallTracker:
    """Authenticates each call, then counts and logs it."""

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
        self, method: Method, token: str, seconds_left: float | None = None
    ) -> Iterator[Call]:
        """Whatever goes wrong inside comes out as a `HeadsmithError`, cancellation aside."""
        began = time.monotonic()
        deadline = math.inf if seconds_left is None else began + seconds_left
        logged: dict[str, Any] = {"method": method.name, "code": "OK"}
        self._in_flight += 1
        self.idle.clear()
        try:
            grant = self.tokens.grant_for(token)
            grant.require(method.scopes)
            if not method.service.started:
                message = f"the {method.service.name} is starting or stopping"
                raise HeadsmithError(Reason.NOT_SERVING, message)
            yield Call(deadline, logged, grant)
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
            message = f"the {method.service.name} failed on this request; its log has the details"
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
