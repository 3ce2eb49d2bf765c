"""The tables. A change to them needs a revision in migrations/versions."""

from enum import IntEnum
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
    false,
    text,
)

metadata = MetaData()
# On SQLite, only an INTEGER column can be the rowid.
_Number = BigInteger().with_variant(Integer, "sqlite")
_HAS_DRAFT = text("draft IS NOT NULL")


class Kind(IntEnum):
    """The kind of an event, as stored in `events.kind`."""

    GENERATION = 1
    PICK = 2
    OUTCOME = 3  # Or a test's registration.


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
    Column("article_id", Text),  # Set for events that lack one by article_keys.py.
    _value("subject"),  # The generation's id, or the test's.
    Column("payload", LargeBinary),  # The Event, less the article's text. NULL once erased.
    Column("draft", Text),  # A hash of a generation's brand and draft id, if it has one.
    Index("ix_events_draft", "draft", sqlite_where=_HAS_DRAFT, postgresql_where=_HAS_DRAFT),
    Index("ix_events_id", "id", unique=True),
    Index("ix_events_article_id", "article_id", "kind"),
    Index("ix_events_subject", "subject", "number"),
)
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
    Index("ix_set_aside_digest", "digest", unique=True),
)
deleted_articles = Table("deleted_articles", metadata, _key("article_id"))
# Each brand in lower case, as the summaries have it, and as it was first spelt.
brands = Table("brands", metadata, _key("brand"), _value("spelling"))

# The summaries, which are derived from the events.

# This has one row, which holds the number of the last event that was summarised.
progress = Table("progress", metadata, _key("summarised", BigInteger))
suggestions = Table(
    "suggestions", metadata, _key("id"), _value("number", BigInteger), sqlite_with_rowid=False
)
articles = Table(
    "articles",
    metadata,
    _key("article_id"),
    _value("day", Date),
    _value("brand"),
    _value("model_version"),
    _value("outcome"),
    _value("shown", Integer),
    _value("position", Integer),
    _value("change", Integer),
    _value("headline"),
    Column("picked_at", BigInteger, index=True),
    Column("rival", Text, nullable=False, server_default=""),
    _key("slot"),
)
pick_tallies = Table(
    "pick_tallies",
    metadata,
    _key("day", Date),
    _key("brand"),
    _key("model_version"),
    _value("tally", JSON),
    _key("slot"),
)
tests = Table(
    "tests",
    metadata,
    _key("test_id"),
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
    Column("differs_in_image", Boolean, nullable=False, server_default=false()),
)
# The words of a test's headlines and ids, each with a space on both sides.
test_words = Table("test_words", metadata, _key("test_id"), _value("words"))
# The tests whose summaries lack the effect of some events, and the range of those events' numbers.
stale_tests = Table(
    "stale_tests",
    metadata,
    _key("test_id"),
    _value("since", BigInteger, index=True),
    _value("until", BigInteger),
)
test_checkpoints = Table(
    "test_checkpoints",
    metadata,
    _key("test_id"),
    _value("through", BigInteger),  # The number of the log's last event when it was made.
    _value("kept", JSON),  # The numbers of the events that it keeps.
    _value("cut", Double),
    _value("horizon", Double),
    _value("fingerprint"),
    _value("evidence", LargeBinary),
)
# Reports are kept out of `tests`, so that sums over that table read few pages.
test_reports = Table("test_reports", metadata, _key("test_id"), _value("report", LargeBinary))
comparisons = Table(
    "comparisons",
    metadata,
    _key("test_id"),
    _key("model_version"),
    _value("log_ratio", Double),
    _value("variance", Double),
)
# The article and suggestion ids that a test names, by which a late generation finds it.
test_mentions = Table(
    "test_mentions", metadata, _key("test_id"), _key("id"), Index("ix_test_mentions_id", "id")
)
