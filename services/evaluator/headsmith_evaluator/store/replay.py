"""Replaying dead letters: trying again to store them."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ingest.validation import RawEvent, ids_in
from headsmith_evaluator.store import dead_letters, schema
from headsmith_evaluator.store.database import Database, among
from headsmith_evaluator.store.event_log import Batch, try_to_store
from headsmith_evaluator.store.schema import events
from headsmith_evaluator.times import microseconds


def replay(
    database: Database, numbers: Collection[int], discard: bool, max_bytes: int
) -> pb.ReplaySetAsideResponse:
    response, after = pb.ReplaySetAsideResponse(), 0
    while True:
        with database.writing() as connection:
            if not (listed := dead_letters.page(connection, after, numbers)):
                return response
            after = listed[-1].number
            raw_events = [RawEvent(each.payload, microseconds(each.time)) for each in listed]
            failed = {
                listed[refusal.index].number
                for refusal in try_to_store(connection, Batch(raw_events, max_bytes)).set_aside
                if not _was_corrected(connection, raw_events[refusal.index])
            }
            done = [each.number for each in listed if discard or each.number not in failed]
            dead_letters.erase(connection, among(connection, schema.dead_letters.c.number, done))
        response.failed += len(failed)
        response.cleared += len(listed) - len(failed)


def _was_corrected(connection: Connection, raw: RawEvent) -> bool:
    """Whether an event with its id has been stored since."""
    stored = select(events.c.id).where(events.c.id == ids_in(raw.payload).event)
    return connection.scalar(stored) is not None
