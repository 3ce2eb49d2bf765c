"""The tables. A change to them needs a revision in migrations/versions.

A key is an id together with its brand: see keys.py.
"""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    TextClause,
    text,
)

metadata = MetaData()
# On SQLite, only an INTEGER column can be the rowid.
_Number = BigInteger().with_variant(Integer, "sqlite")

UNFILED = ""  # The subject of an event that counts nowhere. No key is empty.
STATES_NO_BRAND = text("stated = ''")  # Spelt out, since a bound value would miss its index.
IS_UNRESOLVED = text("NOT is_resolved")


def _partial_index(table: str, column: str, where: TextClause | None = None) -> Index:
    """An index of some rows only, by default those that have a value in the column."""
    where = text(f"{column} IS NOT NULL") if where is None else where
    return Index(f"ix_{table}_{column}", column, sqlite_where=where, postgresql_where=where)


def _key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _value(name: str, kind: Any = Text, *, index: bool = False) -> Column[Any]:
    return Column(name, kind, nullable=False, index=index)


# The events as they arrived. Times are microseconds since 1970.

events = Table(
    "events",
    metadata,
    _key("number", _Number),  # In order of storing, with no gaps.
    _value("id"),
    _value("kind", SmallInteger),
    _value("time", BigInteger),
    Column("link", Text),  # NULL if it was erased before revision 0005, which lost its brand.
    Column("payload", LargeBinary),  # The Event, less the article's text. NULL once erased.
    # Where it is filed: see filing.py.
    Column("brand", Text),
    Column("article_key", Text),  # Set for events that lack one by article_keys.py.
    _value("subject"),  # The generation's key, or the test's.
    Column("draft", Text),  # The key of a generation's draft, if it has one.
    _partial_index("events", "draft"),
    Index("ix_events_id", "id"),
    Index("ix_events_article_key", "article_key", "kind"),
    Index("ix_events_subject", "subject", "number"),
)
# The fields of each `Link`, with the brand that it has been given.
links = Table(
    "links",
    metadata,
    _key("digest"),
    _value("kind", SmallInteger),
    _value("stated"),
    _value("article_id", index=True),
    _value("subject", index=True),
    Column("draft", Text),
    Column("suggestion_id", Text),
    _value("offered"),  # A JSON list.
    _value("may_adopt", Boolean),
    Column("brand", Text),  # NULL if several fit.
    _value("is_resolved", Boolean),  # False only from a migration until the evaluator starts.
    _partial_index("links", "draft"),
    _partial_index("links", "suggestion_id"),
    _partial_index("links", "stated", STATES_NO_BRAND),
    _partial_index("links", "is_resolved", IS_UNRESOLVED),
)
# The link of the generation that offered each suggestion.
suggestions = Table("suggestions", metadata, _key("id"), _key("link"), sqlite_with_rowid=False)
article_texts = Table(
    "article_texts",
    metadata,
    _key("number", _Number),  # The number of the generation's event.
    _value("time", BigInteger, index=True),
    _value("text", LargeBinary),
)
dead_letters = Table(
    "set_aside",
    metadata,
    _key("number", _Number),
    _value("digest"),
    _value("time", BigInteger),
    _value("source"),
    _value("cause"),
    _value("article_id", index=True),
    Column("expires_from", BigInteger),  # NULL if it is known to hold no article text.
    # NULL once replayed or erased. The row stays, so that a redelivery is recognised.
    Column("payload", LargeBinary),
    Column("sender_brands", Text),  # A JSON list, if its sender's token was limited to some.
    Column("event", BigInteger),  # Its number in the log, if it is there and several brands fit.
    Index("ix_set_aside_digest", "digest", unique=True),
    _partial_index("set_aside", "event"),
)
# The brand is NULL if the deletion holds for every brand.
deleted_articles = Table("deleted_articles", metadata, _key("article_key"), Column("brand", Text))
# The generations, suggestions and tests that were erased before revision 0005, as "test:ID". Their
# brands are lost, so events of any brand that name them are dropped.
deleted_ids = Table("deleted_ids", metadata, _key("id"))
# It is empty, except while health.py checks that the database has room.
write_probes = Table("write_probes", metadata, _key("number", _Number), _value("data", LargeBinary))
# The sessions that browsers have signed out of, each with the time when it would have expired.
sign_outs = Table("sign_outs", metadata, _key("session_id"), _value("expires", BigInteger))
# Each brand in lower case, as the summaries have it, and as it was first spelt.
brands = Table("brands", metadata, _key("brand"), _value("spelling"))

# The summaries, which are derived from the events.

# This has one row, which holds the number of the last event that was summarised.
progress = Table("progress", metadata, _key("summarised", BigInteger))
articles = Table(
    "articles",
    metadata,
    _key("article_key"),
    _value("day", Date),
    _value("brand"),
    _value("model_version"),
    _value("outcome"),
    _value("shown", Integer),
    _value("position", Integer),
    _value("change", Integer),
    _value("headline"),
    Column("picked_at", BigInteger, index=True),
    _value("rival"),
    _key("slot"),
)
pick_tallies = Table(
    "pick_tallies",
    metadata,
    _key("digest"),  # Of the next four, which together may be too long for a PostgreSQL key.
    _value("day", Date, index=True),
    _value("brand"),
    _value("model_version"),
    _value("slot"),
    _value("tally", JSON),
)
tests = Table(
    "tests",
    metadata,
    _key("test_key"),
    _value("day", Date),
    _value("updated_at", BigInteger, index=True),
    _value("brand"),
    _value("verdict", SmallInteger),
    _value("impressions", Double),
    _value("clicks", Double),
    _value("spread_excess", Double),
    _value("spread_weight", Double),
    # The number of the log's last event when this row was written.
    _value("summarised", BigInteger),
    _value("differs_in_image", Boolean),
)
# The words of a test's headlines and ids, each with a space on both sides.
test_words = Table("test_words", metadata, _key("test_key"), _value("words"))
# The tests whose summaries lack the effect of some events, and the range of those events' numbers.
stale_tests = Table(
    "stale_tests",
    metadata,
    _key("test_key"),
    _value("since", BigInteger, index=True),
    _value("until", BigInteger),
)
test_checkpoints = Table(
    "test_checkpoints",
    metadata,
    _key("test_key"),
    _value("through", BigInteger),  # The number of the log's last event when it was made.
    _value("kept", JSON),  # The numbers of the events that it keeps.
    _value("cut", Double),
    _value("horizon", Double),
    _value("fingerprint"),
    _value("evidence", LargeBinary),
)
# Reports are kept out of `tests`, so that sums over that table read few pages.
test_reports = Table("test_reports", metadata, _key("test_key"), _value("report", LargeBinary))
comparisons = Table(
    "comparisons",
    metadata,
    _key("test_key"),
    _key("model_version"),
    _value("log_ratio", Double),
    _value("variance", Double),
    _value("metric", SmallInteger),
    _value("slot"),  # That of the model's arms.
)
# What lessons are estimated from: the fields of `StoredArms`.
test_arms = Table(
    "test_arms", metadata, _key("test_key"), _value("numbers", LargeBinary), _value("labels")
)
# The keys of the articles and suggestions that a test names, by which a late generation finds it.
test_mentions = Table(
    "test_mentions",
    metadata,
    _key("test_key"),
    _key("mention"),
    Index("ix_test_mentions_mention", "mention"),
)
