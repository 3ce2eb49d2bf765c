"""A summary for each slot of an article, and the draft that a generation was for."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("events", sa.Column("draft", sa.Text))
    has_draft = sa.text("draft IS NOT NULL")
    op.create_index(
        "ix_events_draft", "events", ["draft"], sqlite_where=has_draft, postgresql_where=has_draft
    )
    _add_slot_to_key("articles")
    op.create_index("ix_articles_picked_at", "articles", ["picked_at"])
    _add_slot_to_key("pick_tallies")


def _add_slot_to_key(name: str) -> None:
    """SQLite cannot change a primary key, so the table is copied. Its rows get no slot."""
    old = sa.Table(name, sa.MetaData(), autoload_with=op.get_bind())
    columns: list[sa.Column[Any]] = [
        sa.Column(each.name, each.type, nullable=each.nullable, server_default=_default(each))
        for each in old.columns
    ]
    key = sa.PrimaryKeyConstraint(*old.primary_key.columns.keys(), "slot", name=f"pk_{name}")
    op.create_table(f"new_{name}", *columns, sa.Column("slot", sa.Text, nullable=False), key)
    op.execute(f"INSERT INTO new_{name} SELECT *, '' FROM {name}")
    op.drop_table(name)
    op.rename_table(f"new_{name}", name)


def _default(column: sa.Column[Any]) -> str | None:
    return "" if column.name == "rival" else None
