"""The articles that editors have open, which the server reads while it has nothing else to do."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import structlog
from prometheus_client import CollectorRegistry, Counter

from headsmith.v1 import generator_pb2 as pb
from headsmith_shared.errors import HeadsmithError

log = structlog.get_logger()

# Takes an article, and an event that is set while it may work.
Read = Callable[[pb.Article, threading.Event], Awaitable[None]]
_MOST_WAITING = 8  # The models would not hold more.
_MOST_SECONDS = 60  # A reading that stayed paused would keep its model loaded after a promotion.


class ReadAheadQueue:
    """Reads one article at a time, and only while no real call is under way."""

    def __init__(self, read: Read, registry: CollectorRegistry) -> None:
        self._read = read
        self._waiting: list[pb.Article] = []
        self._real_calls = 0
        self._idle = threading.Event()
        self._idle.set()
        self._changed = asyncio.Event()
        self._articles = Counter(
            "headsmith_read_ahead",
            "Articles that were sent to be read ahead.",
            ["outcome"],
            registry=registry,
        )

    def add(self, article: pb.Article) -> None:
        """It takes the place of an earlier text with its id, or else of the oldest, if need be."""
        others = [each for each in self._waiting if not _is_same_story(each, article)]
        kept = [*others, article][-_MOST_WAITING:]
        self._articles.labels("dropped").inc(len(self._waiting) + 1 - len(kept))
        self._waiting = kept
        self._changed.set()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Every real call runs inside this."""
        self._real_calls += 1
        self._idle.clear()
        try:
            yield
        finally:
            self._real_calls -= 1
            if not self._real_calls:
                self._idle.set()
                self._changed.set()

    async def run(self) -> None:
        while True:
            while self._real_calls or not self._waiting:
                self._changed.clear()
                await self._changed.wait()
            self._articles.labels(await self._outcome(self._waiting.pop(0))).inc()

    async def _outcome(self, article: pb.Article) -> str:
        try:
            async with asyncio.timeout(_MOST_SECONDS):
                await self._read(article, self._idle)
        except TimeoutError:
            return "dropped"
        except HeadsmithError:  # A real call about this article will say what is wrong.
            return "refused"
        except Exception:
            log.exception("reading ahead failed")
            return "failed"
        return "read"


def _is_same_story(earlier: pb.Article, later: pb.Article) -> bool:
    if later.id:
        return (earlier.brand, earlier.id) == (later.brand, later.id)
    return earlier == later
