"""The site decides, and the operator is told why."""

import math
from functools import partial

import pytest

from kinscore_site.spending.ledger import Amounts
from kinscore_site.study import tasks
from tests import tampering
from tests.federation import COORDINATOR, Federation, until, write_site

REAL = {"sample": "real"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with Federation(tmp_path_factory.mktemp("policy"), ["a", "b"]) as fed:
        yield fed.start()


@pytest.mark.parametrize(
    ("policy", "study", "reason"),
    [
        (
            {"max_rho_per_study": math.inf, "max_rho_total": math.inf},
            {"rho": math.inf},
            "only in a simulation",
        ),
        ({}, {"seed": 0}, "seeded sample"),
        ({}, {"rho": 0.6}, "rho of 0.5 a study"),
        ({}, {"dataset": "other"}, "no data set named other"),
        ({"modes": ["blind"]}, {}, "does not accept the mode masked"),
        ({"max_rho_total": 0.4}, {}, "rho has 0.4 left"),
        ({"max_rows_exposed": 149}, REAL, "rows to expose"),
        ({"max_results": 0}, REAL, "results to open"),
        ({"samples": ["stand-in"]}, REAL, "does not accept real rows"),
        ({"samples": ["real"]}, {}, "does not accept stand-in rows"),
        ({"min_rows": 151}, {}, "did not pass its checks"),
        ({}, REAL | {"rows": 2}, "no sample of fewer than 50"),
    ],
)
def test_a_refusal_reaches_the_operator_with_its_reason_and_costs_nobody_anything(
    pair, policy, study, reason
):
    config = pair.folders["a"] / "site.toml"
    before = config.read_text()
    pair.set_policy("a", **policy)
    try:
        status = pair.run(**study)
    finally:
        config.write_text(before)
    assert (status.state, status.members[0].state) == ("failed", "refused")
    assert reason in status.members[0].reason
    assert reason in pair.audit("a", "refused")[-1]["reason"]
    assert [pair.site(name).ledger.spent() for name in "ab"] == [Amounts()] * 2


def test_another_schema_is_refused(pair):
    assert "under the schema" in pair.wait(pair.client.submit(pair.schema.without(["age"])).id).reason


@pytest.mark.parametrize("cell", ["Smith-1947", "99999"], ids=["unreadable", "out of bounds"])
def test_bad_data_is_refused_before_any_spending_and_no_cell_is_repeated(federation, cell):
    fed = federation(["a", "b"])
    header, *rows = fed.files["a"].read_text().splitlines()
    fed.files["a"].write_text("\n".join([header, *(cell + row[row.index(",") :] for row in rows)]))
    status = fed.start().run()
    assert status.members[0].reason == tasks._UNFIT
    assert fed.site("a").ledger.spent() == Amounts()
    everything = [status, *(source(name) for source in (fed.log, fed.audit) for name in fed.folders)]
    assert cell not in repr(everything)


def test_nothing_leaves_until_a_person_approves(federation):
    fed = federation(["a", "b"], policy={"approval": "manual"}).start()
    approved, declined = fed.submit(), fed.submit()
    a, b = fed.site("a"), fed.site("b")
    until(lambda: len(a.ledger.entries()) == len(b.ledger.entries()) == 2)
    b.decide(b.entry(approved), "approved")
    a.decide(a.entry(declined), "declined")
    assert "declined" in fed.wait(declined).reason
    until(lambda: [member.state for member in fed.client.status(approved).members] == ["pending", "accepted"])
    assert fed.audit("a", "sent") == fed.audit("b", "sent") == []
    a.decide(a.entry(approved), "approved")
    assert fed.wait(approved).state == "done"


def test_studies_at_once_cannot_pass_the_total_and_an_edit_does_not_reset_it(federation):
    fed = federation(["a", "b"])
    fed.set_policy("a", max_rho_total=1.0)
    fed.start()
    studies = [fed.submit(rows=100, **REAL) for _ in range(4)]
    assert sorted(fed.wait(study).state for study in studies) == ["done", "done", "failed", "failed"]
    assert fed.site("a").ledger.spent() == Amounts(1.0, 100, 2)
    write_site(fed.files["a"], seed=7)
    assert "0 left of 1" in fed.run(rows=100, **REAL).reason
    fed.site("a").grant(Amounts(rho=0.5), "the privacy officer", "a new quarter")
    assert fed.run(rows=100, **REAL).state == "done"
    assert fed.site("a").ledger.spent() == Amounts(1.5, 200, 3)
    assert fed.audit("a", "budget granted")[0]["reason"] == "a new quarter"


def _say_masked_to_b_alone(task):
    if task.HasField("invite") and not _say_masked_to_b_alone.__dict__.setdefault("told", False):
        _say_masked_to_b_alone.told = True
    elif task.HasField("invite"):
        task.invite.settings.mode = "masked/2"


def test_the_coordinator_cannot_give_two_sites_different_modes(federation):
    fed = federation(["a", "b"]).start(
        tamper={COORDINATOR: partial(tampering.alter_task, _say_masked_to_b_alone)}
    )
    assert "other terms" in fed.run(mode="blind").reason
    assert fed.audit("a", "sent") == fed.audit("b", "sent") == []


def _ask_for_a_round_out_of_turn(task):
    if task.HasField("moments"):
        task.moments.round = 2


def _ask_for_more_rows(task):
    if task.HasField("pair"):
        task.pair.peer_rows = 2**31


@pytest.mark.parametrize(
    ("change", "reason"), [(_ask_for_a_round_out_of_turn, "out of turn"), (_ask_for_more_rows, "sizes pass")]
)
def test_the_agent_checks_a_tasks_parameters(federation, change, reason):
    fed = federation(["a", "b"]).start(tamper={COORDINATOR: partial(tampering.alter_task, change)})
    assert reason in fed.run().reason


def test_a_site_with_manual_approval_tells_nothing_of_its_data_before_a_person_approves(federation):
    fed = federation(["a", "b"], policy={"approval": "manual"})
    fed.files["a"].write_text("age,pulse,ward,sick\n" + "Smith-1947,70,north,no\n" * 60)
    study = fed.start().submit()
    until(lambda: "invited" not in [member.state for member in fed.client.status(study).members])
    assert [(member.state, member.reason) for member in fed.client.status(study).members] == [
        ("pending", "")
    ] * 2
