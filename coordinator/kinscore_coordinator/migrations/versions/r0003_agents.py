"""The sites whose agent was of version 1 when it last connected."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table("older_agents", sa.Column("site", sa.Text, primary_key=True))
    # Until they connect again, the sites that a coordinator of version 1 knew are taken to be as old.
    op.execute("INSERT INTO older_agents SELECT DISTINCT site FROM members")
