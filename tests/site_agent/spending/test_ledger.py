import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from kinscore.errors import InputError, RefusedError
from kinscore_site.config import Policy
from kinscore_site.spending.ledger import LEDGER, Amounts, Ledger

POLICY = Policy(max_rho_total=1.0, max_rows_exposed=5, max_results=3)


@pytest.fixture
def ledger(tmp_path):
    Ledger.create(tmp_path)
    ledger = Ledger(tmp_path)
    for study in range(20):
        ledger.enter(str(study), b"terms", "approved")
    yield ledger
    ledger.close()


def pay(ledger, study, step="first", snapshot="march", rho=0.5, positions=()):
    ledger.pay(study, snapshot, "frame", {step: b"release"}, rho=rho, positions=positions, policy=POLICY)


def test_a_study_pays_once_for_all_its_releases(ledger, tmp_path):
    pay(ledger, "0", "first")
    pay(ledger, "0", "second")
    reopened = Ledger(tmp_path)
    assert (reopened.spent().rho, reopened.release("0", "first", "frame")) == (0.5, b"release")


def test_concurrent_studies_cannot_pass_the_total(ledger, tmp_path):
    def try_to_pay(study):
        try:
            pay(Ledger(tmp_path), str(study), rho=0.1)
        except RefusedError:
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(try_to_pay, range(20))) == 10
    assert sum(bool(ledger.steps(str(study))) for study in range(20)) == 10


def test_other_data_draws_on_the_same_budget(ledger):
    pay(ledger, "0", snapshot="march")
    pay(ledger, "1", snapshot="june")
    with pytest.raises(RefusedError, match="0 left of 1"):
        pay(ledger, "2", snapshot="september")
    ledger.grant(Amounts(rho=0.5))
    pay(ledger, "2", snapshot="september")
    assert ledger.spent().rho == 1.5


def test_a_release_that_cannot_be_stored_costs_nothing(ledger):
    with pytest.raises(sqlite3.IntegrityError):
        ledger.pay("0", "march", "frame", {"first": None}, rho=0.5, positions=[1], policy=POLICY)
    assert ledger.spent() == Amounts()


def test_a_row_is_exposed_once_for_each_snapshot(ledger):
    pay(ledger, "0", rho=0.1, positions=[1, 2, 3])
    pay(ledger, "1", rho=0.1, positions=[2, 3, 4])
    assert ledger.spent().rows == 4
    with pytest.raises(RefusedError, match="rows to expose"):
        pay(ledger, "2", rho=0.1, snapshot="june", positions=[1, 2])
    assert ledger.spent() == Amounts(0.2, 4, 2)


def test_a_study_is_bound_to_its_data_and_its_frame(ledger):
    pay(ledger, "0")
    with pytest.raises(RefusedError, match="data changed"):
        pay(ledger, "0", "second", snapshot="june")
    with pytest.raises(RefusedError, match="another frame"):
        ledger.release("0", "first", "other frame")


def test_a_retry_opens_no_further_result(ledger):
    for peer in ("b", "b", "c", "b", "d", "b"):
        ledger.open_result("0", peer, 1, POLICY)
    with pytest.raises(RefusedError, match="results to open"):
        ledger.open_result("0", "b", 2, POLICY)


def test_blind_retries_are_counted_as_they_could_open_new_numbers(ledger):
    for _ in range(9):
        ledger.open_result("0", "b", 1, POLICY, blind=True)
    with pytest.raises(RefusedError, match="results to open"):
        ledger.open_result("0", "b", 1, POLICY, blind=True)
    assert ledger.spent().results == 3


def test_a_floor_counts_as_a_result_until_a_pair_is_scored(ledger):
    pay(ledger, "0", positions=[1])
    assert (ledger.spent().results, ledger.results_needed("0", "bc", 1)) == (1, 1)
    ledger.open_result("0", "b", 1, POLICY)
    assert (ledger.spent().results, ledger.results_needed("0", "bc", 1)) == (1, 1)


def test_an_approval_does_not_cover_terms_that_changed_meanwhile(ledger):
    ledger.enter("0", b"two sites", "pending")
    seen = ledger.entry("0")
    ledger.enter("0", b"three sites", "pending")
    assert not ledger.decide(seen, "approved")
    assert ledger.entry("0").state == "pending"


def test_a_lost_or_newer_ledger_is_not_replaced_by_an_empty_one(ledger, tmp_path):
    sqlite3.connect(tmp_path / LEDGER).execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99"):
        Ledger(tmp_path)
    (tmp_path / LEDGER).unlink()
    with pytest.raises(InputError, match="Restore"):
        Ledger(tmp_path)


def test_a_closed_study_cannot_be_approved_until_it_is_asked_for_again(ledger):
    ledger.enter("0", b"terms", "pending")
    seen = ledger.entry("0")
    for study in "01":
        ledger.close_study(study)
    assert [ledger.entry(study).state for study in "01"] == ["closed", "approved"]
    assert not ledger.decide(seen, "approved")
    ledger.enter("0", b"terms", "pending")
    assert ledger.decide(seen, "approved")
