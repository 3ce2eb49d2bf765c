"""Loading models into the lineup, and keeping it as the model store's pointers say."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import structlog
from prometheus_client import CollectorRegistry, Gauge

from headsmith_generator.engine import memory
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.generator import Generator
from headsmith_generator.lineup import Lineup
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.errors import HeadsmithError, Reason, shorten
from headsmith_shared.model_store.pointers import Pointers
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.threads import in_daemon_thread

log = structlog.get_logger()

_RETRY_SECONDS = 60  # For a version that failed to load, unless the pointers move.


async def bring_up(lineup: Lineup, load: Callable[[], Generator]) -> Generator:
    """Loaded and warm, but with no calls yet."""
    lineup.enrol(generator := await in_daemon_thread(load))
    try:
        await generator.warm_up()
    except Exception:
        await lineup.dismiss(generator)
        raise
    lineup.watch(generator)
    return generator


class Follower:
    def __init__(
        self,
        options: GeneratorOptions,
        lineup: Lineup,
        metrics: EngineMetrics,
        registry: CollectorRegistry,
    ) -> None:
        self._store = ModelStore(str(options.store))
        self._options, self._lineup, self._metrics = options, lineup, metrics
        self._pointers, self._fault = Pointers(), ""
        self._failed_at: dict[str, float] = {}
        self._behind = Gauge(
            "headsmith_model_behind",
            "1 while the server cannot serve what the model store says.",
            registry=registry,
        )

    async def first_model(self) -> Generator | None:
        """None if nothing was ever promoted. A damaged version gives way to the one before it."""
        self._pointers = pointers = await in_daemon_thread(self._store.pointers)
        if not pointers.current:
            log.info("nothing is promoted, so the default model serves", store=str(self._store))
            return None
        for version in (pointers.current, *reversed(pointers.earlier)):
            if generator := await self._ready(version):
                return generator
        raise HeadsmithError(Reason.UNUSABLE_MODEL, f"no promoted version loads: {self._fault}")

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(self._options.follow_seconds)
            await self.catch_up()
            if await self._lineup.retire():
                memory.return_freed_memory()

    async def catch_up(self) -> None:
        lineup = self._lineup
        try:
            pointers = await in_daemon_thread(self._store.pointers)
            if self._pointers.current and not pointers.current:
                raise HeadsmithError(Reason.UNREADABLE_FILE, f"{self._store} has lost its history")
        except HeadsmithError as error:
            self._complain("cannot read the model store", error)
            return
        if pointers.current and pointers != self._pointers:
            self._pointers, self._failed_at = pointers, {}

        current = await self._ready(pointers.current) or lineup.current
        candidate = await self._ready(pointers.candidate)
        wanted = (current, candidate, pointers.share if candidate else 0)
        if wanted != (lineup.current, lineup.candidate, lineup.share):
            if lineup.current.judge and not (candidate or current).judge:
                log.warning("this model cannot do deep checks: start the server with --judge")
            lineup.switch(*wanted)
            tried = candidate and candidate.version
            log.info("switched", current=current.version, candidate=tried, share=lineup.share)
        self._behind.set(bool(self._failed_at.keys() & {pointers.current, pointers.candidate}))

    async def _ready(self, version: str | None) -> Generator | None:
        if version is None:
            return None
        if generator := self._lineup.find(version):
            return generator
        if time.monotonic() < self._failed_at.get(version, -_RETRY_SECONDS) + _RETRY_SECONDS:
            return None
        log.info("loading", model=version)
        try:
            generator = await bring_up(self._lineup, lambda: self._load(version))
        except Exception as error:  # Whatever it is, the model that is serving can go on.
            self._failed_at[version] = time.monotonic()
            self._complain("cannot load a model", error)
            return None
        self._failed_at.pop(version, None)
        return generator

    def _load(self, version: str) -> Generator:
        with TemporaryDirectory(prefix="headsmith-") as scratch:
            folder = self._store.fetch(version, Path(scratch))
            return Generator(replace(self._options, model=str(folder)), self._metrics)

    def _complain(self, event: str, error: Exception) -> None:
        self._behind.set(1)
        if (fault := shorten(error, 400)) != self._fault:
            log.error(event, cause=fault)
        self._fault = fault
