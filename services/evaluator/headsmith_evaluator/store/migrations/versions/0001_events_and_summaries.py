"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "article_texts",
        sa.Column("number", _NUMBER, autoincrement=False, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("text", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_index("ix_article_texts_time", "article_texts", ["time"])
    op.create_table(
        "articles",
        sa.Column("article_id", sa.Text, autoincrement=False, nullable=False),
        sa.Column("day", sa.Date, nullable=False),
        sa.Column("brand", sa.Text, nullable=False),
        sa.Column("model_version", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("shown", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("change", sa.Integer, nullable=False),
        sa.Column("headline", sa.Text, nullable=False),
        sa.Column("picked_at", sa.BigInteger, nullable=True),
        sa.PrimaryKeyConstraint("article_id"),
    )
    op.create_index("ix_articles_picked_at", "articles", ["picked_at"])
    op.create_table(
        "comparisons",
        sa.Column("test_id", sa.Text, autoincrement=False, nullable=False),
        sa.Column("model_version", sa.Text, autoincrement=False, nullable=False),
        sa.Column("log_ratio", sa.Double, nullable=False),
        sa.Column("variance", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("test_id", "model_version"),
    )
    op.create_table(
        "deleted_articles",
        sa.Column("article_id", sa.Text, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("article_id"),
    )
    op.create_table(
        "events",
        sa.Column("number", _NUMBER, autoincrement=False, nullable=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("kind", sa.SmallInteger, nullable=False),
        sa.Column("article_id", sa.Text, nullable=True),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("payload", sa.LargeBinary, nullable=True),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_index("ix_events_article_id", "events", ["article_id"])
    op.create_index("ix_events_id", "events", ["id"], unique=True)
    op.create_index("ix_events_subject", "events", ["subject"])
    op.create_table(
        "pick_tallies",
        sa.Column("day", sa.Date, autoincrement=False, nullable=False),
        sa.Column("brand", sa.Text, autoincrement=False, nullable=False),
        sa.Column("model_version", sa.Text, autoincrement=False, nullable=False),
        sa.Column("tally", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("day", "brand", "model_version"),
    )
    op.create_table(
        "progress",
        sa.Column("summarised", sa.BigInteger, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("summarised"),
    )
    op.create_table(
        "set_aside",
        sa.Column("number", _NUMBER, autoincrement=False, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("article_id", sa.Text, nullable=False),
        sa.Column("expires_from", sa.BigInteger, nullable=True),
        sa.Column("payload", sa.LargeBinary, nullable=True),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_index("ix_set_aside_article_id", "set_aside", ["article_id"])
    op.create_index("ix_set_aside_digest", "set_aside", ["digest"], unique=True)
    op.create_table(
        "suggestions",
        sa.Column("id", sa.Text, autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "test_mentions",
        sa.Column("test_id", sa.Text, autoincrement=False, nullable=False),
        sa.Column("id", sa.Text, autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("test_id", "id"),
    )
    op.create_index("ix_test_mentions_id", "test_mentions", ["id"])
    op.create_table(
        "test_reports",
        sa.Column("test_id", sa.Text, autoincrement=False, nullable=False),
        sa.Column("report", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("test_id"),
    )
    op.create_table(
        "tests",
        sa.Column("test_id", sa.Text, autoincrement=False, nullable=False),
        sa.Column("day", sa.Date, nullable=False),
        sa.Column("updated_at", sa.BigInteger, nullable=False),
        sa.Column("brand", sa.Text, nullable=False),
        sa.Column("verdict", sa.SmallInteger, nullable=False),
        sa.Column("impressions", sa.Double, nullable=False),
        sa.Column("clicks", sa.Double, nullable=False),
        sa.Column("spread_excess", sa.Double, nullable=False),
        sa.Column("spread_weight", sa.Double, nullable=False),
        sa.Column("summarised", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("test_id"),
    )
    op.create_index("ix_tests_updated_at", "tests", ["updated_at"])
    op.execute("INSERT INTO progress VALUES (0)")
