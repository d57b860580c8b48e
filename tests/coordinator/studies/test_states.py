import re
import time
from pathlib import Path
from typing import get_args

import pytest

from kinscore_coordinator.storage.records import (
    DAY,
    MemberState,
    Pair,
    PairState,
    Participant,
    Study,
    StudyState,
)
from kinscore_coordinator.studies import states
from kinscore_coordinator.studies.states import PAIR, PARTICIPANT, STUDY, TransitionError, advance, ending
from kinscore_wire.v1.study_pb2 import Terms


def study(**terms):
    return Study("s", "op", "request", "digest", "2026-01-01", Terms(**terms).SerializeToString(), "", 1.0)


def ways_into(table, state):
    return {(old, event) for old in table for event, new in table[old].items() if new == state != old}


@pytest.mark.parametrize(
    ("table", "kind", "first"),
    [(STUDY, StudyState, "running"), (PARTICIPANT, MemberState, "invited"), (PAIR, PairState, "pending")],
)
def test_every_state_has_a_row_and_can_be_reached(table, kind, first):
    reached = {first}
    for _ in table:
        reached |= {new for old in reached for new in table[old].values()}
    assert reached == set(table) == set(get_args(kind))


def test_only_a_withdrawal_takes_a_result_away():
    assert set(PAIR["done"]) == {"withdraw"}


def test_a_study_that_has_ended_cannot_fail():
    assert {old for old, _ in ways_into(STUDY, "failed")} == {"running"}


def test_only_resuming_reopens_anything():
    assert {event for _, event in ways_into(STUDY, "running") | ways_into(PAIR, "pending")} == {"resume"}


def test_a_site_that_withdrew_is_not_invited_by_a_resume():
    member = advance(Participant("s", "a", 0), "withdraw", "It left.")
    with pytest.raises(TransitionError, match="withdrawn participant"):
        advance(member, "resume")
    assert (member.state, member.reason) == ("withdrawn", "It left.")


def test_a_reason_changes_with_the_state_and_only_then():
    pair = advance(Pair("s", "a", "b"), "give up", "It timed out.")
    assert advance(pair, "withdraw", "It left.").reason == "It timed out."
    assert advance(pair, "resume") == Pair("s", "a", "b")


@pytest.mark.parametrize(("done", "missing", "state"), [(3, 0, "done"), (1, 2, "partial"), (0, 3, "failed")])
def test_a_study_ends_as_its_pairs_did(done, missing, state):
    assert advance(study(), ending(done, missing)).state == state


def test_retention_runs_from_the_first_end_and_only_where_a_period_is_stated():
    limited = advance(study(keep_days=30), "withdraw")
    assert limited.delete_at is None
    deadline = advance(limited, "cancel").delete_at
    assert deadline == pytest.approx(time.time() + 30 * DAY, abs=600)
    assert advance(advance(limited, "resume"), "score all").delete_at == deadline
    assert advance(study(), "score all").delete_at is None


def test_no_other_module_assigns_a_state():
    assigns = re.compile(r"\.state(, [\w.]+)* = |replace\([^)]*state=")
    modules = Path(states.__file__).parents[1].rglob("*.py")
    assert [module.name for module in modules if assigns.search(module.read_text())] == ["states.py"]
