"""Replaying dead letters: trying again to store them."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, select

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ingest.validation import RawEvent, ids_in
from headsmith_evaluator.store import dead_letters, schema
from headsmith_evaluator.store.database import Database, among
from headsmith_evaluator.store.event_log import Batch, try_to_store
from headsmith_evaluator.store.retention import erase_events
from headsmith_evaluator.store.schema import events, links


def replay(
    database: Database, numbers: Collection[int], discard: bool, max_bytes: int
) -> pb.ReplaySetAsideResponse:
    response, after = pb.ReplaySetAsideResponse(), 0
    while True:
        with database.writing() as connection:
            listed = [each.number for each in dead_letters.page(connection, after, numbers)]
            if not listed:
                return response
            after = listed[-1]
            raw_events = dead_letters.as_they_came(connection, listed)
            failed = {
                listed[refusal.index]
                for refusal in try_to_store(connection, Batch(raw_events, max_bytes)).set_aside
                if not _was_corrected(connection, listed[refusal.index], raw_events[refusal.index])
            }
            _erase(connection, [each for each in listed if discard or each not in failed])
        response.failed += len(failed)
        response.cleared += len(listed) - len(failed)


def _was_corrected(connection: Connection, number: int, raw: RawEvent) -> bool:
    """Whether an event with its id has been stored since, in a brand that it may be of."""
    stored = select(events.c.brand).where(events.c.id == ids_in(raw.payload).event)
    if ambiguous := _in_the_log(connection, number):
        # Brands may share an event's id, so it must be a later event about the same thing.
        stored = stored.join(links, links.c.digest == events.c.link).where(
            events.c.number > ambiguous.number,
            links.c.article_id == ambiguous.article_id,
            links.c.subject == ambiguous.subject,
        )
    found = set(connection.scalars(stored.where(events.c.brand.is_not(None))))
    if possible := dead_letters.possible_brands(raw):
        found &= possible
    return bool(found)


def _in_the_log(connection: Connection, number: int) -> Row[Any, Any, Any] | None:
    letter = schema.dead_letters.c
    query = (
        select(events.c.number, links.c.article_id, links.c.subject)
        .join(links, links.c.digest == events.c.link)
        .where(events.c.number.in_(select(letter.event).where(letter.number == number)))
    )
    return connection.execute(query).first()


def _erase(connection: Connection, numbers: Collection[int]) -> None:
    """An event that several brands fit has a copy in the log, which goes too."""
    letter = schema.dead_letters.c
    these = among(connection, letter.number, numbers)
    erase_events(connection, events.c.number.in_(select(letter.event).where(these)))
    dead_letters.erase(connection, these)
