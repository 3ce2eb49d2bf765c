"""The browsers' sessions that were ended before their time."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "sign_outs",
        sa.Column("session_id", sa.Text, primary_key=True),
        sa.Column("expires", sa.BigInteger, nullable=False),
    )
