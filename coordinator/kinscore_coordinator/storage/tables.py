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
    Column("method", Integer, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("hub", "tenure")),
    UniqueConstraint("operator", "request_id", name="one_study_a_request"),
)

members = Table(
    "members",
    metadata,
    Column("study", Text, ForeignKey("studies.id"), primary_key=True),
    Column("site", Text, primary_key=True),
    *(
        Column(name, Text, nullable=False)
        for name in ("state", "reason", "frame_digest", "snapshot", "waits_for")
    ),
    *(Column(name, Integer, nullable=False) for name in ("position", "rounds")),
    *(Column(name, Boolean, nullable=False) for name in ("shows_class_mix", "shows_columns", "delivered")),
    *(Column(name, LargeBinary) for name in ("summary", "card")),
    Column("since", Double),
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

letters = Table(
    "letters",
    metadata,
    Column("study", Text, ForeignKey("studies.id"), primary_key=True),
    *(Column(name, Text, primary_key=True) for name in ("kind", "site", "tenure")),
    Column("content", LargeBinary, nullable=False),
)

folders = Table(
    "folders",
    metadata,
    Column("site", Text, primary_key=True),
    Column("is_in_use", Boolean, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in ("read", "written")),
    Column("nonce", LargeBinary, nullable=False),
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
