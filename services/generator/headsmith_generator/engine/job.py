"""A request, as the engine sees it."""

import math
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field

from headsmith_shared.decoding.constraint import Constraint
from headsmith_shared.decoding.result import SearchResult
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.models.lora import Adapter


@dataclass(eq=False)
class Job:
    """One search for the engine to run: a prompt's tokens, the settings and a constraint."""

    prompt: list[int]
    settings: SearchSettings
    end_tokens: tuple[int, ...]
    constraint: Constraint | None = None
    deadline: float = math.inf  # On the clock of `time.monotonic`.
    adapter: Adapter | None = None
    # One of a request's several jobs, which must not be refused because of the others.
    has_siblings: bool = False

    # It stays pending while the job runs, so that the caller can cancel it at any time.
    future: Future[SearchResult] = field(default_factory=Future)
    queued_at: float = 0.0
    admitted_at: float = 0.0
    started_at: float = 0.0
    busy_seconds: float = 0.0  # How long the work done on it would have taken alone.

    @property
    def cost(self) -> int:
        """The most tokens that it may put in the KV cache."""
        return len(self.prompt) + self.settings.max_rows

    def resolve(self, result: SearchResult | Exception) -> None:
        with suppress(InvalidStateError):  # The caller has just cancelled.
            if isinstance(result, Exception):
                self.future.set_exception(result)
            else:
                self.future.set_result(result)
