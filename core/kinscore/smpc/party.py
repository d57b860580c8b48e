"""The shape of a party: a generator that yields what to send and what it waits for.

Whoever drives a party does the I/O. The driver seals every message between the two sites, delivers each
sender's messages in order, and checks what arrives against `Receive.shapes`. It may block a sender that is
`MAX_IN_FLIGHT` messages ahead of a receiver, so no protocol may need more than that to make progress.
"""

import enum
from collections.abc import Generator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from kinscore.arrays import Arrays, Shapes

MAX_IN_FLIGHT = 4


class Role(enum.Enum):
    A = "a"
    B = "b"
    COORDINATOR = "coordinator"


@dataclass(frozen=True)
class Send:
    """The party is resumed with an empty mapping, and may then change the arrays."""

    to: Role
    kind: str
    """What the audit log calls this message."""
    arrays: Arrays


@dataclass(frozen=True)
class Receive:
    """The party is resumed with the message's arrays, which may be read-only."""

    sender: Role
    kind: str
    shapes: Shapes


@dataclass(frozen=True)
class RunInline:
    """While `enabled`, the party computes for only a few milliseconds between two messages, so its driver
    need not hand each step to a thread.

    The party is resumed with an empty mapping.
    """

    enabled: bool


Request: TypeAlias = Send | Receive | RunInline
Outcome = TypeVar("Outcome")
Party: TypeAlias = Generator[Request, Arrays, Outcome]
