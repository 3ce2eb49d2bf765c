"""From a database's location to a pool of connections, for SQLite or PostgreSQL."""

import os
import re
import selectors
import time
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import exc
from sqlalchemy.pool import ConnectionPoolEntry

from headsmith_shared.errors import invalid_setting

_ANSWER_SECONDS = 5  # For PostgreSQL to accept a connection, and to answer a ping.
_SEVERAL_HOSTS = re.compile(r"(postgres[^/]*://(?:[^/]*@)?)([^/?@]+,[^/?@]+)((?:[/?].*)?)")


def parse_location(location: str) -> sql.URL:
    if "://" not in location:
        return sql.URL.create("sqlite", database=str(Path(location).expanduser()))
    try:
        url = _parse(location)
    except (exc.ArgumentError, ValueError):
        url = sql.URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql")
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise invalid_setting("--database is a file, or postgresql://USER:PASSWORD@HOST:PORT/NAME")


def _parse(location: str) -> sql.URL:
    """SQLAlchemy takes several hosts only in the query, where libpq takes them before the path."""
    if not (several := _SEVERAL_HOSTS.fullmatch(location)):
        return sql.make_url(location)
    url = sql.make_url(several[1] + several[3].replace("@", "%40"))
    hosts = [sql.make_url(f"postgresql://{each}") for each in several[2].split(",")]
    names, ports = (e.host or "" for e in hosts), (str(e.port or 5432) for e in hosts)
    listed = {
        "host": ",".join(names),
        "port": ",".join(ports),
        "target_session_attrs": "read-write",
    }
    return url.set(query={**listed, **url.query})


def name_of(url: sql.URL) -> str:
    """For messages. It leaves out the options, which may hold a password."""
    if url.drivername == "sqlite":
        return str(url.database)
    return str(url.set(host=url.host or url.normalized_query.get("host", [""])[0], query={}))


def sqlite_engine(url: sql.URL, lock_seconds: float) -> sql.Engine:
    path = Path(str(url.database))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():  # Only its owner may read it, as it may hold unpublished copy.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError as error:
        raise invalid_setting(f"{path}: {error.strerror}") from None
    engine = sql.create_engine(
        url, hide_parameters=True, connect_args={"isolation_level": None, "timeout": lock_seconds}
    )

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
            "PRAGMA cache_size = -131072; PRAGMA wal_autocheckpoint = 50000;"
        )

    return engine


def postgresql_engine(url: sql.URL) -> sql.Engine:
    # Without these, a server that vanished from the network would be waited for indefinitely.
    defaults = {
        "connect_timeout": str(_ANSWER_SECONDS),
        "keepalives_idle": "10",
        "tcp_user_timeout": "30000",
    }
    url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
    engine = sql.create_engine(
        url,
        hide_parameters=True,
        client_encoding="utf8",
        # Behind PgBouncer in transaction mode, a prepared statement may be on another connection.
        connect_args={"prepare_threshold": None},
    )
    sql.event.listen(engine, "checkout", _check_connection)
    return engine


def _check_connection(connection: Any, entry: ConnectionPoolEntry, _proxy: object) -> None:
    """Ping before each transaction. If an old connection is broken, the pool makes a new one.

    SQLAlchemy's own ping has no time limit, and PgBouncer accepts a query for a dead database and
    holds it for minutes.
    """
    try:
        _ping(connection)
    except connection.OperationalError as error:
        if entry.info.get("has_answered"):
            raise exc.InvalidatePoolError(str(error)) from None
        raise
    entry.info["has_answered"] = True


def _ping(connection: Any) -> None:
    libpq, deadline = connection.pgconn, time.monotonic() + _ANSWER_SECONDS
    libpq.send_query(b"SELECT 1")
    libpq.flush()
    with selectors.DefaultSelector() as selector:
        selector.register(libpq.socket, selectors.EVENT_READ)
        while True:
            while libpq.is_busy():
                if not selector.select(deadline - time.monotonic()):
                    raise exc.TimeoutError(f"it gave no answer in {_ANSWER_SECONDS} s")
                libpq.consume_input()
            if (result := libpq.get_result()) is None:
                return
            if result.error_message:
                raise connection.OperationalError(result.error_message.decode(errors="replace"))
