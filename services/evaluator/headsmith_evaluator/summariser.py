"""The evaluator's background work: summaries, the expiry of text, and metrics."""

import threading
import time

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from headsmith.v1.evaluator_pb2 import RecordResponse
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.store import ab_queue, dead_letters, retention
from headsmith_evaluator.times import DAY, now
from headsmith_shared.errors import HeadsmithError

log = structlog.get_logger()

_PAUSE_SECONDS = 1
_SWEEP_SECONDS = 60
_BURST_EVENTS = 1000  # After a batch this large, summarising pauses so that storing can keep up.


class Summariser:
    """A background loop that keeps the summaries up to date and expires old article text.

    It also exports the metrics on events.
    """

    def __init__(
        self, evaluator: Evaluator, retention_days: float, registry: CollectorRegistry
    ) -> None:
        self._evaluator = evaluator
        self._database, self._retention = evaluator.database, round(retention_days * DAY)
        self._swept_at = self._burst_at = -float("inf")
        self._events = Counter(
            "headsmith_events", "Events received, by result.", ["result"], registry=registry
        )
        self._backlog = Gauge(
            "headsmith_unsummarised_events", "Stored, and not yet on the pages.", registry=registry
        )
        self._dead_letters = Gauge(
            "headsmith_set_aside_events", "Bad events that are kept.", registry=registry
        )
        self.count_batch(RecordResponse())

    def count_batch(self, batch: RecordResponse) -> None:
        self._events.labels("stored").inc(batch.stored)
        self._events.labels("duplicate").inc(batch.duplicates)
        self._events.labels("dropped").inc(batch.dropped)
        self._events.labels("set_aside").inc(len(batch.set_aside))
        if batch.set_aside:  # The causes are not logged, since they may quote the events.
            log.warning("events set aside", events=len(batch.set_aside))
        if batch.stored >= _BURST_EVENTS:
            self._burst_at = time.monotonic()

    def run(self, stop: threading.Event) -> None:
        pause = 0.0
        while not stop.wait(pause):
            try:
                pause = self._step()
            except HeadsmithError:  # The database is down, which health.py reports.
                pause = _PAUSE_SECONDS

    def _step(self) -> float:
        """Do one round of work, and return the seconds to wait before the next."""
        if time.monotonic() - self._swept_at > _SWEEP_SECONDS:
            with self._database.writing() as connection:
                retention.expire_texts(connection, now() - self._retention)
            # Late events of deleted articles are erased too, here or by another process.
            self._swept_at, self._database.wal_is_due = time.monotonic(), True
        if self._database.wal_is_due:
            self._database.truncate_wal()
        with self._database.reading() as connection:
            self._backlog.set(backlog := ab_queue.waiting(connection))
            self._dead_letters.set(dead_letters.count(connection))
        if not backlog:
            return _PAUSE_SECONDS
        self._evaluator.summarise()
        # Even the short pause matters, because it lets a waiting writer take the lock.
        return 5 * _PAUSE_SECONDS if time.monotonic() - self._burst_at < 2 else 0.01
