"""Summaries of picks: a row for each article and slot, and daily tallies of those rows."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import date
from hashlib import sha256

from sqlalchemy import Connection, delete, select

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.brands.link import Kind
from headsmith_evaluator.picks.outcomes import PickSummary, summarise_picks
from headsmith_evaluator.picks.report import pick_report
from headsmith_evaluator.store.database import among, insert
from headsmith_evaluator.store.filters import matching
from headsmith_evaluator.store.keys import id_in
from headsmith_evaluator.store.schema import articles, events, pick_tallies
from headsmith_shared.text.article import MAIN_SLOT

_SUMMARY_COLUMNS = [articles.c[name] for name in PickSummary._fields]
_TALLY_COLUMNS = [
    pick_tallies.c[name] for name in ("day", "brand", "model_version", "tally", "slot")
]


def filed_event(payload: bytes, brand: str) -> Event:
    """A stored event, with the brand that it is filed under, whether or not it came with that."""
    event = Event.FromString(payload)
    event.brand = brand
    return event


def events_by_article(
    connection: Connection, article_keys: Collection[str]
) -> defaultdict[str, list[Event]]:
    """The generations and picks of each of these articles."""
    by_article = defaultdict[str, list[Event]](list)
    stored = select(events.c.article_key, events.c.brand, events.c.payload).where(
        among(connection, events.c.article_key, article_keys),
        events.c.kind < Kind.OUTCOME,  # Unlike !=, this uses the index to skip the outcomes.
        events.c.payload.is_not(None),
    )
    for article_key, brand, payload in connection.execute(stored).all():
        by_article[article_key].append(filed_event(payload, brand))
    return by_article


def summarise_articles(connection: Connection, article_keys: Collection[str]) -> None:
    by_article = events_by_article(connection, article_keys)
    changes = defaultdict[tuple[date, str, str, str], Counter[str]](Counter)
    these = among(connection, articles.c.article_key, article_keys)
    for row in connection.execute(delete(articles).where(these).returning(*_SUMMARY_COLUMNS)).all():
        old = PickSummary(*row)
        old.add_to(changes[old.group], -1)
    rows = []
    for article_key, its_events in by_article.items():
        for new in summarise_picks(its_events):
            new.add_to(changes[new.group], +1)
            rows.append((article_key, new.day.isoformat(), *new[1:3], str(new.outcome), *new[4:]))
    insert(connection, articles, rows)
    _add_to_tallies(connection, changes)


def read_pick_report(
    connection: Connection, wanted: pb.Filter, days: int | None = None
) -> pb.GetPickReportResponse:
    query = select(*_TALLY_COLUMNS).where(*matching(pick_tallies, wanted))
    return pick_report(list(map(tuple, connection.execute(query).all())), days)


def brands_with_picks(connection: Connection) -> list[str]:
    return list(connection.scalars(select(pick_tallies.c.brand).distinct()))


def latest_picks(
    connection: Connection, wanted: pb.Filter, count: int | None
) -> list[tuple[str, PickSummary]]:
    """Each with its article's id."""
    query = select(articles.c.article_key, *_SUMMARY_COLUMNS).where(
        articles.c.picked_at.is_not(None), *matching(articles, wanted)
    )
    rows = connection.execute(query.order_by(articles.c.picked_at.desc()).limit(count))
    return [(id_in(key), PickSummary(*row)) for key, *row in rows]


def latest_headlines(connection: Connection, brand: str, slot: str, count: int) -> list[str]:
    """What a brand last published in a slot. Having no slot is the same as having the main one."""
    query = select(articles.c.headline).where(
        articles.c.picked_at.is_not(None),
        articles.c.headline != "",
        *matching(articles, pb.Filter(brand=brand, slot=slot.strip() or MAIN_SLOT)),
    )
    return list(connection.scalars(query.order_by(articles.c.picked_at.desc()).limit(count)))


def _add_to_tallies(
    connection: Connection, changes: dict[tuple[date, str, str, str], Counter[str]]
) -> None:
    """Apply the changes, by deleting the affected days' tallies and inserting new ones."""
    days = pick_tallies.c.day.in_({day for day, *_ in changes})
    taken = connection.execute(delete(pick_tallies).where(days).returning(*_TALLY_COLUMNS))
    for day, brand, version, tally, slot in taken.all():
        changes[day, brand, version, slot].update(tally)
    rows = []
    for (day, *labels), tally in changes.items():
        if +tally:
            group = (day.isoformat(), *labels)
            digest = sha256(json.dumps(group).encode()).hexdigest()[:32]
            rows.append((digest, *group, json.dumps(+tally)))
    insert(connection, pick_tallies, rows)
