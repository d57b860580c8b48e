"""A study's deadlines, the sites' spending marks and withdrawals, and which coordinator has the database."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("studies", sa.Column("invited_at", sa.Double))
    op.add_column("studies", sa.Column("delete_at", sa.Double))
    op.create_table(
        "marks",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("counter", sa.BigInteger, nullable=False),
        sa.Column("signed", sa.LargeBinary, nullable=False),
    )
    op.create_table("withdrawals", sa.Column("site", sa.Text, primary_key=True))
    op.create_table("owner", sa.Column("token", sa.Text, primary_key=True))
    # A withdrawal marks the site in all its studies, so one that is unmarked in any has come back since.
    op.execute(
        "INSERT INTO withdrawals SELECT DISTINCT site FROM members "
        "WHERE site NOT IN (SELECT site FROM members WHERE state <> 'withdrawn')"
    )
