"""A federation's life, with real processes."""

import math
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest

import kinscore
from kinscore.errors import InputError, KinscoreError
from kinscore_site.config import Offer, SiteConfig
from kinscore_site.spending import standing
from kinscore_site.spending.ledger import Amounts
from tests import tampering
from tests.federation import COORDINATOR, until, write_site

EXACT = {"sample": "real", "rho": math.inf, "seed": 3, "rows": 100}
SIMULATION = {"simulation": True, "max_rho_per_study": math.inf, "max_rho_total": math.inf}


def scores(result):
    return {(pair.a, pair.b): pair.score for pair in result.pairs}


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_study_without_noise_agrees_with_compare_and_outlives_a_restart(federation, request, database):
    url = request.getfixturevalue("postgres_url") if database == "postgresql" else None
    fed = federation(policy=SIMULATION, coordinator={"database": url}).start()
    study = fed.run(**EXACT)
    assert (study.state, study.pairs_done) == ("done", 3)
    assert fed.kill(COORDINATOR, signal.SIGTERM) == fed.kill("a", signal.SIGTERM) == 0
    result = fed.start(COORDINATOR).client.result(study.id)
    expected = kinscore.compare(fed.files, schema=fed.schema, seed=3, rows=100)
    assert scores(result) == pytest.approx(scores(expected), abs=1e-4)
    assert [pair.excess for pair in result.pairs] == pytest.approx(
        [p.excess for p in expected.pairs], abs=1e-4
    )


def test_a_blind_study_agrees_with_compare(federation):
    fed = federation(["a", "b"], policy=SIMULATION | {"modes": ["blind"]}).start()
    submitted = fed.client.submit(fed.schema, mode="blind", **EXACT)
    assert "round trips" in submitted.traffic
    assert fed.wait(submitted.id).state == "done"
    (pair,) = fed.client.result(submitted.id).pairs
    (expected,) = kinscore.compare(fed.files, schema=fed.schema, seed=3, rows=100).pairs
    assert (pair.score, pair.excess) == pytest.approx((expected.score, expected.excess), abs=0.002)
    assert pair.label_conflict == pytest.approx(expected.label_conflict, abs=0.004)
    assert "site's share" not in {entry["kind"] for entry in fed.audit("a", "sent")}


def test_each_site_gets_its_own_pairs_and_the_operator_what_policies_allow(federation):
    fed = federation()
    fed.set_policy("a", show_columns=True, show_class_mix=True)
    fed.set_policy("b", show_columns=True)
    write_site(fed.files["a"], seed=0, shift=15)
    result = fed.start().client.result(fed.run().id)
    assert [site.name for site in result.sites if site.class_mix] == ["a"]
    assert [(pair.a, pair.b) for pair in result.pairs if pair.columns is not None] == [("a", "b")]
    assert result.pairs[0].columns[0].column in ("age", "pulse")
    assert [pair.label_share for pair in result.pairs] == [None] * 3
    own = fed.site("c").result()
    assert scores(own) == {sites: score for sites, score in scores(result).items() if "c" in sites}
    assert own.pairs[0].columns[0].column in ("age", "pulse")


def test_one_request_id_makes_one_study(federation):
    fed = federation().start(COORDINATOR)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: fed.submit(request_id="q3"), range(4)))) == 1
    assert len(fed.client.studies()) == 1
    with pytest.raises(InputError, match="other terms"):
        fed.submit(request_id="q3", rho=0.1)


def test_a_focus_scores_one_site_against_the_rest(federation):
    fed = federation().start()
    assert set(scores(fed.client.result(fed.run(focus="b").id))) == {("a", "b"), ("b", "c")}


def test_a_site_that_stays_away_costs_only_its_own_pairs_and_can_catch_up(federation):
    fed = federation().start(COORDINATOR, "a", "b")
    study = fed.run(patience=2)
    assert (study.state, study.pairs_done, study.pairs_missing) == ("partial", 1, 2)
    assert study.reason.startswith("c: It stayed offline")
    first = scores(fed.client.result(study.id))
    fed.start("c").client.resume(study.id)
    assert fed.wait(study.id).state == "done"
    assert first.items() < scores(fed.client.result(study.id)).items()
    assert [fed.site(name).ledger.spent() for name in "abc"] == [Amounts(0.5, 0, 0)] * 3


def test_a_newcomer_joins_on_the_saved_frame_once_the_members_approve_it(federation):
    fed = federation(["a", "b"], policy=SIMULATION).start()
    study = fed.run(**EXACT).id
    # The same rows as a, so on an unchanged frame it must score as a does.
    fed.add({"late": write_site(fed.folder / "late.csv", seed=0)})
    fed.start("late").client.resume(study, add=["late"])
    until(lambda: [m.state for m in fed.client.status(study).members] == ["pending", "pending", "accepted"])
    assert not fed.audit("late", "sent")
    for name in "ab":
        site = fed.site(name)
        site.approve_roster(site.trust.signed_roster)
    assert fed.wait(study).state == "done"
    found = scores(fed.client.result(study))
    assert found["b", "late"] == pytest.approx(found["a", "b"], abs=1e-4)


@pytest.mark.parametrize(
    ("sample", "spent"),
    [("real", [Amounts(0.5, 150, 4), Amounts(1.0, 300, 4)]), ("stand-in", [Amounts(0.5), Amounts(1.0)])],
)
def test_a_repeat_charges_only_the_site_with_new_data_and_shows_what_changed(federation, sample, spent):
    fed = federation().start()
    first = fed.run(sample=sample).id
    write_site(fed.files["c"], seed=9, shift=15)
    second = fed.wait(fed.client.repeat(first).id)
    before, after = fed.client.result(first), fed.client.result(second.id)
    assert [pair.previous_score for pair in after.pairs] == [pair.score for pair in before.pairs]
    assert [pair.previous_verdict for pair in after.pairs] == [pair.verdict for pair in before.pairs]
    assert after.pairs[0].previous_verdict
    assert after.pairs[0].score == pytest.approx(before.pairs[0].score, abs=1e-4)
    assert after.pairs[1].score > before.pairs[1].score + 0.03
    assert all(site.snapshot for site in after.sites)
    assert [fed.site(name).ledger.spent() for name in "ac"] == spent
    assert after.sample == sample


def test_withdrawing_cancels_a_sites_pairs_and_deletes_what_is_held_of_it(federation):
    fed = federation().start()
    finished = fed.run().id
    database = fed.folders[COORDINATOR] / "coordinator.sqlite"
    summary = fed.site("c").ledger.releases(finished)["summary"]
    assert summary[-200:] in database.read_bytes()
    fed.set_policy("c", approval="manual")
    waiting = fed.submit()
    assert standing.withdraw(fed.site("c")) == 2
    for study in (finished, waiting):
        assert fed.wait(study).state == "partial"
        result = fed.client.result(study)
        assert (set(scores(result)), [site.name for site in result.sites]) == ({("a", "b")}, ["a", "b"])
    assert summary[-200:] not in database.read_bytes()
    site, delivered = fed.site("a"), fed.client.result(finished)
    site.keep_result(finished, delivered)
    assert set(scores(site.result(finished))) == {("a", "b"), ("a", "c")}


def test_a_cancelled_study_stays_cancelled_and_costs_nothing_more(federation):
    fed = federation().start(COORDINATOR, "a", "b")
    study = fed.submit()
    assert fed.client.cancel(study).state == "cancelled"
    fed.kill(COORDINATOR)
    fed.start(COORDINATOR, "c")
    assert fed.client.status(study).pairs_missing == 3
    assert fed.site("a").ledger.spent() == Amounts()


def test_the_store_holds_no_frame_or_product_in_the_clear_while_a_study_waits(federation):
    fed = federation(coordinator={"patience_seconds": 0.5})
    fed.set_policy("c", approval="manual")
    study = fed.start().submit()
    until(lambda: fed.client.status(study).pairs_done == 1)
    database = fed.folders[COORDINATOR] / "coordinator.sqlite"
    frames = sqlite3.connect(fed.folders["a"] / "ledger.sqlite").execute(
        "SELECT content FROM received WHERE kind = 'frame'"
    )
    assert {frame[-64:] in database.read_bytes() for (frame,) in frames} == {False}
    products = (
        sqlite3.connect(database).execute("SELECT content FROM letters WHERE kind = 'product'").fetchall()
    )
    assert [b"classes" in product for (product,) in products] == [False, False]
    standing.withdraw(fed.site("b"))
    assert [product[-64:] in database.read_bytes() for (product,) in products].count(True) == 1


def test_a_delivery_that_fails_is_made_again(federation):
    spoil_one = partial(tampering.alter_request, "deliver", _spoil, 1)
    fed = federation(["a", "b"]).start(tamper={COORDINATOR: spoil_one})
    fed.run()
    until(lambda: fed.audit("a", "result received") and fed.audit("b", "result received"))
    assert fed.audit("a", "refused") or fed.audit("b", "refused")


def _spoil(request):
    request.deliver.result = b"{"


def test_a_result_reaches_a_site_that_was_away_when_it_came(federation):
    fed = federation().start(COORDINATOR, "a", "b")
    study = fed.run(patience=1).id
    fed.kill("a")
    fed.start("c").client.resume(study)
    assert fed.wait(study).pairs_done == 2
    fed.start("a")
    until(lambda: "a: It stayed offline" in fed.site("a").result().missing[0].reason)


def test_a_site_offers_a_query_and_keeps_one_row_for_each_person(federation, postgres_url):
    fed = federation(["a", "b"])
    fed.schema = fed.schema.model_copy(update={"identifier": "patient"})
    fed.schema_path.write_text(fed.schema.to_toml())
    for name, url in (("a", postgres_url), ("b", f"sqlite:///{fed.folder}/b.sqlite")):
        visits = pd.read_csv(fed.files[name])
        visits.assign(patient=visits.index // 2).to_sql("visits", url, index=False, if_exists="replace")
        offer = Offer(schema=fed.schema_path, url=url, query="SELECT * FROM visits")
        config = SiteConfig.load(fed.folders[name]).model_copy(update={"datasets": {"data": offer}})
        (fed.folders[name] / "site.toml").write_text(config.commented())
    result = fed.start().client.result(fed.run().id)
    assert ([site.rows for site in result.sites], len(result.pairs)) == (pytest.approx([75, 75], abs=10), 1)


def test_waiting_for_a_study_that_cannot_go_on_asks_only_twice_a_second(federation):
    fed = federation(["a", "b"], policy={"approval": "manual"}).start()
    seen = []
    with pytest.raises(KinscoreError, match="has not ended after"):
        fed.client.wait(fed.submit(), timeout=1, progress=seen.append)
    assert 1 <= len(seen) <= 4
    assert {status.state for status in seen} == {"running"}
