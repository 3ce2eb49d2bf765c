"""Whether the evaluator can store events, as its health checks and metrics report it."""

import os
import threading
import time
from contextlib import suppress

import structlog
from prometheus_client import CollectorRegistry, Gauge
from sqlalchemy import delete

from headsmith_evaluator.store.database import Database, insert
from headsmith_evaluator.store.schema import write_probes
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.events.kafka import MAX_EVENT_BYTES

log = structlog.get_logger()

_PAUSE_SECONDS = 1
# A full disk or a standby still answers reads, so even an idle evaluator writes now and then.
_WRITE_SECONDS = 30
_ROUTINE_BYTES = 64 * 1024


class DatabaseHealth:
    """The database is down from any failed transaction until it has room for the largest event."""

    def __init__(self, database: Database, registry: CollectorRegistry) -> None:
        self._database = database
        self._written_at = time.monotonic()
        up = Gauge("headsmith_database_up", "1 while events can be stored.", registry=registry)
        up.set_function(lambda: self.is_up)

    @property
    def is_up(self) -> bool:
        return not self._database.fault

    def run(self, stop: threading.Event) -> None:
        was_up = True
        while not stop.wait(_PAUSE_SECONDS):
            if was_up and not self.is_up:
                log.warning("database lost", cause=self._database.fault)
                was_up = False
            with suppress(HeadsmithError):  # The database has noted it as its fault.
                self._check()
            if self.is_up and not was_up:
                log.info("database back")
                was_up = True

    def _check(self) -> None:
        if not self.is_up:
            self._write(MAX_EVENT_BYTES)
            self._database.fault = ""
        elif time.monotonic() - self._written_at > _WRITE_SECONDS:
            self._write(_ROUTINE_BYTES)
        else:
            with self._database.reading():
                pass

    def _write(self, size: int) -> None:
        """The bytes are random, so that PostgreSQL cannot compress them."""
        with self._database.writing() as connection:
            insert(connection, write_probes, [(0, os.urandom(size))])
            connection.execute(delete(write_probes))
        self._written_at = time.monotonic()
