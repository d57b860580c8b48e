import itertools

from kinscore.data.dataset import open_dataset
from kinscore.data.draft.drafting import draft, profile
from kinscore.settings import Settings
from kinscore.study.local import prepare, score_pair
from kinscore_cli.demo_data import LABEL, write_hospitals


def test_the_hospitals_are_the_same_on_every_call(tmp_path):
    first, second = write_hospitals(tmp_path / "first"), write_hospitals(tmp_path / "second")
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]


def test_a_private_study_at_the_default_budget_finds_the_known_shift(tmp_path):
    paths = write_hospitals(tmp_path)
    schema, warnings = draft([profile(path.stem, path, label=LABEL) for path in paths])
    settings = Settings(seed=0)
    sites = prepare([open_dataset(path.stem, path, schema) for path in paths], settings)
    pairs = {(a.name, b.name): score_pair(a, b, settings) for a, b in itertools.combinations(sites, 2)}
    assert not warnings
    assert {names: pair.verdict for names, pair in pairs.items()} == {
        ("Ashby", "Brook"): "pool",
        ("Ashby", "Cedar"): "personalise",
        ("Brook", "Cedar"): "personalise",
        ("Ashby", "Dale"): "separate",
        ("Brook", "Dale"): "separate",
        ("Cedar", "Dale"): "separate",
    }
    assert pairs["Ashby", "Dale"].band == "helps"
    assert ("no", "yes") in pairs["Ashby", "Dale"].swapped_classes
