"""All agents speak one protocol, so the coordinator keeps no list of older ones."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.drop_table("older_agents")
