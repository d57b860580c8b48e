"""The site decides, and the operator is told why."""

import math
import time
from functools import partial

import pytest

from kinscore_site.spending.ledger import Amounts
from kinscore_site.study import failures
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
        ({"min_rows": 151}, REAL, "did not pass its checks"),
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
    # Both refuse an infinite rho or a seed, and the first to do so ends the study.
    refuser = next(member for member in status.members if member.state == "refused")
    assert (status.state, reason in refuser.reason) == ("failed", True)
    assert reason in pair.audit(refuser.name, "refused")[-1]["reason"]
    assert [pair.site(name).ledger.spent() for name in "ab"] == [Amounts()] * 2


def test_another_schema_is_refused(pair):
    assert "under the schema" in pair.wait(pair.client.submit(pair.schema.without(["age"])).id).reason


@pytest.mark.parametrize("cell", ["Smith-1947", "99999"], ids=["unreadable", "out of bounds"])
def test_bad_data_is_refused_before_any_spending_and_no_cell_is_repeated(federation, cell):
    fed = federation(["a", "b"])
    header, *rows = fed.files["a"].read_text().splitlines()
    fed.files["a"].write_text("\n".join([header, *(cell + row[row.index(",") :] for row in rows)]))
    status = fed.start().run()
    assert status.members[0].reason == failures.UNFIT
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
    assert fed.site("a").ledger.spent() == fed.site("b").ledger.spent() == Amounts(1.0, 100, 2)
    write_site(fed.files["a"], seed=7)
    assert "0 left of 1" in fed.run(rows=100, **REAL).reason
    fed.site("a").grant(Amounts(rho=0.5), "the privacy officer", "a new quarter")
    assert fed.run(rows=100, **REAL).state == "done"
    assert fed.site("a").ledger.spent() == Amounts(1.5, 200, 3)
    assert fed.audit("a", "budget granted")[0]["reason"] == "a new quarter"


def _tell_otherwise(field, value, request):
    setattr(request.invite.terms.settings, field, value)


@pytest.mark.parametrize("setting", [("mode", "blind"), ("sample", "real")])
def test_two_sites_that_were_told_different_terms_exchange_nothing(federation, setting):
    fed = federation(["a", "b"])
    fed.start(
        tamper={
            COORDINATOR: partial(tampering.alter_request, "invite", partial(_tell_otherwise, *setting), 1)
        }
    )
    reason = fed.run().reason
    # A hub that was told "blind" may answer its own brief first, and the coordinator then misses its basis.
    assert "other terms" in reason or 'lacks its letter "masked basis"' in reason
    assert [entry for name in "ab" for entry in fed.audit(name, "sent") if entry["to"] != name] == []


def _ask_for_a_further_round(request):
    request.release.SetInParent()


def test_no_round_follows_the_last(federation):
    fed = federation(["a", "b"])
    fed.start(tamper={COORDINATOR: partial(tampering.alter_request, "contribute", _ask_for_a_further_round)})
    assert "no such round" in fed.run().reason


def test_a_site_that_agreed_long_ago_is_asked_again_before_its_partner_pays(federation):
    fed = federation(["a", "b"])
    fed.set_policy("b", approval="manual")
    study, b = fed.start().submit(), fed.site("b")
    until(lambda: [m.state for m in fed.client.status(study).members] == ["accepted", "pending"])
    fed.set_policy("a", max_rho_total=0)
    time.sleep(2)
    b.decide(b.entry(study), "approved")
    assert "The budget of rho" in fed.wait(study).reason
    assert b.ledger.spent() == Amounts()


def test_a_site_with_manual_approval_tells_nothing_of_its_data_before_a_person_approves(federation):
    fed = federation(["a", "b"], policy={"approval": "manual"})
    fed.files["a"].write_text("age,pulse,ward,sick\n" + "Smith-1947,70,north,no\n" * 60)
    study = fed.start().submit()
    until(lambda: "invited" not in [member.state for member in fed.client.status(study).members])
    assert [(member.state, member.reason) for member in fed.client.status(study).members] == [
        ("pending", "")
    ] * 2
