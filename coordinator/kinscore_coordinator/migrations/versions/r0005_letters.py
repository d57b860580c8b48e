"""Letters that wait for their readers, each study's hub, and the sites that take part by folder."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("studies", sa.Column("method", sa.Integer, nullable=False, server_default="0"))
    for name in ("hub", "tenure"):
        op.add_column("studies", sa.Column(name, sa.Text, nullable=False, server_default=""))
    op.add_column("members", sa.Column("card", sa.LargeBinary))
    op.add_column(
        "members", sa.Column("shows_columns", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("members", sa.Column("waits_for", sa.Text, nullable=False, server_default=""))
    op.add_column("members", sa.Column("since", sa.Double))
    op.create_table(
        "letters",
        sa.Column("study", sa.Text, sa.ForeignKey("studies.id"), primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("site", sa.Text, primary_key=True),
        sa.Column("tenure", sa.Text, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "folders",
        sa.Column("site", sa.Text, primary_key=True),
        sa.Column("is_in_use", sa.Boolean, nullable=False),
        sa.Column("read", sa.BigInteger, nullable=False),
        sa.Column("written", sa.BigInteger, nullable=False),
        sa.Column("nonce", sa.LargeBinary, nullable=False),
    )
