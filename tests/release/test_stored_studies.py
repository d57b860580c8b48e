"""Every party upgrades, and the studies that the release left go on."""

import pytest

from tests.release.differences import PROSE, differences
from tests.release.recording import STUDIES, Recording, printed

TRIO = ("Ashby", "Brook", "Cedar")


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    with Recording(tmp_path_factory.mktemp("upgraded")) as recording:
        yield recording.start()


def scores(result):
    return [pair.score for pair in result.pairs]


@pytest.mark.parametrize("name", ["done", "blind", "repeat"])
def test_a_finished_study_gives_its_result_again(upgraded, name):
    shown = upgraded.json("operator", "study", "result", STUDIES[name])
    assert differences(printed(f"result-{name}"), shown, PROSE) == []


def test_a_study_that_was_cut_off_between_two_rounds_finishes_and_is_paid_once(upgraded):
    status = upgraded.wait(STUDIES["interrupted"])
    assert (status.state, status.pairs_done) == ("done", 3), status
    assert [upgraded.rho(site, status.id) for site in TRIO] == [0.5] * 3


def test_a_study_that_waited_for_a_person_runs_once_approved(upgraded):
    assert upgraded.client.status(STUDIES["waiting"]).state == "running"
    upgraded.kinscore("Dale", "site", "approve", STUDIES["waiting"], "--yes")
    assert upgraded.wait(STUDIES["waiting"]).state == "done"


def test_a_partial_study_keeps_its_pair_and_gains_the_missing_ones(upgraded):
    study = STUDIES["partial"]
    shown = upgraded.json("operator", "study", "result", study, exits=1)
    assert differences(printed("result-partial"), shown, PROSE) == []
    assert upgraded.wait(upgraded.client.resume(study).id).state == "done"
    found = scores(upgraded.client.result(study))
    assert (len(found), found[0]) == (3, shown["pairs"][0]["score"])
    assert [upgraded.rho(site, study) for site in TRIO] == [0.5] * 3


def test_a_cancelled_study_can_be_resumed(upgraded):
    assert upgraded.client.status(STUDIES["cancelled"]).state == "cancelled"
    assert upgraded.wait(upgraded.client.resume(STUDIES["cancelled"]).id).state == "done"


@pytest.mark.parametrize(("name", "sites", "error"), [("done", TRIO, 1e-4), ("blind", TRIO[:2], 0.004)])
def test_a_repeat_knows_the_data_again_so_it_is_free_and_scores_the_same(upgraded, name, sites, error):
    status = upgraded.wait(upgraded.client.repeat(STUDIES[name]).id)
    assert status.state == "done", status
    result, before = upgraded.client.result(status.id), printed(f"result-{name}")["pairs"]
    assert [pair.previous_score for pair in result.pairs] == [pair["score"] for pair in before]
    assert scores(result) == pytest.approx([pair["score"] for pair in before], abs=error)
    assert [upgraded.rho(site, status.id) for site in sites] == [0] * len(sites)
