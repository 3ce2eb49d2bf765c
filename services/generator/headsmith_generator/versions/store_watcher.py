"""Watching the model store, and serving the versions that its pointers name."""

import asyncio
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import structlog
from prometheus_client import CollectorRegistry, Gauge

from headsmith_generator.options import GeneratorOptions
from headsmith_generator.versions.model_pool import ModelPool
from headsmith_generator.versions.router import Route, VersionRouter
from headsmith_generator.writers.base import Writer
from headsmith_shared.errors import HeadsmithError, Reason, shorten
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.pointers import Pointers, brand_key
from headsmith_shared.model_store.store import ModelStore, brand_folder
from headsmith_shared.model_store.version import Version
from headsmith_shared.models.loader import LoadedModel, open_model
from headsmith_shared.threads import in_daemon_thread

log = structlog.get_logger()

_RETRY_SECONDS = 60  # For a version that failed to load, unless the pointers move.


class StoreWatcher:
    """Polls the model store, loads a promoted or canary version, and switches the router to it."""

    def __init__(
        self,
        options: GeneratorOptions,
        pool: ModelPool,
        router: VersionRouter,
        registry: CollectorRegistry,
    ) -> None:
        self._store = ModelStore(str(options.store))
        self._options, self._pool, self._router = options, pool, router
        self._pointers, self._fault = [Pointers()], ""  # The default ones come first.
        self._failed_at: dict[str, float] = {}
        self._behind = Gauge(
            "headsmith_model_behind",
            "1 while the server cannot serve what the model store says.",
            registry=registry,
        )

    async def first_writer(self) -> Writer | None:
        """None if nothing was ever promoted. A damaged version gives way to the one before it."""
        self._pointers = [pointers := await in_daemon_thread(self._store.pointers)]
        if not pointers.current:
            log.info("nothing is promoted, so the default model serves", store=str(self._store))
            return None
        for version in (pointers.current, *reversed(pointers.earlier)):
            if writer := await self._writer_for(version):
                return writer
        raise HeadsmithError(Reason.UNUSABLE_MODEL, f"no promoted version loads: {self._fault}")

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(self._options.follow_seconds)
            await self.catch_up()
            await self._pool.unload_unused(self._router.is_using)

    async def catch_up(self) -> None:
        damaged: dict[str, HeadsmithError] = {}
        try:
            every = await in_daemon_thread(partial(self._store.all_pointers, damaged))
            default, *of_brands = every
            if self._pointers[0].current and not default.current:
                raise HeadsmithError(Reason.UNREADABLE_FILE, f"{self._store} has lost its history")
        except HeadsmithError as error:
            self._log_fault("cannot read the model store", error)
            return
        if default.current and every != self._pointers:
            self._pointers, self._failed_at = every, {}

        routes = {"": await self._route_for(default, self._router.current)}
        for each in of_brands:
            if each.current or each.candidate:
                routes[brand_key(each.brand)] = await self._brands_route(each, routes[""].current)
        for brand, route in self._router.routes.items():
            if brand_folder(brand) in damaged:
                routes[brand] = route
        for brand, (current, canary, share) in routes.items():
            if routes[brand] != self._router.routes.get(brand):
                versions = {"current": current.version, "candidate": canary and canary.version}
                log.info("switched", brand=brand, **versions, share=share)
        if routes != self._router.routes:
            self._router.switch(routes)
        wanted = {version for each in every for version in (each.current, each.candidate)}
        self._behind.set(bool(self._failed_at.keys() & wanted))
        if damaged:
            self._log_fault("cannot read a brand's history", next(iter(damaged.values())))

    async def _brands_route(self, pointers: Pointers, default: Writer) -> Route:
        """While its version fails to load, a brand keeps what it had, or gets its previous one."""
        if not pointers.current:
            return await self._route_for(pointers, default)
        if served := self._router.routes.get(brand_key(pointers.brand)):
            return await self._route_for(pointers, served.current)
        for version in (pointers.current, *reversed(pointers.earlier)):
            if writer := await self._writer_for(version):
                return await self._route_for(pointers, writer)
        return await self._route_for(pointers, default)

    async def _route_for(self, pointers: Pointers, otherwise: Writer) -> Route:
        current = await self._writer_for(pointers.current) or otherwise
        canary = await self._writer_for(pointers.candidate)
        return Route(current, canary, pointers.share if canary else 0)

    async def _writer_for(self, version: str | None) -> Writer | None:
        if version is None:
            return None
        if writer := self._pool.writers.get(version):
            return writer
        if time.monotonic() < self._failed_at.get(version, -_RETRY_SECONDS) + _RETRY_SECONDS:
            return None
        log.info("loading", model=version)
        try:
            with TemporaryDirectory(prefix="headsmith-") as scratch:
                writer = await self._pool.load_writer(partial(self._open, version, Path(scratch)))
        except Exception as error:  # Whatever it is, the model that is serving can go on.
            self._failed_at[version] = time.monotonic()
            self._log_fault("cannot load a model", error)
            return None
        self._failed_at.pop(version, None)
        return writer

    def _open(self, version: str, scratch: Path) -> LoadedModel:
        """An object store's files are fetched to `scratch`, which must last until they are read."""
        prompt = self._options.prompt
        if running := self._pool.loaded(version):
            return running
        record = self._store.version(version)
        if original := self._running_original(record):
            return original.known_as(version)
        folder = str(self._store.fetch_alone(version, scratch))
        if not record.base:
            return open_model(folder, prompt)
        base = self._open(record.base, scratch)
        if record.is_taste:
            return base.with_taste(locate_model(folder))
        return base.adapted(locate_model(folder), prompt)

    def _running_original(self, record: Version) -> LoadedModel | None:
        """The download that a version is an unchanged copy of, if that is running already."""
        if record.base or record.source.keys() != {"base"}:
            return None
        if not (original := self._pool.loaded(record.source["base"])):
            return None
        as_stored = original.manifest.model_copy(update={"source": record.source})
        is_same = as_stored == self._store.manifest(record.id)
        return original if is_same and record.has_the_weights_of(original.folder) else None

    def _log_fault(self, event: str, error: Exception) -> None:
        """Log a fault once, and not at every poll."""
        self._behind.set(1)
        if (fault := shorten(error, 400)) != self._fault:
            log.error(event, cause=fault)
        self._fault = fault
