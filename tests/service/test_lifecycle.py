"""How studies end and are deleted, and what stops a site, in one federation that the tests share."""

import os
import sqlite3
from contextlib import contextmanager

import pytest

from kinscore.errors import InputError
from kinscore_site.spending import standing
from tests.commands import command
from tests.federation import COORDINATOR, Federation, until

SECOND = 1 / 86_400


@pytest.fixture(scope="module")
def fed(tmp_path_factory):
    with Federation(tmp_path_factory.mktemp("lifecycle"), ["a", "b"]) as federation:
        yield federation.start()


@contextmanager
def policy(fed, name, **values):
    config = fed.folders[name] / "site.toml"
    before = config.read_text()
    fed.set_policy(name, **values)
    try:
        yield fed.site(name)
    finally:
        config.write_text(before)


def pending(fed, **options):
    study = fed.submit(**options)
    until(lambda: fed.client.status(study).members[0].state == "pending")
    return study


def database(fed):
    return fed.folders[COORDINATOR] / "coordinator.sqlite"


def test_a_study_is_deleted_after_its_period_and_its_request_id_costs_nothing_again(fed):
    kept, terms = fed.run().id, {"keep_days": SECOND, "purpose": "A\ntrial", "request_id": "brief"}
    study = fed.submit(**terms)
    status = until(lambda: (status := fed.client.status(study)).state == "deleted" and status)
    assert (status.purpose, status.members, status.pairs) == ("A trial", (), 0)
    for which, is_held in ((study, False), (kept, True)):
        summary = fed.site("a").ledger.releases(which)["summary"]
        # Its start names the arrays, and is the same in every summary.
        assert any(summary[-i - 40 : -i] in database(fed).read_bytes() for i in (40, 120)) == is_held
    for call in (fed.client.result, fed.client.resume, fed.client.repeat):
        with pytest.raises(InputError, match="were deleted"):
            call(study)
    assert fed.submit(**terms) == study
    assert fed.site("a").result(study).pairs


@pytest.mark.parametrize(
    "terms", [{"keep_days": 0}, {"keep_days": -1}, {"keep_days": float("nan")}, {"purpose": "\x1b[2J"}]
)
def test_a_period_or_a_purpose_that_makes_no_sense_is_refused(fed, terms):
    with pytest.raises(InputError, match=r"days|plain text"):
        fed.submit(**terms)


def test_a_cancelled_study_cannot_be_approved_until_it_is_resumed(fed):
    with policy(fed, "a", approval="manual") as site:
        study = pending(fed)
        fed.client.cancel(study)
        until(lambda: site.entry(study).state == "closed")
        with pytest.raises(InputError, match="cancelled"):
            site.decide(site.entry(study), "approved")
        fed.client.resume(study)
        until(lambda: site.entry(study).state == "pending")
        fed.client.cancel(study)


def test_a_restart_does_not_put_off_the_deadline_for_approval(fed):
    with policy(fed, "a", approval="manual") as site:
        study = pending(fed)
        fed.kill(COORDINATOR)
        with sqlite3.connect(database(fed)) as stored:
            stored.execute("UPDATE members SET since = since - 15 * 86400")
        assert "approved the study in time" in fed.start(COORDINATOR).wait(study, timeout=60).reason
        until(lambda: site.entry(study).state == "closed")


def test_a_site_does_not_pay_when_its_partners_budget_went_while_a_person_decided(fed):
    before = fed.site("b").ledger.spent()
    with policy(fed, "a", approval="manual") as site:
        study = pending(fed)
        fed.set_policy("a", max_rho_total=0)
        site.decide(site.entry(study), "approved")
        assert "The budget of rho" in fed.wait(study).reason
    assert fed.site("b").ledger.spent() == before


def test_a_looser_policy_than_the_officer_approved_stops_the_agent(fed):
    here = ("--dir", fed.folders["b"])
    assert command("site", "approve", "--policy", "--officer", "The privacy office", "--yes", *here)[0] == 0
    with policy(fed, "b", show_columns=True):
        waiting = fed.submit()
        until(lambda: fed.client.status(waiting).members[1].state == "pending")
        fed.client.cancel(waiting)
        fed.kill("b")
        code, said = command("site", "run", *here)
    assert (code, "show_columns is true, and was false" in said) == (2, True)
    until(lambda: "b" not in fed.online())
    options = ("--schema", fed.schema_path, "--patience", 0, "--wait", "--dir", fed.operator)
    assert "b: It stayed offline for 0 s" in command("study", "submit", *options)[1]
    fed.start("b")


def test_an_id_that_is_not_text_is_bad_input(fed):
    odd = os.fsdecode(b"\xff")
    with pytest.raises(InputError, match="not UTF-8"):
        fed.client.status(odd)
    assert command("site", "result", odd, "--dir", fed.folders["a"])[0] == 2


def test_a_site_that_withdrew_is_shown_so_and_is_invited_only_once_it_has_rejoined(fed):
    study = fed.run().id
    standing.withdraw(fed.site("b"))
    fed.kill("b")
    assert "b withdrew from the federation" in fed.client.result(study).warnings[0]
    assert [site.withdrawn for site in fed.client.sites()] == [False, True]
    with pytest.raises(InputError, match="at least two sites"):
        fed.submit()
    with pytest.raises(InputError, match="b has withdrawn"):
        fed.client.resume(study, add=["b"])
    assert command("site", "rejoin", "--dir", fed.folders["b"])[0] == 0
    assert not fed.client.sites()[1].withdrawn
    fed.start("b")
    assert fed.wait(fed.client.resume(study, add=["b"]).id).state == "done"
