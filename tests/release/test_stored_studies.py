"""Every party upgrades, and the studies that a release left still open and can be asked for again."""

import pytest

from kinscore.errors import InputError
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
        recording.kinscore(
            "Cedar", "site", "grant", "--rho", 1, "--officer", "Its officer", "--reason", "Upgrade"
        )
        recording.kinscore("Cedar", "site", "approve", "--policy", "--officer", "Its officer", "--yes")
        yield recording.start()


def test_every_study_gives_the_result_that_it_gave(upgraded):
    names = [name for name in upgraded.studies if (upgraded.version, f"result-{name}") in prints("result-*")]
    assert {"done", "blind", "repeat", "partial"} <= set(names)
    for name in names:
        shown = upgraded.json("operator", "study", "result", upgraded.studies[name], exits=name == "partial")
        assert differences(printed(upgraded.version, f"result-{name}"), shown, RESTATED) == []


@pytest.mark.parametrize("name", ["interrupted", "waiting", "partial", "cancelled", "done"])
def test_a_stored_study_shows_what_it_has_and_is_refused_with_the_way_out(upgraded, name):
    study = upgraded.wait(upgraded.studies[name])
    assert len(upgraded.client.result(study.id).pairs) == study.pairs_done
    assert (f"kinscore study again {study.id}" in study.reason) == (name in ("interrupted", "waiting"))
    with pytest.raises(InputError, match=f"kinscore study again {study.id}"):
        upgraded.client.resume(study.id)
    assert upgraded.client.status(study.id) == study


@pytest.mark.parametrize(
    ("name", "words"), [("done", ("submit", "--repeat")), ("interrupted", ("again", "--yes"))]
)
def test_a_stored_study_is_asked_for_anew_after_its_cost_is_shown(upgraded, name, words):
    old, log = upgraded.client.status(upgraded.studies[name]), upgraded.folder / "operator" / "stderr.log"
    log.write_text("")
    new = upgraded.wait(upgraded.kinscore("operator", "study", *words, old.id).strip())
    assert f"every site pays rho {old.rho:g}" in log.read_text()
    assert (new.state, new.pairs, new.sample) == ("done", old.pairs, old.sample), new
    assert upgraded.rho("Ashby", new.id) == old.rho
    assert all(pair.verdict for pair in upgraded.client.result(new.id).pairs)
