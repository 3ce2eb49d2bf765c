"""The arms that lessons are estimated from, and the slot of each comparison with people."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("comparisons", sa.Column("slot", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "test_arms",
        sa.Column("test_key", sa.Text, primary_key=True),
        sa.Column("numbers", sa.LargeBinary, nullable=False),
        sa.Column("labels", sa.Text, nullable=False),
    )
    # Every test is analysed again, which fills these and corrects its day and its words.
    op.execute(
        "INSERT INTO stale_tests SELECT test_key, 0, 0 FROM tests "
        "WHERE test_key NOT IN (SELECT test_key FROM stale_tests)"
    )
