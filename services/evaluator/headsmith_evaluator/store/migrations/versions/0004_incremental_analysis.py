"""Checkpoints and a queue for analysing tests, their words for searching, and brands' spellings."""

import sqlalchemy as sa
from alembic import op

from headsmith.v1.events_pb2 import Event

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name, second in (("article_id", "kind"), ("subject", "number")):
        op.drop_index(f"ix_events_{name}", "events")
        op.create_index(f"ix_events_{name}", "events", [name, second])
    differs = sa.Column("differs_in_image", sa.Boolean, nullable=False, server_default=sa.false())
    op.add_column("tests", differs)
    _create("brands", "brand", spelling=sa.Text)
    _create("test_words", "test_id", words=sa.Text)
    _create("stale_tests", "test_id", since=sa.BigInteger, until=sa.BigInteger)
    op.create_index("ix_stale_tests_since", "stale_tests", ["since"])
    _create(
        "test_checkpoints",
        "test_id",
        through=sa.BigInteger,
        kept=sa.JSON,
        cut=sa.Double,
        horizon=sa.Double,
        fingerprint=sa.Text,
        evidence=sa.LargeBinary,
    )
    # Every test is analysed again, since earlier revisions could hold wrong verdicts.
    op.execute("INSERT INTO stale_tests SELECT test_id, 0, 0 FROM tests")
    _add_spellings()


def _create(name: str, key: str, **kinds: type[sa.types.TypeEngine]) -> None:  # type: ignore[type-arg]
    columns = [sa.Column(column, kind, nullable=False) for column, kind in kinds.items()]
    op.create_table(name, sa.Column(key, sa.Text, primary_key=True), *columns)


def _add_spellings() -> None:
    """Take each brand's spelling from the events of one of its articles and one of its tests."""
    payloads = sa.text(
        "SELECT payload FROM events WHERE payload IS NOT NULL AND ("
        "article_id IN (SELECT min(article_id) FROM articles GROUP BY brand) OR "
        "subject IN (SELECT min(test_id) FROM tests GROUP BY brand)) ORDER BY number DESC"
    )
    spellings = (Event.FromString(each).brand for each in op.get_bind().scalars(payloads))
    first = {each.casefold(): each for each in spellings if each}
    table = sa.table("brands", sa.column("brand"), sa.column("spelling"))
    op.bulk_insert(table, [{"brand": key, "spelling": each} for key, each in first.items()])
