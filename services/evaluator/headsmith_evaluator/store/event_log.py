"""Appending events to the log, with deduplication by id."""

from collections.abc import Sequence

from sqlalchemy import Connection, exc, select

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.ab.design import about_test
from headsmith_evaluator.ingest.validation import BadEvent, RawEvent, read_event
from headsmith_evaluator.store import dead_letters
from headsmith_evaluator.store.article_keys import draft_of
from headsmith_evaluator.store.database import among, cause_of, insert, last_number
from headsmith_evaluator.store.schema import Kind, article_texts, brands, deleted_articles, events
from headsmith_evaluator.times import microseconds


class Batch:
    """Events, decoded and validated. That is slow, so it comes before the writers' lock."""

    def __init__(self, raw_events: Sequence[RawEvent], max_bytes: int) -> None:
        self.raw_events = raw_events
        self.good, self.causes = dict[int, Event](), dict[int, str]()  # By index.
        for index, raw in enumerate(raw_events):
            try:
                self.good[index] = read_event(raw, max_bytes)
            except BadEvent as error:
                self.causes[index] = str(error)


def record(connection: Connection, batch: Batch) -> pb.RecordResponse:
    """Store the valid events, and keep the others as dead letters."""
    response = try_to_store(connection, batch)
    refused = [(batch.raw_events[each.index], each.cause) for each in response.set_aside]
    dead_letters.add(connection, refused)
    return response


def try_to_store(connection: Connection, batch: Batch) -> pb.RecordResponse:
    """Store the valid events, and only report the others in the response."""
    response, good, causes = pb.RecordResponse(), batch.good, batch.causes
    ids = among(connection, events.c.id, [event.id for event in good.values()])
    known = set(connection.scalars(select(events.c.id).where(ids)))
    deleted = deleted_among(connection, {event.article_id for event in good.values()})
    new = {}
    for index, event in good.items():
        if event.article_id in deleted:
            response.dropped += 1
        elif event.id in known:
            response.duplicates += 1
        if event.id not in known:
            known.add(event.id)
            new[index] = event

    rejected = _append_or_split(connection, list(new.items()), deleted)
    response.stored = sum(
        index not in rejected and event.article_id not in deleted for index, event in new.items()
    )
    for index, cause in sorted((causes | rejected).items()):
        response.set_aside.add(index=index, cause=cause)
    return response


def deleted_among(connection: Connection, article_ids: set[str]) -> set[str]:
    column = deleted_articles.c.article_id
    return set(connection.scalars(select(column).where(among(connection, column, article_ids))))


def _append_or_split(
    connection: Connection, new: list[tuple[int, Event]], deleted: set[str]
) -> dict[int, str]:
    """Append events, bisecting the batch to isolate any that the database rejects.

    Returns the causes for those, by their index in the request.
    """
    try:
        with connection.begin_nested():
            _append(connection, [event for _, event in new], deleted)
    except (exc.DataError, exc.IntegrityError) as error:
        if len(new) == 1:
            return {new[0][0]: f"the database rejects it: {cause_of(error)}"}
        half = len(new) // 2
        rejected = _append_or_split(connection, new[:half], deleted)
        return rejected | _append_or_split(connection, new[half:], deleted)
    return {}


def _append(connection: Connection, new: list[Event], deleted: set[str]) -> None:
    """Append events to the log, with articles' text in a table of its own.

    An event of a deleted article is stored as its ids alone. Those link later events to the
    article, so that they are erased too.
    """
    rows, texts = [], []
    for number, event in enumerate(new, last_number(connection, events) + 1):
        is_kept = event.article_id not in deleted
        if test_id := about_test(event).test_id:
            kind, subject = Kind.OUTCOME, test_id
        elif event.HasField("editor_pick"):
            kind, subject = Kind.PICK, event.editor_pick.generation_id
        else:
            kind, subject = Kind.GENERATION, event.generation.generation_id
            if is_kept and (text := event.generation.article_text):
                texts.append((number, microseconds(event.time), text.encode()))
                event = _without_text(event)
        payload = event.SerializeToString() if is_kept else None
        article_id, draft = event.article_id or None, draft_of(event)
        rows.append((number, event.id, int(kind), article_id, subject, payload, draft))
    insert(connection, events, rows)
    insert(connection, article_texts, texts)
    spellings = dict.fromkeys(event.brand for event in new if event.brand)
    insert(connection, brands, [(each.casefold(), each) for each in spellings])


def _without_text(event: Event) -> Event:
    copy = Event()
    copy.CopyFrom(event)
    copy.generation.article_text = ""
    return copy
