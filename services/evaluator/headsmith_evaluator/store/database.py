"""Transactions, on SQLite or PostgreSQL."""

import json
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sql
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, exc

from headsmith_evaluator.store.engines import (
    name_of,
    parse_location,
    postgresql_engine,
    sqlite_engine,
)
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting, shorten

_WRITERS_LOCK = 0x68656164  # Any number that no other user of the database locks.
_LOCK_SECONDS = 30  # How long a writer waits for its turn.
# The server ends the transaction of a writer that has frozen or vanished, which frees the lock. The
# settings are local, since behind PgBouncer the next transaction may have another connection.
_TAKE_THE_LOCK = (
    "SET LOCAL lock_timeout = {milliseconds};"
    "SET LOCAL idle_in_transaction_session_timeout = '20s';"
    "SET LOCAL tcp_user_timeout = '20s'; SET LOCAL tcp_keepalives_idle = '10s';"
    f"SET LOCAL tcp_keepalives_interval = '5s'; SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
)
_READ_ONLY = "25006"  # The SQLSTATE of a write to a standby.
_LIMIT_EXCEEDED = "54"  # The class of SQLSTATE for a key that is too long, among others.
_OUTAGES = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)


class Database:
    """The evaluator's database, which hands out read and write transactions.

    Only one write transaction runs at a time, even across processes, so each sees all earlier ones.
    """

    def __init__(self, location: str) -> None:
        """`location` is a file or a URL. The tables are created, or brought up to date."""
        url = parse_location(location)
        self._is_sqlite = url.drivername == "sqlite"
        self.name = name_of(url)
        self._engine = (
            sqlite_engine(url, _LOCK_SECONDS) if self._is_sqlite else postgresql_engine(url)
        )
        self._write_lock = threading.Lock()
        self.wal_is_due = False
        self.fault = ""  # Why a transaction last failed. health.py clears it.
        try:
            self._migrate()
        except exc.DatabaseError as error:
            raise invalid_setting(f"{self.name}: cannot be used: {cause_of(error)}") from None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction that reads from one snapshot, and never waits for a writer."""
        with self._connection() as connection:
            snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
            connection.exec_driver_sql("BEGIN" if self._is_sqlite else snapshot)
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        deadline = time.monotonic() + _LOCK_SECONDS
        if not self._write_lock.acquire(timeout=_LOCK_SECONDS):
            raise self._unavailable(f"other writers kept it for {_LOCK_SECONDS} s")
        try:
            with self._connection() as connection:
                left = max(1, round(1000 * (deadline - time.monotonic())))
                lock = _TAKE_THE_LOCK.format(milliseconds=left)
                connection.exec_driver_sql("BEGIN IMMEDIATE" if self._is_sqlite else lock)
                yield connection
        finally:
            self._write_lock.release()

    def truncate_wal(self, patience: float = 0) -> None:
        """Empty SQLite's write-ahead log, which would otherwise keep copies of erased data.

        That cannot be done under an open reader. If one stays for over `patience` seconds,
        `wal_is_due` asks for another try. PostgreSQL is left to its autovacuum.
        """
        if self._is_sqlite:
            with self._write_lock, self._connection() as connection:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {round(patience * 1000)}")
                try:
                    is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout = {_LOCK_SECONDS * 1000}")
            self.wal_is_due = bool(is_busy)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except _OUTAGES as error:
            if getattr(getattr(error, "orig", None), "sqlstate", None) == _READ_ONLY:
                self._engine.dispose()  # New connections may reach the new primary.
            raise self._unavailable(cause_of(error)) from None

    def _unavailable(self, cause: str) -> HeadsmithError:
        self.fault = f"the database {self.name} is unavailable: {cause}"
        return HeadsmithError(Reason.DATABASE_UNAVAILABLE, self.fault)

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", f"{__package__}:migrations")
        known = [each.revision for each in ScriptDirectory.from_config(config).walk_revisions()]
        with self.reading() as connection:
            current = MigrationContext.configure(connection).get_current_revision()
            if (
                not self._is_sqlite
                and connection.scalar(sql.text("SHOW server_encoding")) != "UTF8"
            ):
                raise invalid_setting(f"{self.name}: create it with the encoding UTF8")
        if current not in (None, *known):
            raise invalid_setting(f"{self.name}: its version, {current}, needs a newer Headsmith")
        if current != known[0]:
            with self.writing() as config.attributes["connection"]:
                command.upgrade(config, "head")


def among(connection: Connection, column: Any, values: Collection[Any]) -> sql.ColumnElement[bool]:
    """An SQL `IN` condition that binds the values as one parameter, so there may be any number."""
    if connection.dialect.name == "sqlite":
        listed = sql.func.json_each(json.dumps(list(values))).table_valued("value")
        return column.in_(sql.select(listed.c.value))  # type: ignore[no-any-return]
    return column == sql.any_(sql.literal(list(values), sql.ARRAY(column.type)))  # type: ignore[no-any-return]


def insert(connection: Connection, table: sql.Table, rows: list[tuple[Any, ...]]) -> None:
    """Insert whole rows of plain values, skipping any whose key already exists.

    They go straight to the driver, which is several times as fast as binding them by name.
    """
    if rows:
        marks = ", ".join(["?" if connection.dialect.name == "sqlite" else "%s"] * len(table.c))
        statement = f"INSERT INTO {table.name} VALUES ({marks}) ON CONFLICT DO NOTHING"
        connection.exec_driver_sql(statement, rows)


def last_number(connection: Connection, table: sql.Table) -> int:
    return connection.scalar(sql.select(sql.func.max(table.c.number))) or 0


def is_about_data(error: exc.DBAPIError) -> bool:
    """Whether the values were at fault, so that trying again would fail again."""
    if isinstance(error, exc.DataError | exc.IntegrityError):
        return True
    return (getattr(error.orig, "sqlstate", None) or "").startswith(_LIMIT_EXCEEDED)


def cause_of(error: exc.SQLAlchemyError) -> str:
    """The first line of a database error. PostgreSQL's later lines may quote article text."""
    return shorten(str(getattr(error, "orig", error)).partition("\n")[0])
