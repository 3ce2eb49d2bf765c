"""Dead letters: events that could not be stored, kept with their causes for a replay.

The API, the metrics and the table call them "set aside".
"""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, select, update

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.ingest.validation import BadEvent, RawEvent, as_id, decode, ids_in
from headsmith_evaluator.store.database import among, insert, last_number
from headsmith_evaluator.store.deletions import deleted_among
from headsmith_evaluator.store.keys import brands_with_article, id_in, key_of, keys_by_brand
from headsmith_evaluator.store.paging import first_page
from headsmith_evaluator.store.schema import dead_letters, events, links
from headsmith_evaluator.times import now, timestamp
from headsmith_shared.model_store.pointers import brand_key

_PAGE_EVENTS = 500

PENDING = dead_letters.c.payload.is_not(None)
AMBIGUOUS = "it names no brand, and two or more brands have its article, generation or test"


def add(connection: Connection, refused: Sequence[tuple[RawEvent, str]]) -> None:
    """Keep refused events with their causes. Those of deleted articles are erased at once."""
    rows: list[tuple[Any, ...]] = []
    for number, (raw, cause) in enumerate(refused, last_number(connection, dead_letters) + 1):
        sender = json.dumps(raw.brands) if raw.brands else None
        digest = sha256((sender or "").encode() + raw.key + b"\0" + raw.payload).hexdigest()
        # The time from which the retention period of article text is counted.
        expires_from = min(raw.time, now()) if _may_hold_text(raw.payload) else None
        cause = cause.replace("\0", "").encode(errors="replace").decode()
        payload: bytes | None = raw.payload
        possible = possible_brands(raw)
        article_id = _article_of(connection, raw, possible)
        if article_id and _is_deleted(connection, article_id, possible):
            payload, cause = None, ""
        facts = (raw.time, raw.source, cause, article_id, expires_from)
        rows.append((number, digest, *facts, payload, sender, None))
    insert(connection, dead_letters, rows)


def add_ambiguous(connection: Connection, event_numbers: Collection[int]) -> None:
    """List these events of the log, which several brands fit, unless they are listed already."""
    if not event_numbers:
        return
    query = (
        select(events.c.number, events.c.time, links.c.article_id, events.c.payload)
        .join(links, links.c.digest == events.c.link)
        .where(among(connection, events.c.number, event_numbers), events.c.payload.is_not(None))
        .where(
            ~select(dead_letters.c.number).where(dead_letters.c.event == events.c.number).exists()
        )
        .order_by(events.c.number)
    )
    rows: list[tuple[Any, ...]] = []
    first = last_number(connection, dead_letters) + 1
    for number, (event, time, article_id, payload) in enumerate(connection.execute(query), first):
        facts = (time, "log", AMBIGUOUS, article_id, None)
        rows.append((number, f"event {event}", *facts, payload, None, event))
    insert(connection, dead_letters, rows)


def withdraw_ambiguous(connection: Connection, event_numbers: Collection[int]) -> None:
    listed = among(connection, dead_letters.c.event, event_numbers)
    connection.execute(delete(dead_letters).where(listed))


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


def as_they_came(connection: Connection, numbers: Collection[int]) -> list[RawEvent]:
    """These dead letters in order, each still held to the brands of its sender's token."""
    query = select(dead_letters).where(among(connection, dead_letters.c.number, numbers))
    return [_raw_event(row) for row in connection.execute(query.order_by(dead_letters.c.number))]


def possible_brands(raw: RawEvent) -> set[str]:
    """The brands that a bad event may be of. It is empty if the event may be of any."""
    if named := ids_in(raw.payload).brand:
        return {brand_key(named)}
    return set(map(brand_key, raw.brands))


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


def erase_naming(
    connection: Connection, brand: str | None, article_id: str, ids: Collection[str]
) -> int:
    """Erase those that name the article or one of these ids, unless they are another brand's.

    A dead letter may be undecodable, so its bytes are searched.
    """
    names = [Event(article_id=article_id).SerializeToString(), *_in_json(article_id)]
    names += [each for name in ids for each in (*_in_json(name), _in_protobuf(name))]
    filed_under = among(connection, dead_letters.c.article_id, {"", article_id, *ids})
    naming, having = [], brands_with_article(connection, article_id)
    for row in connection.execute(select(dead_letters).where(PENDING, filed_under)):
        if row.article_id == article_id or any(name in row.payload for name in names):
            possible = possible_brands(_raw_event(row)) or having
            if brand is None or not possible or brand in possible:
                naming.append(row.number)
    return erase(connection, among(connection, dead_letters.c.number, naming))


def _raw_event(row: Row[Any]) -> RawEvent:
    return RawEvent(row.payload, row.time, brands=tuple(json.loads(row.sender_brands or "[]")))


def _article_of(connection: Connection, raw: RawEvent, possible: set[str]) -> str:
    """The event's own article id, or else its generation's or test's, or else its Kafka key."""
    ids = ids_in(raw.payload)
    if ids.article:
        return ids.article
    if ids.subject:
        subjects = [key_of(brand, ids.subject) for brand in possible]
        subjects = subjects or list(keys_by_brand(connection, ids.subject).values())
        query = select(events.c.article_key).where(
            among(connection, events.c.subject, subjects), events.c.article_key.is_not(None)
        )
        if key := connection.scalar(query.limit(1)):
            return id_in(key)
    return as_id(raw.key.decode(errors="replace"))


def _is_deleted(connection: Connection, article_id: str, possible: set[str]) -> bool:
    """Whether the article is deleted in each brand that the event may be of."""
    if possible := possible or brands_with_article(connection, article_id):
        keys = {key_of(brand, article_id) for brand in possible}
        return deleted_among(connection, keys) == keys
    return bool(deleted_among(connection, keys_by_brand(connection, article_id).values()))


def _may_hold_text(payload: bytes) -> bool:
    with suppress(BadEvent):
        return decode(payload).WhichOneof("kind") not in ("editor_pick", "ab_outcome", "ab_test")
    return True


def _in_json(name: str) -> list[bytes]:
    return [json.dumps(name, ensure_ascii=escaped).encode() for escaped in (True, False)]


def _in_protobuf(name: str) -> bytes:
    """The string as it appears in any protobuf field, with its length in front."""
    return Event(id=name).SerializeToString()[1:]
