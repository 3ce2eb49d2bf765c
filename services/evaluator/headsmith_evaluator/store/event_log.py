"""Appending events to the log. Of a brand's events with one id, only the first counts."""

from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from sqlalchemy import Connection, exc, select

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.brands.link import Link, link_of
from headsmith_evaluator.ingest.validation import BadEvent, RawEvent, read_event
from headsmith_evaluator.store import dead_letters
from headsmith_evaluator.store.database import among, cause_of, insert, is_about_data, last_number
from headsmith_evaluator.store.deletions import deleted_among, naming_deleted_ids
from headsmith_evaluator.store.filing import Place, place_in, refile
from headsmith_evaluator.store.keys import key_of
from headsmith_evaluator.store.links import add_links, brands_naming
from headsmith_evaluator.store.schema import article_texts, brands, events, links
from headsmith_evaluator.times import microseconds


class _Valid(NamedTuple):
    """An event that has passed validation."""

    index_in_batch: int
    event: Event
    link: Link
    digest: str  # The link's.


class _Fate(Enum):
    STORED = auto()
    DUPLICATE = auto()
    DROPPED = auto()
    AMBIGUOUS = auto()


class Batch:
    """Events, decoded and validated. That is slow, so it comes before the writers' lock."""

    def __init__(self, raw_events: Sequence[RawEvent], max_bytes: int) -> None:
        self.raw_events = raw_events
        self.valid, self.causes = list[_Valid](), dict[int, str]()  # The causes are by index.
        digests: dict[Link, str] = {}
        for index, raw in enumerate(raw_events):
            try:
                event = read_event(raw, max_bytes)
            except BadEvent as error:
                self.causes[index] = str(error)
                continue
            link = link_of(event, sender_is_limited=bool(raw.brands))
            if link not in digests:
                digests[link] = link.digest()
            self.valid.append(_Valid(index, event, link, digests[link]))


def record(connection: Connection, batch: Batch) -> pb.RecordResponse:
    """Store the valid events, and keep the others as dead letters."""
    response = try_to_store(connection, batch)
    refused = [
        (batch.raw_events[each.index], each.cause)
        for each in response.set_aside
        if each.cause != dead_letters.AMBIGUOUS  # Those have their dead letters already.
    ]
    dead_letters.add(connection, refused)
    return response


def try_to_store(connection: Connection, batch: Batch) -> pb.RecordResponse:
    """Store the valid events, and only report the others in the response."""
    fates, rejected = _append_or_split(connection, batch.valid)
    causes = batch.causes | rejected
    response = pb.RecordResponse()
    for index, fate in fates.items():
        match fate:
            case _Fate.STORED:
                response.stored += 1
            case _Fate.DUPLICATE:
                response.duplicates += 1
            case _Fate.DROPPED:
                response.dropped += 1
            case _Fate.AMBIGUOUS:
                causes[index] = dead_letters.AMBIGUOUS
    for index, cause in sorted(causes.items()):
        response.set_aside.add(index=index, cause=cause)
    return response


def _append_or_split(
    connection: Connection, given: list[_Valid]
) -> tuple[dict[int, _Fate], dict[int, str]]:
    """Append events, bisecting the batch to isolate any that the database rejects.

    Returns what became of the others, and the causes for those, each by its index in the batch.
    """
    try:
        with connection.begin_nested():
            return _append(connection, given), {}
    except exc.DBAPIError as error:
        if not is_about_data(error):
            raise
        if len(given) == 1:
            return {}, {given[0].index_in_batch: f"the database rejects it: {cause_of(error)}"}
    half = len(given) // 2
    fates, causes = _append_or_split(connection, given[:half])
    more_fates, more_causes = _append_or_split(connection, given[half:])
    return fates | more_fates, causes | more_causes


def _append(connection: Connection, given: list[_Valid]) -> dict[int, _Fate]:
    """Append the new events to the log, with articles' text in a table of its own.

    An event of a deleted article is stored as its ids alone. Those link later events to the
    article, so that they are erased too.
    """
    new = _not_yet_stored(connection, given)
    spellings = {each.link.stated: each.event.brand.strip() for each in reversed(new.values())}
    insert(connection, brands, [each for each in spellings.items() if each[0]])
    new_links = {each.digest: each.link for each in new.values()}
    brand_of, changed = add_links(connection, new_links)
    if len(new) < len(given):
        repeats = {each.digest for each in given} - brand_of.keys()
        query = select(links.c.digest, links.c.brand)
        brand_of |= connection.execute(
            query.where(among(connection, links.c.digest, repeats))
        ).all()
    dropped = _of_deleted_articles(connection, given, brand_of)
    counted = _counted(connection, {each.event.id for each in new.values()})

    fates, rows, texts, ambiguous = {}, [], [], []
    number = last_number(connection, events)
    for index, event, link, digest in given:
        brand = brand_of.get(digest, link.stated)
        place, fates[index] = Place(), _Fate.DUPLICATE
        if brand is None:
            fates[index] = _Fate.AMBIGUOUS
        elif index in new and (brand, event.id) not in counted:
            counted.add((brand, event.id))
            place = place_in(brand, link.article_id, link.subject, link.draft)
            fates[index] = _Fate.STORED
        if index in dropped:
            fates[index] = _Fate.DROPPED
        if index not in new:
            continue
        number += 1
        payload, time = None, microseconds(event.time)
        if index not in dropped:
            payload = _without_text(event).SerializeToString()
            if text := event.generation.article_text:
                texts.append((number, time, text.encode()))
        if brand is None:
            ambiguous.append(number)
        rows.append((number, event.id, int(link.kind), time, digest, payload, *place))
    insert(connection, events, rows)
    insert(connection, article_texts, texts)
    dead_letters.add_ambiguous(connection, ambiguous)
    refile(connection, changed)
    return fates


def _not_yet_stored(connection: Connection, given: list[_Valid]) -> dict[int, _Valid]:
    """Leave out the repeats, which have a known id and the same brand, or else the same link.

    Two events that state no brand may share an id and still turn out to be two brands'.
    """
    query = (
        select(events.c.id, events.c.link, links.c.stated)
        .outerjoin(links, links.c.digest == events.c.link)
        .where(among(connection, events.c.id, {each.event.id for each in given}))
    )
    # An event that was erased before brands were apart has no link, and is that of any brand.
    known_links = defaultdict[str, set[str | None]](set)
    known_brands = defaultdict[str, set[str]](set)
    for event_id, digest, stated in connection.execute(query).all():
        known_links[event_id].add(digest)
        known_brands[event_id].add(stated)
    new = {}
    for each in given:
        its_links, its_brands = known_links[each.event.id], known_brands[each.event.id]
        if each.digest in its_links or None in its_links:
            continue
        if each.link.stated and each.link.stated in its_brands:
            continue
        its_links.add(each.digest)
        its_brands.add(each.link.stated)
        new[each.index_in_batch] = each
    return new


def _counted(connection: Connection, event_ids: set[str]) -> set[tuple[str, str]]:
    """The brands that have an event with one of these ids, each with that id."""
    query = (
        select(links.c.brand, events.c.id)
        .join(links, links.c.digest == events.c.link)
        .where(among(connection, events.c.id, event_ids))
    )
    return {(brand, event_id) for brand, event_id in connection.execute(query)}


def _of_deleted_articles(
    connection: Connection, given: list[_Valid], brand_of: dict[str, str | None]
) -> set[int]:
    """An event that several brands fit is dropped if they have all deleted its article."""
    article_keys = {}
    for index, _, link, digest in given:
        brand = brand_of.get(digest, link.stated)
        if link.article_id:
            fitting = brands_naming(connection, link.article_id) if brand is None else {brand}
            article_keys[index] = {key_of(each, link.article_id) for each in fitting}
    deleted = deleted_among(connection, set[str]().union(*article_keys.values()))
    naming = naming_deleted_ids(connection, {each.link for each in given})
    gone = {index for index, keys in article_keys.items() if keys and keys <= deleted}
    return gone | {index for index, _, link, _ in given if link in naming}


def _without_text(event: Event) -> Event:
    if not event.generation.article_text:
        return event
    copy = Event()
    copy.CopyFrom(event)
    copy.generation.article_text = ""
    return copy
