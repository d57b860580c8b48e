import kinscore
from kinscore_cli.demo_data import LABEL, write_hospitals


def test_the_hospitals_are_the_same_on_every_call(tmp_path):
    first, second = write_hospitals(tmp_path / "first"), write_hospitals(tmp_path / "second")
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]


def test_a_private_study_at_the_default_budget_finds_the_known_shift(tmp_path):
    result = kinscore.simulate(write_hospitals(tmp_path), LABEL)
    pairs = {(pair.a, pair.b): pair for pair in result.pairs}
    recommended = {site.name: site.forecast.recommended for site in result.sites}
    assert [each.code for each in result.warning_details] == ["drafted-schema", "outside-rho"]
    assert recommended["Dale"] == ()
    assert "Ashby" in recommended["Brook"]
    assert not any("Dale" in partners for partners in recommended.values())
    assert pairs["Ashby", "Cedar"].verdict == "personalise"
    assert {pair.verdict for pair in result.pairs if pair.b == "Dale"} == {"separate"}
    assert pairs["Ashby", "Dale"].band == "helps"
    assert ("no", "yes") in pairs["Ashby", "Dale"].swapped_classes
