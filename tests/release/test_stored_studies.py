"""Every party upgrades, and the studies that a release left still open and can be asked for again."""

import pytest

from tests.release.differences import ADVICE, PROSE, differences
from tests.release.recording import VERSIONS, Recording, printed, prints

TRIO = ("Ashby", "Brook", "Cedar")
RESTATED = PROSE | ADVICE | {"epsilon", "previous_verdict"}
"""The same rho is converted exactly, and a previous verdict is the one that the earlier study shows."""


@pytest.fixture(scope="module", params=VERSIONS)
def upgraded(tmp_path_factory, request):
    with Recording(tmp_path_factory.mktemp("upgraded"), request.param) as recording:
        for site in TRIO:
            config = recording.folder / site / "site.toml"
            if "\nsamples = " not in (text := config.read_text()):
                config.write_text(text.replace("[policy]\n", '[policy]\nsamples = ["stand-in", "real"]\n'))
        yield recording.start()


def test_every_study_gives_the_result_that_it_gave(upgraded):
    names = [name for name in upgraded.studies if (upgraded.version, f"result-{name}") in prints("result-*")]
    assert {"done", "blind", "repeat", "partial"} <= set(names)
    for name in names:
        shown = upgraded.json("operator", "study", "result", upgraded.studies[name], exits=name == "partial")
        assert differences(printed(upgraded.version, f"result-{name}"), shown, RESTATED) == []


def test_a_repeat_shows_the_stored_scores_as_the_previous_ones(upgraded):
    status = upgraded.wait(upgraded.client.repeat(upgraded.studies["done"]).id)
    assert status.state == "done", status
    before = printed(upgraded.version, "result-done")["pairs"]
    assert [pair.previous_score for pair in upgraded.client.result(status.id).pairs] == [
        pair["score"] for pair in before
    ]
