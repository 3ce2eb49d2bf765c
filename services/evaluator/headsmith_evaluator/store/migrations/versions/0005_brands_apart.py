"""Articles, tests and events are known by brand and id together.

The log is copied with its new keys, and each event is filed under the brand that it states. When
the evaluator starts, it finds the brands of the others, and makes all the summaries again.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op

from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.brands.link import Kind, link_of
from headsmith_evaluator.store.database import among, insert
from headsmith_evaluator.store.deletions import names_in
from headsmith_evaluator.store.keys import key_in_every_brand, key_of
from headsmith_evaluator.times import microseconds

revision = "0005"
down_revision = "0004"

_NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_BATCH_EVENTS = 5000
_SUMMARIES = (
    "articles",
    "pick_tallies",
    "tests",
    "test_words",
    "stale_tests",
    "test_checkpoints",
    "test_reports",
    "comparisons",
    "test_mentions",
)


def upgrade() -> None:
    deleted = _keep_deletions()
    _copy_events(deleted)
    for name in _SUMMARIES:
        op.drop_table(name)
    _create_summaries()
    op.execute("UPDATE progress SET summarised = 0")
    op.add_column("set_aside", sa.Column("sender_brands", sa.Text))
    op.add_column("set_aside", sa.Column("event", sa.BigInteger))
    _partial_index("set_aside", "event")
    _create("write_probes", ["number"], number=_NUMBER, data=sa.LargeBinary)


def _keep_deletions() -> set[str]:
    """An erased event's brand is lost, so its deletion holds for every brand, as it did before.

    Returns the erased generations, suggestions and tests.
    """
    connection = op.get_bind()
    article_ids = connection.scalars(sa.text("SELECT article_id FROM deleted_articles")).all()
    op.drop_table("deleted_articles")
    table = _create(
        "deleted_articles", ["article_key"], ["brand"], article_key=sa.Text, brand=sa.Text
    )
    insert(connection, table, [(key_in_every_brand(each), None) for each in article_ids])

    erased = sa.text(
        "SELECT 'generation:' || subject FROM events WHERE payload IS NULL AND kind = 1 UNION "
        "SELECT 'test:' || subject FROM events WHERE payload IS NULL AND kind = 3 UNION "
        "SELECT 'suggestion:' || suggestions.id FROM suggestions JOIN events "
        "ON events.number = suggestions.number WHERE payload IS NULL"
    )
    ids = set(connection.scalars(erased))
    insert(connection, _create("deleted_ids", ["id"], id=sa.Text), [(each,) for each in ids])
    return ids


def _copy_events(deleted: set[str]) -> None:
    connection = op.get_bind()
    op.drop_table("suggestions")
    events, links, suggestions = _create_log()
    # By the article that each event was filed under: the brands stated there, those of them that
    # have a generation there, and the links of the generations that state none.
    stated, with_generation, unnamed = (defaultdict[str, set[str]](set) for _ in range(3))
    for batch in _old_events():
        event_rows: list[tuple[Any, ...]] = []
        link_rows, suggestion_rows = {}, []
        for number, event_id, kind, article_id, payload in batch:
            event = Event.FromString(payload or b"")
            link = link_of(event)
            if payload is None or names_in(link) & deleted:
                event_rows.append((number, event_id, kind, 0, None, None, None, None, "", None))
                continue
            digest, brand = link.digest(), link.stated
            article_key = key_of(brand, link.article_id) if link.article_id else None
            draft_key = key_of(brand, link.draft) if link.draft else None
            place = (brand, article_key, key_of(brand, link.subject), draft_key)
            time = microseconds(event.time)
            event_rows.append((number, event_id, kind, time, digest, payload, *place))
            names = (link.article_id, link.subject, link.draft or None, link.suggestion_id or None)
            about = (json.dumps(link.offered), link.may_adopt, brand, bool(brand))
            link_rows[digest] = (digest, kind, brand, *names, *about)
            suggestion_rows += [(each, digest) for each in link.offered]
            if article_id and brand:
                stated[article_id].add(brand)
                if kind == Kind.GENERATION:
                    with_generation[article_id].add(brand)
            elif article_id and kind == Kind.GENERATION:
                unnamed[article_id].add(digest)
        insert(connection, events, event_rows)
        insert(connection, links, list(link_rows.values()))
        insert(connection, suggestions, suggestion_rows)

    # Ids were unique across brands, so such generations counted for their article's one brand.
    adopted = defaultdict[str, set[str]](set)
    for article_id, digests in unnamed.items():
        if len(stated[article_id]) == 1 and not with_generation[article_id]:
            adopted[min(stated[article_id])] |= digests
    for brand, digests in adopted.items():
        these = among(connection, links.c.digest, digests)
        connection.execute(links.update().where(these).values(stated=brand))
    _strip_brands()

    op.drop_table("events")
    op.rename_table("new_events", "events")
    op.execute(
        "DELETE FROM article_texts WHERE number IN (SELECT number FROM events WHERE link IS NULL)"
    )
    _index_log()


def _old_events() -> Iterator[Sequence[Any]]:
    query = sa.text(
        "SELECT number, id, kind, article_id, payload FROM events WHERE number > :after "
        f"ORDER BY number LIMIT {_BATCH_EVENTS}"
    )
    after = 0
    while batch := op.get_bind().execute(query, {"after": after}).all():
        yield batch
        after = batch[-1].number


def _strip_brands() -> None:
    """List each brand that a link states, under the name that has no spaces around it."""
    connection = op.get_bind()
    brands = sa.Table("brands", sa.MetaData(), autoload_with=connection)
    spellings = {key.strip(): name.strip() for key, name in connection.execute(brands.select())}
    for brand in connection.scalars(sa.text("SELECT DISTINCT stated FROM links")):
        spellings.setdefault(brand, brand)
    connection.execute(brands.delete())
    insert(connection, brands, [each for each in spellings.items() if each[0]])


def _create_log() -> tuple[sa.Table, sa.Table, sa.Table]:
    events = _create(
        "new_events",
        ["number"],
        ["link", "payload", "brand", "article_key", "draft"],
        number=_NUMBER,
        id=sa.Text,
        kind=sa.SmallInteger,
        time=sa.BigInteger,
        link=sa.Text,
        payload=sa.LargeBinary,
        brand=sa.Text,
        article_key=sa.Text,
        subject=sa.Text,
        draft=sa.Text,
    )
    links = _create(
        "links",
        ["digest"],
        ["draft", "suggestion_id", "brand"],
        digest=sa.Text,
        kind=sa.SmallInteger,
        stated=sa.Text,
        article_id=sa.Text,
        subject=sa.Text,
        draft=sa.Text,
        suggestion_id=sa.Text,
        offered=sa.Text,
        may_adopt=sa.Boolean,
        brand=sa.Text,
        is_resolved=sa.Boolean,
    )
    suggestions = op.create_table(
        "suggestions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("link", sa.Text, primary_key=True),
        sqlite_with_rowid=False,
    )
    return events, links, suggestions


def _index_log() -> None:
    _index("events", "id")
    _index("events", "article_key", "kind")
    _index("events", "subject", "number")
    _partial_index("events", "draft")
    _index("links", "article_id")
    _index("links", "subject")
    _partial_index("links", "draft")
    _partial_index("links", "suggestion_id")
    _partial_index("links", "stated", "stated = ''")
    _partial_index("links", "is_resolved", "NOT is_resolved")


def _create_summaries() -> None:
    _create(
        "articles",
        ["article_key", "slot"],
        ["picked_at"],
        article_key=sa.Text,
        day=sa.Date,
        brand=sa.Text,
        model_version=sa.Text,
        outcome=sa.Text,
        shown=sa.Integer,
        position=sa.Integer,
        change=sa.Integer,
        headline=sa.Text,
        picked_at=sa.BigInteger,
        rival=sa.Text,
        slot=sa.Text,
    )
    _index("articles", "picked_at")
    _create(
        "pick_tallies",
        ["digest"],
        digest=sa.Text,
        day=sa.Date,
        brand=sa.Text,
        model_version=sa.Text,
        slot=sa.Text,
        tally=sa.JSON,
    )
    _index("pick_tallies", "day")
    _create(
        "tests",
        ["test_key"],
        test_key=sa.Text,
        day=sa.Date,
        updated_at=sa.BigInteger,
        brand=sa.Text,
        verdict=sa.SmallInteger,
        impressions=sa.Double,
        clicks=sa.Double,
        spread_excess=sa.Double,
        spread_weight=sa.Double,
        summarised=sa.BigInteger,
        differs_in_image=sa.Boolean,
    )
    _index("tests", "updated_at")
    _create("test_words", ["test_key"], test_key=sa.Text, words=sa.Text)
    _create("stale_tests", ["test_key"], test_key=sa.Text, since=sa.BigInteger, until=sa.BigInteger)
    _index("stale_tests", "since")
    _create(
        "test_checkpoints",
        ["test_key"],
        test_key=sa.Text,
        through=sa.BigInteger,
        kept=sa.JSON,
        cut=sa.Double,
        horizon=sa.Double,
        fingerprint=sa.Text,
        evidence=sa.LargeBinary,
    )
    _create("test_reports", ["test_key"], test_key=sa.Text, report=sa.LargeBinary)
    _create(
        "comparisons",
        ["test_key", "model_version"],
        test_key=sa.Text,
        model_version=sa.Text,
        log_ratio=sa.Double,
        variance=sa.Double,
        metric=sa.SmallInteger,
    )
    _create("test_mentions", ["test_key", "mention"], test_key=sa.Text, mention=sa.Text)
    _index("test_mentions", "mention")


def _create(name: str, key: list[str], nullable: Sequence[str] = (), /, **kinds: Any) -> sa.Table:
    columns = [
        sa.Column(column, kind, nullable=column in nullable, autoincrement=False)
        for column, kind in kinds.items()
    ]
    return op.create_table(name, *columns, sa.PrimaryKeyConstraint(*key))


def _index(table: str, *columns: str) -> None:
    op.create_index(f"ix_{table}_{columns[0]}", table, list(columns))


def _partial_index(table: str, column: str, condition: str = "") -> None:
    where = sa.text(condition or f"{column} IS NOT NULL")
    name = f"ix_{table}_{column}"
    op.create_index(name, table, [column], sqlite_where=where, postgresql_where=where)
