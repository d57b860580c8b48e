"""The store's tables as they stand after the last migration. A test holds the two equal."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

metadata = MetaData()

studies = Table(
    "studies",
    metadata,
    Column("id", Text, primary_key=True),
    *(
        Column(name, Text, nullable=False)
        for name in (
            "operator",
            "request_id",
            "request_digest",
            "submitted",
            "schema_toml",
            "state",
            "reason",
        )
    ),
    Column("terms", LargeBinary, nullable=False),
    Column("patience", Double, nullable=False),
    Column("repeats", Text),
    Column("frame_rounds", Integer, nullable=False),
    Column("frame_digest", Text, nullable=False),
    Column("invited_at", Double),
    Column("delete_at", Double),
    UniqueConstraint("operator", "request_id", name="one_study_a_request"),
)

members = Table(
    "members",
    metadata,
    Column("study", Text, ForeignKey("studies.id"), primary_key=True),
    Column("site", Text, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("state", "reason", "frame_digest", "snapshot")),
    *(Column(name, Integer, nullable=False) for name in ("position", "rounds")),
    *(Column(name, Boolean, nullable=False) for name in ("shows_class_mix", "delivered")),
    Column("summary", LargeBinary),
)

pairs = Table(
    "pairs",
    metadata,
    Column("study", Text, ForeignKey("studies.id"), primary_key=True),
    *(Column(name, Text, primary_key=True) for name in ("a", "b")),
    *(Column(name, Text, nullable=False) for name in ("state", "reason")),
    Column("result", Text),
    Column("sealed_columns", LargeBinary),
)

marks = Table(
    "marks",
    metadata,
    Column("key", Text, primary_key=True),
    Column("counter", BigInteger, nullable=False),
    Column("signed", LargeBinary, nullable=False),
)

withdrawals = Table("withdrawals", metadata, Column("site", Text, primary_key=True))

owner = Table("owner", metadata, Column("token", Text, primary_key=True))
