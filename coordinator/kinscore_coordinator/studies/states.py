"""Every change of state in a study. Nothing else assigns one, and nothing here does I/O.

A study, each of its participants and each of its pairs has a state. Each table gives, for a state, the
events that may happen in it and where they lead. The rules that they hold:

- Only `resume` reopens anything, and it never reopens a pair that is done.
- Only a site's withdrawal takes a result away, and only the end of its retention period a whole study.
- A study that has ended cannot fail afterwards.
- A site that withdrew comes back only if the operator names it (`rejoin`).

The three are coupled in two ways. A participant that drops out gives up its pending pairs (`StudyRun.drop`),
and a study with no pending pair ends as its pairs decide (`ending`).
"""

from collections.abc import Mapping
from typing import Literal, TypeVar

from kinscore_coordinator.storage.records import MemberState, Pair, PairState, Participant, Study, StudyState

Event = Literal[
    "score all", "score some", "score none", "cancel", "delete",  # of a study
    "await approval", "accept", "refuse", "time out", "rejoin",  # of a participant
    "score", "give up",  # of a pair
    "fail", "resume", "withdraw",  # of more than one of them
]  # fmt: skip

STUDY: Mapping[StudyState, Mapping[Event, StudyState]] = {
    "running": {
        "score all": "done",
        "score some": "partial",
        "score none": "failed",
        "fail": "failed",
        "cancel": "cancelled",
        "resume": "running",
        "withdraw": "running",
        "delete": "deleted",
    },
    "done": {"resume": "running", "withdraw": "partial", "delete": "deleted"},
    "partial": {"resume": "running", "withdraw": "partial", "delete": "deleted"},
    "failed": {"resume": "running", "withdraw": "failed", "delete": "deleted"},
    "cancelled": {"resume": "running", "withdraw": "cancelled", "delete": "deleted"},
    "deleted": {},
}

_REOPEN_OR_WITHDRAW: Mapping[Event, MemberState] = {"resume": "invited", "withdraw": "withdrawn"}
_DROP_OUT: Mapping[Event, MemberState] = {"refuse": "refused", "time out": "absent", "fail": "failed"}
PARTICIPANT: Mapping[MemberState, Mapping[Event, MemberState]] = {
    "invited": {"await approval": "pending", "accept": "accepted", **_DROP_OUT, **_REOPEN_OR_WITHDRAW},
    "pending": {"await approval": "pending", "accept": "accepted", **_DROP_OUT, **_REOPEN_OR_WITHDRAW},
    "accepted": {"await approval": "pending", "accept": "accepted", **_DROP_OUT, **_REOPEN_OR_WITHDRAW},
    "refused": _REOPEN_OR_WITHDRAW,
    "absent": _REOPEN_OR_WITHDRAW,
    "failed": _REOPEN_OR_WITHDRAW,
    "withdrawn": {"rejoin": "invited"},
}

PAIR: Mapping[PairState, Mapping[Event, PairState]] = {
    "pending": {"score": "done", "give up": "missing", "withdraw": "missing"},
    "done": {"withdraw": "missing"},
    "missing": {"resume": "pending", "withdraw": "missing"},
}

_Record = TypeVar("_Record", Study, Participant, Pair)


class TransitionError(RuntimeError):
    """A fault in the coordinator's own code: the tables do not allow the event."""


def advance(record: _Record, event: Event, reason: str = "") -> _Record:
    """Change the record in place. An event that leaves its state as it was leaves the reason too."""
    if isinstance(record, Study):
        moves = STUDY[record.state]
    elif isinstance(record, Participant):
        moves = PARTICIPANT[record.state]
    else:
        moves = PAIR[record.state]
    if event not in moves:
        raise TransitionError(f'A {record.state} {type(record).__name__.lower()} cannot "{event}".')
    if moves[event] != record.state:
        record.state, record.reason = moves[event], reason
    if isinstance(record, Study) and record.state != "running":
        record.start_retention()
    return record


def ending(done: int, missing: int) -> Event:
    """How a study ends once none of its pairs is pending."""
    return "score all" if not missing else "score some" if done else "score none"
