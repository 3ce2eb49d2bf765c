"""Dead letters: events that could not be stored, kept with their causes for a replay.

The API, the metrics and the table call them "set aside".
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select, update

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ingest.validation import BadEvent, RawEvent, as_id, decode, ids_in
from headsmith_evaluator.store.database import among, insert, last_number
from headsmith_evaluator.store.paging import first_page
from headsmith_evaluator.store.schema import dead_letters, deleted_articles, events
from headsmith_evaluator.times import now, timestamp

_PAGE_EVENTS = 500

PENDING = dead_letters.c.payload.is_not(None)


def add(connection: Connection, refused: Sequence[tuple[RawEvent, str]]) -> None:
    """Keep refused events with their causes. Those of deleted articles are erased at once."""
    rows: list[tuple[Any, ...]] = []
    for number, (raw, cause) in enumerate(refused, last_number(connection, dead_letters) + 1):
        digest = sha256(raw.key + b"\0" + raw.payload).hexdigest()
        # The time from which the retention period of article text is counted.
        expires_from = min(raw.time, now()) if _may_hold_text(raw.payload) else None
        cause = cause.replace("\0", "").encode(errors="replace").decode()
        article_id = _article_of(connection, raw)
        facts = (raw.time, raw.source, cause, article_id, expires_from)
        rows.append((number, digest, *facts, raw.payload))
    insert(connection, dead_letters, rows)
    if rows:
        deleted = dead_letters.c.article_id.in_(select(deleted_articles.c.article_id))
        erase(connection, (dead_letters.c.number >= rows[0][0]) & deleted)


def page(
    connection: Connection, after: int, numbers: Collection[int] = ()
) -> list[pb.SetAsideEvent]:
    query = select(dead_letters).where(PENDING, dead_letters.c.number > after)
    if numbers:
        query = query.where(among(connection, dead_letters.c.number, numbers))
    with connection.execute(query.order_by(dead_letters.c.number).limit(_PAGE_EVENTS)) as rows:
        return first_page(
            pb.SetAsideEvent(
                number=row.number,
                time=timestamp(row.time),
                source=row.source,
                cause=row.cause,
                article_id=row.article_id,
                payload=row.payload,
            )
            for row in rows
        )


def count(connection: Connection, after: int = 0) -> int:
    return (
        connection.scalar(select(func.count()).where(PENDING, dead_letters.c.number > after)) or 0
    )


def causes(connection: Connection) -> Sequence[Sequence[Any]]:
    """Each distinct cause, with how many events have it, and the latest one's number and time."""
    letter = dead_letters.c
    figures = select(letter.cause, func.count(), func.max(letter.number), func.max(letter.time))
    return connection.execute(figures.where(PENDING).group_by(letter.cause)).all()


def erase(connection: Connection, which: ColumnElement[bool]) -> int:
    """Erase the payloads of these dead letters, and their causes too, which may quote them."""
    erased = update(dead_letters).where(PENDING, which).values(payload=None, cause="")
    return connection.execute(erased).rowcount


def _article_of(connection: Connection, raw: RawEvent) -> str:
    """The event's own article id, or else its generation's or test's, or else its Kafka key."""
    _, article, subject = ids_in(raw.payload)
    if subject and not article:
        query = select(events.c.article_id).where(
            events.c.subject == subject, events.c.article_id.is_not(None)
        )
        article = connection.scalar(query.limit(1)) or ""
    return article or as_id(raw.key.decode(errors="replace"))


def _may_hold_text(payload: bytes) -> bool:
    with suppress(BadEvent):
        return decode(payload).WhichOneof("kind") not in ("editor_pick", "ab_outcome", "ab_test")
    return True
