"""What the coordinator knows of a study. No record holds a share, a product or a frame unencrypted."""

import time
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from kinscore.data.schema import Schema
from kinscore.rows import Layout
from kinscore.settings import Settings
from kinscore.study.steps import FRAME_ROUNDS
from kinscore_wire.codec import settings_from_wire
from kinscore_wire.v1 import study_pb2

StudyState = Literal["running", "done", "partial", "failed", "cancelled", "deleted"]
MemberState = Literal["invited", "pending", "accepted", "refused", "absent", "failed", "withdrawn"]
PairState = Literal["pending", "done", "missing"]
KeptKind = Literal[
    "moments", "frame", "group key", "masked basis", "masked rows", "profile",  # letters between sites
    "site's share", "product",  # locked under the coordinator's study key
]  # fmt: skip
DAY = 86_400.0
METHOD = 1
"""Counts the changes to the statistics after which a stored study opens, but cannot go on."""


@lru_cache(maxsize=32)
def _parsed(schema_toml: str) -> tuple[Schema, Layout]:
    schema = Schema.from_toml(schema_toml, "the study's schema")
    return schema, schema.layout()


@dataclass
class Study:
    id: str
    operator: str
    request_id: str
    request_digest: str
    submitted: str
    terms: bytes
    """Without the sites, which are the members."""
    schema_toml: str
    patience: float
    """0 leaves it to the coordinator's setting."""
    repeats: str | None = None
    state: StudyState = "running"
    reason: str = ""
    frame_rounds: int = 0
    frame_digest: str = ""
    invited_at: float | None = None
    """When the wait for approvals began, in seconds since the epoch."""
    delete_at: float | None = None
    method: int = METHOD
    hub: str = ""
    tenure: str = ""
    """Names the hub's basis and group key."""

    def read_terms(self) -> study_pb2.Terms:
        return study_pb2.Terms.FromString(self.terms)

    @property
    def has_usable_frame(self) -> bool:
        return self.method == METHOD and self.frame_rounds >= FRAME_ROUNDS

    @property
    def keep_days(self) -> float:
        return self.read_terms().keep_days

    def start_retention(self) -> None:
        """The period runs from the study's first end, or resuming it would keep it for ever."""
        if self.delete_at is None and self.keep_days:
            self.delete_at = time.time() + self.keep_days * DAY

    @cached_property
    def settings(self) -> Settings:
        return settings_from_wire(self.read_terms().settings)

    @property
    def layout(self) -> Layout:
        return _parsed(self.schema_toml)[1]

    @property
    def schema(self) -> Schema:
        return _parsed(self.schema_toml)[0]


@dataclass
class Participant:
    study: str
    site: str
    position: int
    state: MemberState = "invited"
    reason: str = ""
    rounds: int = 0
    """How many rounds of the frame hold this site's moments."""
    frame_digest: str = ""
    """The latest frame that the site is known to hold."""
    summary: bytes | None = None
    snapshot: str = ""
    shows_class_mix: bool = False
    delivered: bool = True
    card: bytes | None = None
    """Its open letter with the key that its letters are sealed to."""
    shows_columns: bool = False
    waits_for: str = ""
    since: float | None = None
    """What the study needs next from the site, and since when, in seconds since the epoch."""

    @property
    def is_out(self) -> bool:
        return self.state not in ("invited", "pending", "accepted")


@dataclass
class Pair:
    study: str
    a: str
    b: str
    state: PairState = "pending"
    reason: str = ""
    result: str | None = None
    sealed_columns: bytes | None = None


@dataclass
class Kept:
    """A letter that waits for its reader, or what the coordinator holds of a site's product."""

    study: str
    kind: KeptKind
    site: str
    tenure: str
    content: bytes = b""


@dataclass
class Folder:
    """A site whose letters have been carried, with the stamps of the last ones in and out."""

    site: str
    is_in_use: bool = False
    read: int = 0
    written: int = 0
    nonce: bytes = b""


@dataclass
class Withdrawal:
    """A site that has left, and has not rejoined."""

    site: str
