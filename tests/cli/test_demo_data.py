import pytest

import kinscore
from kinscore.privacy.noise import rehearsal
from kinscore_cli.demo_data import LABEL, write_hospitals


def test_the_hospitals_are_the_same_on_every_call(tmp_path):
    first, second = write_hospitals(tmp_path / "first"), write_hospitals(tmp_path / "second")
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]


@pytest.mark.parametrize("seed", range(2))
def test_a_private_study_at_the_default_budget_finds_that_the_clinic_gains(tmp_path, seed):
    with rehearsal(seed):
        result = kinscore.simulate(write_hospitals(tmp_path), LABEL, rows=300)
    pairs = {(pair.a, pair.b): pair for pair in result.pairs}
    recommended = {site.name: site.forecast.recommended for site in result.sites}
    (coalition,), brook = result.coalitions, result.sites[1]
    assert (coalition.members, coalition.sharing) == (("Ashby", "Brook", "Cedar"), "slopes")
    assert brook.place.chance_of_gain >= 0.8
    assert brook.place.loss < -0.03
    assert brook.comparison.borrowed.auc > brook.comparison.alone.auc + 0.02
    assert recommended["Dale"] == ()
    assert "Ashby" in recommended["Brook"]
    assert not any("Dale" in partners for partners in recommended.values())
    assert pairs["Ashby", "Cedar"].verdict == "personalise"
    assert {pair.verdict for pair in result.pairs if pair.b == "Dale"} == {"separate"}
    assert pairs["Ashby", "Dale"].band == "helps"
    assert ("no", "yes") in pairs["Ashby", "Dale"].swapped_classes
