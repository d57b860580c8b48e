import json
import subprocess
import sys

import numpy as np
import ot
import pandas as pd
import polars as pl
import pytest

import kinscore
from kinscore import InputError, compare


def arrays(seed, rows=80, columns=4, shift=0.0):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 2
    return rng.normal(size=(rows, columns)) + y[:, None] + shift, y


def table(x, y):
    return pd.DataFrame(x, columns=[f"c{i}" for i in range(x.shape[1])]).assign(y=y)


def result(a, b, **options):
    return compare({"a": a, "b": b}, **options).pairs[0]


def by_the_paper(xa, ya, xb, yb, weights=(1, 1)):
    def hellinger(p, q):
        s1, s2 = (np.cov(x.T, bias=True) + 1e-6 * np.eye(x.shape[1]) for x in (p, q))
        s, d, det = (s1 + s2) / 2, p.mean(0) - q.mean(0), np.linalg.det
        return 1 - (det(s1) * det(s2)) ** 0.25 / det(s) ** 0.5 * np.exp(-d @ np.linalg.solve(s, d) / 8)

    h2 = np.array([[hellinger(xa[ya == i], xb[yb == j]) for j in (0, 1)] for i in (0, 1)])
    cost = (weights[0] * ot.dist(xa, xb, "cosine") + weights[1] * h2[ya][:, yb]) / (
        2 * weights[0] + weights[1]
    )
    return ot.sinkhorn2(ot.unif(len(xa)), ot.unif(len(xb)), cost, 1e-3, numItermax=50_000, stopThr=1e-7)


@pytest.mark.parametrize("weights", [(1, 1), (1, 4)])
def test_as_given_agrees_with_pot_on_real_data(shared_data, weights):
    columns = ["age", "pulse", "sysbp", "height", "weight", "ste", "hig", "htn", "day30"]
    a, b = (pd.read_csv(shared_data / "gusto" / f"region_{n}.csv")[columns][::6] for n in ("06", "16"))
    plain = [part for t in (a, b) for part in (t[columns[:-1]].to_numpy(float), t["day30"].to_numpy())]
    found = result(a, b, label="day30", as_given=True, feature_weight=weights[0], label_weight=weights[1])
    assert found.score == pytest.approx(by_the_paper(*plain, weights), abs=1e-4)
    assert (found.floor, found.verdict) == (None, None)


def test_the_hospitals_that_record_alike_come_out_closest(shared_data, request):
    files = [shared_data / "heart" / f"processed.{n}.data" for n in ("cleveland", "hungarian", "switzerland")]
    close, *far = compare(files, schema=request.config.rootpath / "examples" / "heart.toml").pairs
    assert close.score < min(pair.score for pair in far)
    assert far[0].verdict != "pool"
    assert (far[0].columns[0].column, "nearly always" in far[0].columns[0].hint) == ("chol", True)


def test_paths_frames_and_arrays_give_one_score(tmp_path):
    a, b = arrays(0), arrays(1, shift=0.5)
    for name, data in (("a", a), ("b", b)):
        table(*data).to_csv(tmp_path / f"{name}.csv", index=False)
    expected = result(a, b, rows=50).score
    polars = pl.DataFrame(table(*b).to_dict("list"))
    assert result(table(*a), polars, label="y", rows=50).score == pytest.approx(expected, abs=1e-5)
    from_files = compare(sorted(tmp_path.iterdir()), "y", rows=50).pairs[0]
    assert (from_files.a, from_files.b, from_files.score) == ("a", "b", pytest.approx(expected, abs=1e-5))


def test_columns_in_another_order_change_nothing():
    a, b = table(*arrays(0, columns=8)), table(*arrays(1, columns=8))
    expected = result(a, b, label="y", rows=50)
    found = result(a[a.columns[::-1]], b, label="y", rows=50)
    assert (found.score, found.floor) == pytest.approx((expected.score, expected.floor), abs=2e-5)


def test_the_seed_picks_the_sample():
    scores = [result(arrays(0), arrays(1), rows=30, seed=seed).score for seed in (1, 1, 2)]
    assert scores[0] == scores[1] != scores[2]


def test_features_alone_are_half_the_cosine_cost_and_have_no_band():
    a, b = table(*arrays(0)), table(*arrays(1, shift=1))
    alone = compare({"a": a, "b": b}, "y", no_label=True)
    assert alone.pairs[0].score == pytest.approx(result(a, b, label="y", label_weight=0).score, abs=1e-5)
    assert (alone.classes, alone.pairs[0].band, alone.pairs[0].label_conflict) == (None, None, None)
    assert any("bands do not apply" in line for line in alone.warnings)


def test_a_site_against_itself_scores_next_to_nothing_and_is_pointed_out():
    found = compare({"a": arrays(0), "copy": arrays(0)})
    assert found.pairs[0].score < 1e-3
    assert any("hold the same data" in line for line in found.warnings)


def awkward():
    (x, y), (other, _) = arrays(0), arrays(1)
    one_row = np.where(np.arange(80) == 0, 2, y)
    zeros = np.where(np.arange(80)[:, None] < 20, 0.0, 1.0)
    yield "another single class at each site", (x, 0 * y), (other, 0 * y + 1)
    yield "a class that one site lacks", (x, y), (other, 0 * y)
    yield "a class of one row", (x, one_row), (other, y)
    yield "constant columns", (x * [1, 1, 0, 0], y), (other * [1, 1, 0, 0], y)
    yield "more columns than rows", arrays(0, 12, 60), arrays(1, 10, 60)
    yield "all-zero rows", (x * zeros, y), (other * zeros, y)
    yield "duplicate rows", (x[np.arange(80) % 4], y), (other[np.arange(80) % 4], y)
    yield "very different sizes", arrays(0, 4), arrays(1, 3000)
    yield "one column", (x[:, :1], y), (other[:, :1], y)
    yield "huge, equal columns", (1e9 * x[:, [0, 0, 1]], y), (1e9 * other[:, [0, 0, 1]], y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("as_given", [False, True])
@pytest.mark.parametrize(("a", "b"), [pytest.param(a, b, id=name) for name, a, b in awkward()])
def test_awkward_data_gives_a_converged_symmetric_score(a, b, as_given):
    there, back = result(a, b, as_given=as_given, rows=200), result(b, a, as_given=as_given, rows=200)
    assert 0 < there.score < 1
    assert there.score == pytest.approx(back.score, abs=1e-4)
    assert there.marginal_error <= 1e-5


def test_as_given_a_zero_row_has_cosine_zero():
    x, y = arrays(0)
    assert result((0 * x, y), (x, y), as_given=True, label_weight=0).score == pytest.approx(0.5, abs=1e-5)


def test_a_rare_class_is_pointed_out():
    x, y = arrays(0)
    found = compare({"a": (x, np.where(np.arange(80) == 0, 2, y)), "b": arrays(1)})
    assert any(line.startswith('a: fewer than 10 rows of "2"') for line in found.warnings)


@pytest.mark.parametrize(
    ("sites", "options", "cause"),
    [
        ({"a": arrays(0)}, {}, "2 to 512 sites, not 1"),
        ("a.csv", {}, "Give the sites as"),
        (table(*arrays(0)), {}, "Give the sites as"),
        ([arrays(0), arrays(1)], {}, "Give the sites as"),
        (["one/a.csv", "two/a.csv"], {}, 'would both be the site "a"'),
        ({name: (arrays(0)[0], np.zeros(80, int)) for name in "ab"}, {}, "one class only"),
        (None, {"method": "otd"}, 'no method "otd"'),
        (None, {"rows": 1}, "rows"),
        (None, {"label_weight": -1}, "label_weight"),
        (None, {"no_label": True, "feature_weight": 0}, "weight cannot be 0"),
        (None, {"mappings": {"c": "c.toml"}}, 'mapping for "c"'),
    ],
)
def test_a_bad_argument_names_its_cause(sites, options, cause):
    with pytest.raises(InputError, match=cause):
        compare({"a": arrays(0), "b": arrays(1)} if sites is None else sites, **options)


def test_another_method_gives_a_distance_and_no_verdict():
    found = compare({"a": arrays(0), "b": arrays(0), "c": arrays(1, shift=3)}, method="wasserstein")
    assert found.pairs[0].score == pytest.approx(0, abs=1e-6)
    assert found.pairs[1].score > 1
    assert (found.method, found.pairs[1].verdict, found.pairs[1].band) == ("wasserstein", None, None)


def test_a_result_reports_progress_and_takes_every_form():
    calls = []
    found = compare(
        {name: arrays(i) for i, name in enumerate("abc")}, progress=lambda *call: calls.append(call)
    )
    assert calls == [(1, 3), (2, 3), (3, 3)]
    assert kinscore.Result.model_validate(json.loads(found.to_json())) == found
    assert list(found.to_frame()["score"]) == [pair.score for pair in found.pairs]
    assert len(found.to_csv().splitlines()) == 4
    assert "<html" in found.to_html()
    assert "<html" not in found._repr_html_()


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, kinscore; sys.exit('numpy' in sys.modules or 'pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_simulate_adds_real_noise_to_stand_ins_and_reports_progress():
    sites, steps = {"a": arrays(0, 600), "b": arrays(1, 600, shift=2.0)}, []
    first = kinscore.simulate(sites, rows=100, progress=lambda *step: steps.append(step))
    second = kinscore.simulate(sites, rows=100)
    assert (first.sample, [site.rho for site in first.sites], steps) == ("stand-in", [0.5, 0.5], [(1, 1)])
    assert first.pairs[0].score != second.pairs[0].score
    assert first.pairs[0].score == pytest.approx(compare(sites, rows=100).pairs[0].score, abs=0.1)
    assert first.warning_details[0].code == "drafted-schema"
    assert {each.column for each in first.sites[0].histograms} == {c.column for c in first.pairs[0].columns}


def test_simulate_without_noise_is_compare():
    sites = {"a": arrays(0), "b": arrays(1, shift=0.5)}
    assert kinscore.simulate(sites, rho=float("inf")).pairs == compare(sites).pairs


@pytest.mark.parametrize("setting", [{"regularisation": 1}, {"label_weight": 0}])
def test_a_score_outside_the_papers_settings_has_no_band_and_says_why(setting):
    found = compare({"a": arrays(0), "b": arrays(1)}, **setting)
    assert found.pairs[0].band is None
    assert "no-bands" in [each.code for each in found.warning_details]
