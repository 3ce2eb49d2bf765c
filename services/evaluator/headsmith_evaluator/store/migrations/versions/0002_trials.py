"""The trial of a candidate model that an article was part of."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("articles", sa.Column("rival", sa.Text, nullable=False, server_default=""))
