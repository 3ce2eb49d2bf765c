"""The models that a server answers with, and which of them gets an article."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Gauge

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.generator import Generator
from headsmith_shared.model_store.pointers import goes_to


class Lineup:
    """It lives on the event loop, so a switch falls between two calls."""

    current: Generator
    candidate: Generator | None = None
    share = 0.0

    def __init__(self, registry: CollectorRegistry) -> None:
        self.failed = asyncio.get_running_loop().create_future()  # With a dead engine's error.
        self._open: list[Generator] = []
        self._calls = Counter[Generator]()
        self._shares = Gauge(
            "headsmith_model_share",
            "The share of articles that each served model gets.",
            ["role", "version"],
            registry=registry,
        )

    def find(self, version: str) -> Generator | None:
        return next((each for each in self._open if each.version == version), None)

    def enrol(self, generator: Generator) -> None:
        self._open.append(generator)

    def switch(
        self, current: Generator, candidate: Generator | None = None, share: float = 0
    ) -> None:
        self.current, self.candidate, self.share = current, candidate, share if candidate else 0
        self._shares.clear()
        self._shares.labels("current", current.version).set(1 - self.share)
        if candidate:
            self._shares.labels("candidate", candidate.version).set(share)

    @contextmanager
    def answering(self, article: pb.Article, *, may_try: bool = True) -> Iterator[Generator]:
        generator, key = self.current, article.id or article.body
        if may_try and self.candidate and goes_to(self.candidate.version, self.share, key):
            generator = self.candidate
        self._calls[generator] += 1
        try:
            yield generator
        finally:
            self._calls[generator] -= 1

    async def retire(self) -> bool:
        """Close those that are out of the lineup and have answered their last call, if any."""
        serving = (self.current, self.candidate)
        idle = [each for each in self._open if each not in serving and not self._calls[each]]
        for each in idle:
            await self.dismiss(each)
        return bool(idle)

    async def dismiss(self, generator: Generator) -> None:
        self._open.remove(generator)
        del self._calls[generator]
        await asyncio.to_thread(generator.close)

    def watch(self, generator: Generator) -> None:
        """From now on, the death of one of its engines is the server's."""

        def note(ended: asyncio.Future[None]) -> None:
            if (error := ended.exception()) and not self.failed.done():
                self.failed.set_exception(error)

        for engine in generator.engines:
            asyncio.wrap_future(engine.ended).add_done_callback(note)

    def close(self) -> None:
        for each in self._open:
            each.close()
