"""The work on the outbox's disk, on threads of its own, so that a stuck disk stops no request."""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from queue import SimpleQueue
from typing import NamedTuple

import structlog

from headsmith.v1.events_pb2 import Event
from headsmith_generator.delivery.backlog import Backlog
from headsmith_generator.delivery.metrics import DeliveryMetrics
from headsmith_shared.events.labels import Label
from headsmith_shared.events.outbox import Outbox

log = structlog.get_logger()

_WRITE_SECONDS = 2  # The longest that an answer waits for the disk.
_SYNC_SECONDS = 1
_SURVEY_SHARE = 0.02  # Of the time. A long backlog is listed less often.
_LOG_SECONDS = 60  # Between two lines about a fault that lasts.
_STRANDED_SECONDS = 600
_CLOSE_SECONDS = 10


class _Write(NamedTuple):
    name: str
    evicted: list[str]
    done: Future[None]


class Keeper:
    """Writes events to the outbox, syncs it, and follows what other processes do to it."""

    def __init__(self, outbox: Outbox, backlog: Backlog, metrics: DeliveryMetrics) -> None:
        """This blocks, to learn how full the outbox is before anything is added."""
        self._outbox, self._backlog, self._metrics = outbox, backlog, metrics
        self._writes = SimpleQueue[_Write | None]()
        self._overdue: Future[None] | None = None  # The last write that took too long.
        self._failed = deque[str]()  # Events that are to be written again.
        self._unsynced = deque[str]()
        self._next_survey = 0.0
        self._logged: dict[str, float] = {}
        self._closed = threading.Event()
        with self._counting_errors():
            outbox.make_private()
        with self._counting_errors():
            self._survey()
        self._writer = threading.Thread(target=self._write_all, name="outbox-writer", daemon=True)
        self._tender = threading.Thread(target=self._tend, name="outbox-tender", daemon=True)
        self._writer.start()
        self._tender.start()

    async def keep(self, event: Event) -> None:
        """Returns once the event is on disk, or else is in memory, or else has been dropped."""
        name = self._outbox.name_for(event)
        evicted = self._backlog.admit(name, event)
        if evicted is None:
            self._drop(1, "there is no room for it")
            return
        if evicted:
            self._drop(len(evicted), "the sink refuses it, and a newer one needs its room")
        done = Future[None]()
        done.set_running_or_notify_cancel()  # So that it is written even if the caller hangs up.
        self._writes.put(_Write(name, evicted, done))
        is_stuck = self._overdue is not None and not self._overdue.done()
        try:
            async with asyncio.timeout(0 if is_stuck else _WRITE_SECONDS):
                await asyncio.wrap_future(done)
        except TimeoutError:
            if not is_stuck:
                self._overdue = done
            self._backlog.ready(name)
            self._report(f"a write has taken over {_WRITE_SECONDS} s")

    def discard(self, name: str) -> None:
        """Remove an event's file. If that fails, it is tried again later."""
        has_file = self._backlog.in_memory(name) is None
        if has_file:
            with self._counting_errors():
                self._outbox.remove(name)
                has_file = False
        self._backlog.finish(name, has_file=has_file)

    def close(self) -> None:
        self._writes.put(None)
        self._closed.set()
        self._tender.join(_CLOSE_SECONDS)
        if unwritten := self._backlog.unwritten():
            self._metrics.dropped.inc(len(unwritten))
            log.warning("events dropped at shutdown", events=len(unwritten))
        if kept := len(self._backlog) - len(unwritten):
            log.info("events kept", events=kept, folder=str(self._outbox.folder))

    def _write_all(self) -> None:
        while write := self._writes.get():
            for name in write.evicted:
                self.discard(name)
            if not self._write(write.name):
                self._failed.append(write.name)
            write.done.set_result(None)
            self._backlog.ready(write.name)

    def _write(self, name: str) -> bool:
        """Returns False if the event is still only in memory."""
        event = self._backlog.in_memory(name)
        if event is None:
            return True
        with self._counting_errors():
            self._outbox.write(name, event.SerializeToString())
            self._backlog.written(name)
            self._unsynced.append(name)
            return True
        return False

    def _tend(self) -> None:
        while not self._closed.wait(_SYNC_SECONDS):
            self._catch_up()
            if time.monotonic() >= self._next_survey:
                with self._counting_errors():
                    self._survey()
        self._writer.join()
        self._catch_up()

    def _catch_up(self) -> None:
        """Do again what the disk failed to do, and sync."""
        for name in self._backlog.undeleted():
            self.discard(name)
        while self._failed and self._write(self._failed[0]):
            self._failed.popleft()
        if names := [self._unsynced.popleft() for _ in range(len(self._unsynced))]:
            with self._counting_errors():
                self._outbox.sync(names)

    def _survey(self) -> None:
        began, known = time.monotonic(), self._backlog.on_disk()
        ours, others = self._outbox.survey()
        self._backlog.match(known, ours)
        self._next_survey = began + (time.monotonic() - began) / _SURVEY_SHARE
        oldest = min(others, key=lambda path: path.rpartition("/")[2], default="")
        folder, _, name = oldest.rpartition("/")
        self._metrics.oldest_of_others = name
        if name and Label.parse(name).age_seconds > _STRANDED_SECONDS:
            own = str(self._outbox.folder)
            self._warn("events wait for another sink or token", folder=folder, own_folder=own)

    @contextmanager
    def _counting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._report(error.strerror or str(error))

    def _report(self, cause: str) -> None:
        self._metrics.disk_errors.inc()
        self._warn("cannot use the outbox", folder=str(self._outbox.folder), cause=cause)

    def _drop(self, events: int, cause: str) -> None:
        self._metrics.dropped.inc(events)
        self._warn("event dropped", cause=cause)

    def _warn(self, message: str, **details: str) -> None:
        now = time.monotonic()
        if now - self._logged.get(message, -math.inf) >= _LOG_SECONDS:
            self._logged[message] = now
            log.warning(message, **details)
