"""Sites take part when they can, and no one site's loss strands the others."""

import shutil
import sqlite3
import time
from contextlib import closing, suppress
from functools import partial

import pytest

from kinscore.errors import ProtocolError
from kinscore.study.steps import FRAME_ROUNDS
from kinscore_coordinator.studies import requests, runner, study_run
from kinscore_site.spending import standing
from kinscore_site.spending.ledger import Amounts
from kinscore_site.study import answering, contributing
from kinscore_wire.letters import letter as letters
from kinscore_wire.letters.keys import STUDY_KEYS
from kinscore_wire.pki.identity import Identity
from kinscore_wire.v1.letters_pb2 import Letter, Reply
from kinscore_wire.v1.site_pb2 import Failure
from tests import tampering
from tests.commands import command
from tests.federation import COORDINATOR, until, write_site

PAID = Amounts(rho=0.5)


def awaited(fed, study):
    return {m.name: m.waits_for for m in fed.client.status(study).members if m.waits_for}


def hubs(fed):
    return [entry["site"] for entry in fed.audit(COORDINATOR, "hub appointed")]


def test_a_study_finishes_though_no_two_sites_are_ever_online_together(federation):
    fed = federation().start(COORDINATOR)
    study = fed.submit()
    while names := until(lambda: awaited(fed, study) or fed.client.status(study).state != "running"):
        if names is True:
            break
        name = min(names)
        fed.start(name)
        until(lambda name=name: name not in awaited(fed, study))
        fed.kill(name)
        until(lambda: not fed.online())
    assert (fed.client.status(study).state, len(fed.client.result(study).pairs)) == ("done", 3)
    assert [fed.site(name).ledger.spent() for name in "abc"] == [PAID] * 3
    fed.start("c")
    until(lambda: fed.audit("c", "result received"))
    assert [pair.columns is not None for pair in fed.site("c").result().pairs] == [True, True]


def test_a_site_that_approves_late_needs_only_the_hub_and_is_not_given_up_meanwhile(federation):
    fed = federation(coordinator={"patience_seconds": 1})
    fed.set_policy("c", approval="manual")
    study, late = fed.start().submit(), fed.site("c")
    until(lambda: fed.client.status(study).pairs_done == 1)
    fed.kill("b")
    fed.kill("c")
    time.sleep(2.5)
    said = command("study", "status", study, "--dir", fed.operator)[1]
    assert "Waits for c since 20" in said and "a person's approval" in said and "Waits for b" not in said
    late.decide(late.entry(study), "approved")
    assert fed.start("c").wait(study).state == "done"
    assert hubs(fed) == ["a"]


def _hide_c_from_b():
    write = requests.write

    async def writing(run, deliveries, mailbox, due, reader):
        circle = run.circle
        if due.site == "b":
            run.circle = lambda: ["a", "b"]
        try:
            return await write(run, deliveries, mailbox, due, reader)
        finally:
            run.circle = circle

    requests.write, study_run._LEAST_SECONDS_OF_TRIES, runner._LONGEST_PAUSE = writing, 0, 0.1


def test_a_site_sends_no_sample_under_a_basis_that_is_shared_with_a_site_that_it_was_not_told_of(federation):
    fed = federation().start(tamper={COORDINATOR: _hide_c_from_b})
    assert "for other sites or keys" in fed.run().reason
    assert not {"masked rows", "site's share", "column moments"} & {e["kind"] for e in fed.audit("b", "sent")}


def _allow_one_product():
    contributing.MOST_PRODUCTS = 1


def test_a_sample_leaves_under_only_so_many_masks_even_in_free_repeats(federation):
    fed = federation(["a", "b"]).start(tamper={"b": _allow_one_product})
    first = fed.run()
    assert (first.state, "sends it no more" in fed.wait(fed.client.repeat(first.id).id).reason) == (
        "done",
        True,
    )


def _ask_again_at_once():
    runner._STALE_SECONDS = 0


def test_a_site_that_stops_a_study_is_not_scored_against_one_that_comes_later(federation):
    fed = federation(coordinator={"patience_seconds": 0.5})
    fed.set_policy("c", approval="manual")
    study, b, c = fed.start(tamper={COORDINATOR: _ask_again_at_once}).submit(), fed.site("b"), fed.site("c")
    until(lambda: fed.client.status(study).pairs_done == 1)
    b.decide(b.entry(study), "declined")
    c.decide(c.entry(study), "approved")
    assert "b: The site's administrator declined" in fed.wait(study).reason
    assert [(pair.a, pair.b) for pair in fed.client.result(study).pairs] == [("a", "b"), ("a", "c")]


@pytest.mark.parametrize("step", ["pool", "share"])
def test_a_hub_that_falls_silent_is_replaced_and_nobody_pays_twice(federation, step):
    fed = federation(coordinator={"patience_seconds": 1})
    fed.start(tamper={"a": partial(tampering.at_step_named, step, tampering.die)})
    study = fed.submit()
    until(lambda: fed.client.status(study).pairs_done == 1)
    assert fed.start("a").wait(study).state == "done"
    assert hubs(fed) == ["a", "b"]
    assert [fed.site(name).ledger.spent() for name in "abc"] == [PAID] * 3


def test_a_newcomer_is_scored_after_the_hub_has_withdrawn_and_no_pair_is_scored_again(federation):
    fed = federation(["a", "b", "c", "late"]).start()
    study = fed.run(sites=["a", "b", "c"]).id
    standing.withdraw(fed.site("a"))
    (before,) = fed.client.result(study).pairs
    status = fed.wait(fed.client.resume(study, add=["late"]).id)
    assert (status.pairs_done, hubs(fed)) == (3, ["a", "b"])
    assert fed.client.result(study).pairs[0].score == before.score
    assert [fed.site(name).ledger.spent() for name in ("b", "c", "late")] == [PAID] * 3


def test_a_frame_that_only_a_revoked_hub_could_vouch_for_is_pooled_again(federation):
    fed = federation(by_folder="abc").start()
    for name in "abc":
        fed.exchange(name)
    fed.carry()
    study = fed.submit()
    # The hub pools the last round and contributes, and the others have not yet read that frame.
    for names in ("abc", *("bc", "a") * FRAME_ROUNDS, "a"):
        fed.trip(*names)
    assert set(awaited(fed, study)) == {"b", "c"}
    fed.authority.revoke("a")
    fed.client.publish_roster(fed.authority.roster_path)
    while fed.client.status(study).state == "running":
        fed.trip("b", "c")
    assert (fed.client.status(study).pairs_done, hubs(fed)[-1]) == (1, "b")
    assert [fed.site(name).ledger.spent() for name in "bc"] == [PAID] * 2


@pytest.mark.parametrize("loser", ["a", "b", COORDINATOR])
def test_a_lost_study_key_is_replaced_at_no_cost(federation, loser):
    fed = federation(coordinator={"patience_seconds": 1})
    fed.start(tamper={"a": partial(tampering.at_step_named, "share", tampering.die)})
    study = fed.submit(sites=["a", "b"])
    until(lambda: not fed.processes["a"].is_alive())
    fed.kill(loser)
    shutil.rmtree(fed.folders[loser] / STUDY_KEYS)
    assert fed.start(*{loser, "a"}).wait(study).state == "done"
    until(lambda: fed.audit("a", "result received") and fed.audit("b", "result received"))
    assert [fed.site(name).ledger.spent() for name in "ab"] == [PAID] * 2
    assert all(fed.site(name).ledger.kept(study, "forecast", peer) for name, peer in ("ab", "ba"))


def _record_letters(path):
    write = letters.write

    def recording(*arguments, **address):
        letter = write(*arguments, **address)
        tampering.note(path, letter.SerializeToString())
        return letter

    letters.write = recording


def test_after_a_study_no_long_term_key_opens_its_letters_and_no_product_is_left(federation, tmp_path):
    fed = federation(["a", "b"])
    write_site(fed.files["b"], seed=4, rows=400)
    fed.start(tamper={name: partial(_record_letters, tmp_path / f"{name}.letters") for name in fed.folders})
    assert fed.run(sample="real").state == "done"
    assert not [key for folder in fed.folders.values() for key in (folder / STUDY_KEYS).iterdir()]
    keys, opened = [Identity.load(folder).key for folder in (*fed.folders.values(), fed.operator)], set()
    sealed = [
        Letter.FromString(x)
        for name in fed.folders
        for (x,) in tampering.loaded(tmp_path / f"{name}.letters")
    ]
    for letter, key in ((letter, key) for letter in sealed for key in keys):
        with suppress(ProtocolError):
            letters.unseal(letter, key)
            opened.add((letter.address.kind, letter.address.subject.split()[0]))
    assert opened == {("request", "invite"), ("reply", "deliver")}
    stored = (fed.folders[COORDINATOR] / "coordinator.sqlite").read_bytes()
    between_sites = [letter for letter in sealed if letter.address.kind not in ("request", "reply", "card")]
    assert len(between_sites) > 10 and not any(letter.content[-32:] in stored for letter in between_sites)
    with closing(sqlite3.connect(fed.folders[COORDINATOR] / "coordinator.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM letters").fetchall() == [(0,)]


def give_a_new_key(fed, name):
    if name in fed.processes:
        fed.kill(name)
    fed.authority.revoke(name)
    fed.add({name: fed.files[name]})
    fed.site(name).ledger.confirm()
    fed.client.publish_roster(fed.authority.roster_path)


def approve_roster(fed, name):
    site = fed.site(name)
    site.trust.adopt(fed.authority.roster_path.read_bytes())
    site.approve_roster(site.trust.signed_roster)


def scores(fed, study):
    return {(pair.a, pair.b): pair.score for pair in fed.client.result(study).pairs}


@pytest.mark.parametrize("rekeyed", ["c", "absent"])
def test_products_from_before_and_after_a_sites_new_key_are_never_scored_together(federation, rekeyed):
    fed = federation(["a", "b", "c", "absent", "late"])
    fed.set_policy("late", approval="manual")
    fed.start(COORDINATOR, *"abc", "late", tamper={COORDINATOR: _wait_briefly})
    study, late = fed.submit(), fed.site("late")
    until(lambda: fed.client.status(study).pairs_done == 3)
    give_a_new_key(fed, rekeyed)
    approve_roster(fed, "late")
    late.decide(late.entry(study), "approved")
    if rekeyed == "c":
        until(lambda: fed.audit(COORDINATOR, "site out"))
        fed.client.resume(study)
    until(lambda: awaited(fed, study).get("a") == "a person's approval")
    for name in "abc":
        approve_roster(fed, name)
    fed.set_policy("late", approval="automatic")
    until(lambda: {("a", "late"), ("b", "late")} <= scores(fed, study).keys())
    again = scores(fed, fed.wait(fed.client.repeat(study, sites=["a", "b", "late"]).id).id)
    assert {pair: scores(fed, study)[pair] for pair in again} == pytest.approx(again, abs=1e-4)


def test_sites_that_meet_a_new_key_late_in_a_long_study_wait_for_its_approval(federation):
    fed = federation().start(COORDINATOR, "a", "b", tamper={COORDINATOR: _wait_briefly})
    study = fed.submit()
    until(lambda: fed.client.status(study).pairs_done == 1)
    fed.kill(COORDINATOR)
    with sqlite3.connect(fed.folders[COORDINATOR] / "coordinator.sqlite") as stored:
        stored.execute("UPDATE studies SET invited_at = invited_at - 15 * 86400")
    fed.start(COORDINATOR)
    give_a_new_key(fed, "c")
    fed.start("c")
    until(lambda: "a person's approval" in awaited(fed, study).values() or fed.audit(COORDINATOR, "site out"))
    for name in "ab":
        approve_roster(fed, name)
    assert (fed.wait(study).state, fed.audit(COORDINATOR, "site out")) == ("done", [])
    assert [fed.site(name).ledger.spent() for name in "abc"] == [PAID] * 3


def test_a_site_that_was_out_and_is_admitted_anew_does_not_cost_the_others_their_pairs(federation):
    fed = federation(["a", "b", "gone", "late"])
    fed.set_policy("gone", max_rho_total=0)
    study = fed.start(COORDINATOR, "a", "b", "gone", tamper={COORDINATOR: _wait_briefly}).submit()
    until(lambda: fed.client.status(study).pairs_done == 1 and fed.audit(COORDINATOR, "site out"))
    fed.kill("gone")
    fed.authority.revoke("gone")
    fed.client.publish_roster(fed.authority.roster_path)
    for name in "ab":
        fed.kill(name)
    late = fed.start("late").site("late")
    until(lambda: "late" not in awaited(fed, study))
    assert "gone" not in late.terms(late.entry(study)).sites
    fed.add({"gone": fed.files["gone"]})
    fed.client.publish_roster(fed.authority.roster_path)
    for name in ("a", "b", "late"):
        approve_roster(fed, name)
    fed.start("a", "b").wait(study)
    assert set(scores(fed, study)) == {("a", "b"), ("a", "late"), ("b", "late")}


def _wait_briefly():
    study_run._GRACE_SECONDS = 0.5


def test_a_study_that_a_site_stops_while_its_agent_is_down_scores_it_no_more(federation):
    fed = federation(coordinator={"patience_seconds": 0.5})
    fed.set_policy("c", approval="manual")
    study, c = fed.start().submit(), fed.site("c")
    until(lambda: fed.client.status(study).pairs_done == 1)
    fed.kill("b")
    said = command("site", "approve", study, "--decline", "--yes", "--dir", fed.folders["b"])[1]
    assert "scores no further pair" in said
    c.decide(c.entry(study), "approved")
    assert "b: The site's administrator declined" in fed.wait(study).reason
    assert set(scores(fed, study)) == {("a", "b"), ("a", "c")}


def test_a_decline_that_could_not_be_told_is_told_when_the_agent_connects(federation):
    fed = federation(coordinator={"patience_seconds": 0.5})
    fed.set_policy("c", approval="manual")
    study = fed.start().submit()
    until(lambda: fed.client.status(study).pairs_done == 1)
    fed.kill(COORDINATOR)
    said = command("site", "approve", study, "--decline", "--yes", "--dir", fed.folders["b"])[1]
    assert "when the agent next connects" in said
    fed.start(COORDINATOR)
    assert [entry["site"] for entry in until(lambda: fed.audit(COORDINATOR, "site out"))] == ["b"]


def _blame_b():
    step = answering.Answering._step

    def blaming(self, study, subject, name, *rest):
        if name == "contribute":
            return Reply(failure=Failure(reason="A bad letter."), blamed="b"), []
        return step(self, study, subject, name, *rest)

    answering.Answering._step = blaming


def _give_up_soon():
    study_run._LEAST_SECONDS_OF_TRIES, runner._LONGEST_PAUSE = 0, 0.1


def test_a_site_cannot_blame_one_that_wrote_it_nothing(federation):
    fed = federation().start(tamper={"c": _blame_b, COORDINATOR: _give_up_soon})
    assert set(scores(fed, fed.run().id)) == {("a", "b")}
