"""A few runs of the fault benchmark, and faults that do not go away."""

from functools import partial

import pytest

from benchmarks.faults import Fault, survive
from kinscore_coordinator.studies import scheduler
from kinscore_site.spending.ledger import Amounts
from tests import tampering
from tests.federation import COORDINATOR, until


@pytest.mark.parametrize(
    "fault",
    [
        Fault("kill coordinator", COORDINATOR, 40),
        Fault("kill coordinator", COORDINATOR, 130),
        Fault("kill agent", "a", 21),
        Fault("cut", "c", 14),
        Fault("agent disk", "b", 8),
        Fault("coordinator disk", COORDINATOR, 90),
        Fault("older folder", "b", 10, later=12, sample="stand-in"),
        Fault("second agent", "a", 20),
        Fault("changed letter", COORDINATOR, 3),
        Fault("lost folder", "c", 1, sample="stand-in"),
        Fault("restored after withdrawal", "b", 2, sample="stand-in"),
        Fault("invited again", "c", 2, sample="stand-in"),
        Fault("interrupted join", "a", 2, later=3, sample="stand-in"),
    ],
    ids=lambda fault: f"{fault.kind} at {fault.step}",
)
def test_a_study_finishes_after_a_fault_with_nothing_lost_or_spent_twice(tmp_path, fault):
    assert survive(tmp_path, fault)


def test_a_site_whose_disk_stays_full_sends_nothing_unlogged_and_fails_with_the_cause(federation):
    fed = federation(["a", "b"]).start(tamper={"b": partial(tampering.at_step, 5, tampering.fill_disk)})
    study = fed.run()
    assert "b: The site cannot use its disk" in study.reason
    assert not [entry for entry in fed.audit(COORDINATOR, "sent") if "b" in entry["relayed_from"]]
    assert fed.site("b").ledger.spent() == Amounts()
    tampering.free_disk(fed.processes["b"])
    assert fed.wait(fed.client.resume(study.id).id).state == "done"


def _give_up_soon():
    scheduler._PAUSES_AFTER_TROUBLE = (0.5, 0.5)


def test_a_coordinator_whose_disk_stays_full_fails_the_study_with_the_cause(federation):
    fault = partial(tampering.together, _give_up_soon, partial(tampering.at_step, 40, tampering.fill_disk))
    fed = federation(["a", "b"]).start(tamper={COORDINATOR: fault})
    study = fed.run()
    assert (study.state, "The coordinator cannot use its" in study.reason) == ("failed", True)
    tampering.free_disk(fed.processes[COORDINATOR])
    assert fed.wait(fed.client.resume(study.id).id).state == "done"


def test_a_site_that_hangs_meets_the_deadline_and_costs_only_its_own_pairs(federation, tmp_path):
    flag = tmp_path / "held"
    fed = federation(coordinator={"deadline_seconds": 3})
    fed.start(tamper={"c": partial(tampering.at_step_named, "contribute", partial(tampering.hold, flag))})
    study = fed.submit()
    until(lambda: fed.client.status(study).pairs_done == 1)
    assert flag.exists()
    flag.unlink()
    assert fed.wait(study).state == "done"


def test_an_agent_whose_file_changed_after_its_release_goes_on_from_the_ledger(federation):
    fed = federation(["a", "b"]).start(
        tamper={"a": partial(tampering.at_step_named, "contribute", tampering.die)}
    )
    study = fed.submit()
    until(lambda: not fed.processes["a"].is_alive())
    fed.files["a"].unlink()
    fed.start("a")
    assert fed.wait(study).state == "done"
    assert fed.site("a").ledger.spent() == Amounts(rho=0.5)
