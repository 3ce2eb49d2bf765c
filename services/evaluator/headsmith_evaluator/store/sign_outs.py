"""The sessions that browsers have signed out of, which every evaluator must refuse."""

import threading
from contextlib import suppress

from sqlalchemy import delete, select

from headsmith_evaluator.store.database import Database, insert
from headsmith_evaluator.store.schema import sign_outs
from headsmith_evaluator.times import now
from headsmith_shared.errors import HeadsmithError

_PAUSE_SECONDS = 2


class SignOuts:
    """The database's list of ended sessions, and a copy that keeps the desk open in an outage."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._copy = self._read_all()
        self._unstored: dict[str, int] = {}  # When each would have expired, by its id.

    def add(self, session_id: str, expires: int) -> None:
        self._unstored[session_id] = expires
        with suppress(HeadsmithError):  # `run` stores it once the database is back.
            self._store()

    def has(self, session_id: str) -> bool:
        if session_id in self._unstored or session_id in self._copy:
            return True
        query = select(sign_outs.c.expires).where(sign_outs.c.session_id == session_id)
        with suppress(HeadsmithError), self._database.reading() as connection:
            return connection.scalar(query) is not None
        return False

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(_PAUSE_SECONDS):
            self.synchronise()

    def synchronise(self) -> None:
        with suppress(HeadsmithError):
            self._copy = self._read_all()
            self._store()
        for session_id in self._copy.intersection(list(self._unstored)):
            del self._unstored[session_id]

    def _read_all(self) -> set[str]:
        with self._database.reading() as connection:
            return set(connection.scalars(select(sign_outs.c.session_id)))

    def _store(self) -> None:
        rows = [row for row in self._unstored.copy().items() if row[0] not in self._copy]
        if rows:
            with self._database.writing() as connection:
                connection.execute(delete(sign_outs).where(sign_outs.c.expires < now()))
                insert(connection, sign_outs, rows)
