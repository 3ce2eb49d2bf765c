"""A request, as the engine sees it."""

import math
import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from headsmith_shared.decoding.constraint import Constraint
from headsmith_shared.decoding.result import SearchResult
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.models.family import Reading, Readout
from headsmith_shared.models.lora import Adapter

Result = SearchResult | Readout | None
LAST_PRIORITY = 2


@dataclass(eq=False)
class Job:
    """One prompt for the engine: to search from, only to read, or to have in the cache."""

    prompt: list[int]  # The trunk, if there are `branches`.
    settings: SearchSettings
    end_tokens: tuple[int, ...]
    constraint: Constraint | None = None
    deadline: float = math.inf  # On the clock of `time.monotonic`.
    adapter: Adapter | None = None
    is_optional: bool = False  # Its request can do without it, and would rather not be late.
    branches: tuple[list[int], ...] = ()
    system_tokens: int = 0
    read: Reading | None = None  # With this, it ends in a `Readout` and has no search.
    verifies: bool = True  # Of a reading: whether one like it follows each search.
    # With this, it reads ahead: it runs only while the event is set, and ends after its prefill.
    idle: threading.Event | None = None

    # It stays pending while the job runs, so that the caller can cancel it at any time.
    future: Future[Any] = field(default_factory=Future)
    awaited_in: int = LAST_PRIORITY  # The best priority of a job that waits for this one's prompt.
    queued_at: float = 0.0
    admitted_at: float = 0.0
    started_at: float = 0.0
    busy_seconds: float = 0.0  # How long the work done on it would have taken alone.
    reused_tokens: int = 0  # Those of its prompt that were in the KV cache already.

    @classmethod
    def reading(
        cls,
        trunk: list[int],
        branches: tuple[list[int], ...],
        read: Reading,
        system_tokens: int = 0,
        deadline: float = math.inf,
    ) -> Self:
        """A job that only reads."""
        return cls(
            trunk,
            SearchSettings(max_tokens=1),
            (),
            deadline=deadline,
            branches=branches,
            system_tokens=system_tokens,
            read=read,
        )

    @property
    def cost(self) -> int:
        """The most tokens that it may put in the KV cache."""
        return len(self.prompt) + sum(map(len, self.branches)) + self.settings.max_rows

    @property
    def priority(self) -> int:
        """The lowest goes first: a reading, since it ends a request, and then a search."""
        if self.idle:
            return self.awaited_in
        return 0 if self.read else min(1, self.awaited_in)

    @property
    def is_paused(self) -> bool:
        return self.idle is not None and self.priority == LAST_PRIORITY and not self.idle.is_set()

    def resolve(self, result: Result | Exception) -> None:
        with suppress(InvalidStateError):  # The caller has just cancelled.
            if isinstance(result, Exception):
                self.future.set_exception(result)
            else:
                self.future.set_result(result)
