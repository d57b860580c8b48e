from dataclasses import replace

import numpy as np
import pytest

from kinscore.errors import InputError
from kinscore.settings import Settings
from kinscore.study import planning
from kinscore.study.planning import plan
from kinscore.study.synthetic import synthetic_site
from tests import linear_sites
from tests.generated_sites import LAYOUT

MIX = {"well": 0.5, "ill": 0.3}


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr(planning, "_MOST_RUNS", 3)


def test_the_plan_agrees_with_studies_of_other_alike_sites():
    sites, settings = [linear_sites.site(n, r) for n, r in (("a", 200), ("b", 2000))], Settings(rows=200)
    planned = plan(sites[0].layout, {"a": 200, "b": 2000}, None, settings)
    results = [linear_sites.study(*sites, settings=settings, seed=seed) for seed in range(3)]
    assert planned.sites[0].loss == pytest.approx(np.mean([r.sites[0].place.loss for r in results]), abs=0.02)
    assert planned.sites[0].loss < planned.sites[1].loss - 0.01
    widths = [np.ptp(result.pairs[0].excess_interval) for result in results]
    assert planned.pairs[0].width == pytest.approx(np.mean(widths), rel=0.5)


def test_more_rows_and_more_budget_decide_more():
    planned = plan(LAYOUT, {"a": 150, "b": 150}, None, Settings(rho=0.04, rows=50))
    assert planned.decided < planned.with_more_rows.decided
    assert planned.with_more_rho.rho == 0.08


@pytest.mark.parametrize(
    "change", [{"horizon": 30.0, "classes": ("no", "yes")}, {"label_bounds": (0.0, 9.0)}]
)
def test_times_and_values_can_be_planned_for_sites_of_any_size(change):
    planned = plan(replace(LAYOUT, **change), {"a": 300, "b": 10**9}, None, Settings(rows=20))
    assert planned.sites[0].loss < 0


def test_made_up_rows_keep_to_the_schema_and_the_class_mix():
    rows = synthetic_site("a", LAYOUT, 5000, np.array([0.9, 0.1, 0]), np.random.default_rng(0)).held
    assert np.bincount(rows.y, minlength=3) / 5000 == pytest.approx([0.9, 0.1, 0], abs=0.015)
    assert np.all(rows.x[:, -3:].sum(axis=1) == 1)
    assert np.array_equal(np.isnan(rows.x[:, 4]), rows.x[:, 5] == 1)
    assert -2 <= np.nanmin(rows.x) <= np.nanmax(rows.x) <= 18


def test_a_site_with_three_events_learns_it_early():
    planned = plan(LAYOUT, {"large": 5000, "small": 51}, {"small": {"dead": 3 / 51}}, Settings(rows=20))
    assert planned.sites[0].weak_classes == ()
    assert "dead" in planned.sites[1].weak_classes
    assert any(line.startswith("small:") and '3 of "dead"' in line for line in planned.warnings)


def test_features_alone_can_be_planned():
    layout = replace(LAYOUT, classes=("all",), labelled=False)
    planned = plan(layout, {"a": 2000, "b": 2000}, None, Settings(rows=200))
    assert planned.pairs[0].width < 0.15
    assert planned.warnings == ()


@pytest.mark.parametrize(
    ("rows", "mix", "cause"),
    [
        ({"a": 100}, None, "2 to 512 sites"),
        ({"a": 100, "b": 0}, None, "b: a site needs"),
        ({"a": 100, "b": 100}, {"c": MIX}, 'class mix for "c"'),
        ({"a": 100, "b": 100}, {"a": {"sick": 0.1}}, 'no class "sick"'),
        ({"a": 100, "b": 100}, {"a": {"ill": -0.1}}, "0 or more"),
        ({"a": 100, "b": 100}, {"a": {"ill": 30}}, "more than 1"),
    ],
)
def test_a_bad_plan_names_its_cause(rows, mix, cause):
    with pytest.raises(InputError, match=cause):
        plan(LAYOUT, rows, mix, Settings())
