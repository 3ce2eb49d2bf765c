"""Watching the house style's file, and serving the style that it holds."""

import asyncio
from functools import partial
from pathlib import Path

import structlog
from prometheus_client import CollectorRegistry, Gauge

from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.house import HouseStyle, read_house_style
from headsmith_shared.errors import shorten
from headsmith_shared.threads import in_daemon_thread

log = structlog.get_logger()


class StyleWatcher:
    """Polls the style file, and gives the pipeline each new style. A bad file changes nothing.

    It compares what the file says, and not its times, so it cannot matter whether the file was
    written in place, renamed, or swapped by a link, as Kubernetes does with a ConfigMap.
    """

    def __init__(self, path: Path, pipeline: Pipeline, registry: CollectorRegistry) -> None:
        self._path, self._pipeline = path, pipeline
        self._last_found: HouseStyle | str = pipeline.house
        self.fault = ""  # Why the file's style is not the one that is served.
        self._behind = Gauge(
            "headsmith_style_behind",
            "1 while the house style's file cannot be used, and an earlier style is served.",
            registry=registry,
        )

    async def watch(self, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            await self.look()

    async def look(self) -> None:
        """A file may be read while it is being saved, so only what two looks agree on counts."""
        found = await in_daemon_thread(partial(_style_or_fault, self._path))
        before, self._last_found = self._last_found, found
        if _identity(found) != _identity(before):
            return
        if isinstance(found, str):
            self._set_fault(found)
        elif found.is_blank and not self._pipeline.house.is_blank:
            self._set_fault(f"{self._path}: it sets nothing, so it may have been cut short")
        else:
            self._serve(found)

    def _serve(self, house: HouseStyle) -> None:
        if self.fault or house.version != self._pipeline.house.version:
            self._pipeline.house = house
            log.info("reloaded the house style", style_version=house.version)
        self.fault = ""
        self._behind.set(0)

    def _set_fault(self, fault: str) -> None:
        if fault != self.fault:
            log.error("kept the earlier house style", cause=fault)
        self.fault = fault
        self._behind.set(1)


def _style_or_fault(path: Path) -> HouseStyle | str:
    try:
        return read_house_style(path)
    except Exception as error:  # Whatever it is, the style that is served can stay.
        return shorten(error, 400)


def _identity(found: HouseStyle | str) -> str:
    return found if isinstance(found, str) else found.version
