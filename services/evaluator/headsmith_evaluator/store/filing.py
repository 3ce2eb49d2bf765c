"""Filing each event under its brand, and moving it when a later event changes that.

An event is left unfiled, and so counts nowhere, while several brands fit it or while an earlier
event of its brand has its id.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, select, update

from headsmith_evaluator.brands.link import Kind
from headsmith_evaluator.store import dead_letters, links
from headsmith_evaluator.store.ab_summaries import forget_tests
from headsmith_evaluator.store.database import Database, among, last_number
from headsmith_evaluator.store.deletions import deleted_among, note_deletion
from headsmith_evaluator.store.keys import id_in, key_of
from headsmith_evaluator.store.links import Branded
from headsmith_evaluator.store.retention import erase_articles
from headsmith_evaluator.store.schema import UNFILED, events
from headsmith_evaluator.store.schema import links as links_table
from headsmith_evaluator.store.summaries import Touched, refresh, summarised

_MIGRATED_LINKS = 5000  # In one transaction.


class Place(NamedTuple):
    """The columns by which the summaries find an event."""

    brand: str | None = None
    article_key: str | None = None
    subject: str = UNFILED
    draft: str | None = None


def place_in(brand: str, article_id: str, subject: str, draft: str | None) -> Place:
    return Place(
        brand,
        key_of(brand, article_id) if article_id else None,
        key_of(brand, subject),
        key_of(brand, draft) if draft else None,
    )


def file_migrated_events(database: Database) -> None:
    """A migration files each event under the brand that it states. This moves the others."""
    while True:
        with database.reading() as connection:
            if not links.has_unresolved(connection):
                return
        with database.writing() as connection:
            refile(connection, links.resolve_migrated(connection, _MIGRATED_LINKS))


def refile(connection: Connection, changed: Collection[Branded]) -> None:
    """Move the events of links whose brand has changed, and any that share an id with them."""
    if not changed:
        return
    moves: list[tuple[Row[Any], Place]] = []
    counted, ambiguous, clear = set[tuple[str, str]](), [], []
    for row in _with_their_links(connection, _event_ids_at(connection, changed)):
        place = Place()
        if row.right_brand is None:
            ambiguous.append(row.number)
        else:
            if row.brand is None:
                clear.append(row.number)
            if (row.right_brand, row.id) not in counted:
                counted.add((row.right_brand, row.id))
                place = place_in(row.right_brand, row.article_id, row.named, row.draft)
        if place.brand != row.brand:
            moves.append((row, place))
    dead_letters.add_ambiguous(connection, ambiguous)
    dead_letters.withdraw_ambiguous(connection, clear)
    if moves:
        values = [{"moved": row.number, **place._asdict()} for row, place in moves]
        connection.execute(update(events).where(events.c.number == bindparam("moved")), values)
        _update_summaries(connection, moves)


def _event_ids_at(connection: Connection, changed: Collection[Branded]) -> set[str]:
    """The ids of the events that are where these links had them, and of the unfiled ones."""
    subjects, articles = {UNFILED}, set()
    for link, brand in changed:
        if brand is None:
            continue
        if link.subject:
            subjects.add(key_of(brand, link.subject))
        else:
            articles.add(key_of(brand, link.article_id))
    ids = set[str]()
    for column, keys in ((events.c.subject, subjects), (events.c.article_key, articles)):
        ids.update(connection.scalars(select(events.c.id).where(among(connection, column, keys))))
    return ids


def _with_their_links(connection: Connection, event_ids: Collection[str]) -> Collection[Row[Any]]:
    event, link = events.c, links_table.c
    query = (
        select(event.number, event.id, event.kind, event.brand, event.article_key, event.subject)
        .add_columns(link.brand.label("right_brand"), link.subject.label("named"))
        .add_columns(link.article_id, link.draft)
        .join(links_table, link.digest == event.link)
        .where(among(connection, event.id, event_ids))
        .order_by(event.number)
    )
    return connection.execute(query).all()


def _update_summaries(connection: Connection, moves: list[tuple[Row[Any], Place]]) -> None:
    """Both the place that an event left and the one that it came to are summarised again."""
    done, touched = summarised(connection), Touched()
    left = deleted_among(connection, {row.article_key for row, _ in moves} - {None})
    for row, place in moves:
        if row.kind == Kind.OUTCOME or row.number <= done:
            touched.add(row.kind, row.article_key, row.subject)
            touched.add(row.kind, place.article_key, place.subject)
        if row.kind == Kind.GENERATION and row.article_key in left and place.brand:
            note_deletion(connection, place.brand, id_in(row.article_key))
    forget_tests(connection, touched.tests)  # Their checkpoints know nothing of moves.
    last = last_number(connection, events)
    refresh(connection, touched, last, last)
    arrived = {place.article_key for _, place in moves if place.article_key}
    if deleted := deleted_among(connection, arrived):
        erase_articles(connection, deleted)
