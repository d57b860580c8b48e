import math
from dataclasses import replace

import pytest

from kinscore.errors import InputError
from kinscore.score.warnings import site_warnings
from kinscore.settings import Settings
from kinscore.study import local
from kinscore.study.planning import plan
from studies.trials import numpy_noise
from tests.generated_sites import LAYOUT, site

MIX = {"well": 0.5, "ill": 0.3}


def width(rows, rho):
    return plan(LAYOUT, {"a": rows, "b": rows}, {"a": MIX, "b": MIX}, Settings(rho=rho)).pairs[0].width


def test_more_rows_and_more_budget_narrow_the_interval():
    assert width(300, 0.01) > width(300, 0.5) > width(300, math.inf) > width(3000, math.inf) > 0


def test_the_plan_foresees_a_real_studys_noise_and_width():
    settings = Settings()
    a, b = local.prepare([site(0, 600), site(1, 600)], settings)
    low, high = local.score_pair(a, b, settings).excess_interval
    planned = plan(LAYOUT, {"a": 600, "b": 600}, {"a": MIX, "b": MIX}, settings)
    assert planned.sites[0].count_noise == pytest.approx(a.summary.classes.count_noise, rel=1e-4)
    assert 1 / 3 < planned.pairs[0].width / (high - low) < 2


def test_a_site_with_three_events_learns_it_early():
    planned = plan(LAYOUT, {"large": 5000, "small": 51}, {"small": {"dead": 3 / 51}}, Settings())
    assert planned.sites[0].weak_classes == ()
    assert "dead" in planned.sites[1].weak_classes
    assert any(line.startswith("small:") and '3 of "dead"' in line for line in planned.warnings)


def test_features_alone_can_be_planned():
    layout = replace(LAYOUT, classes=("all",), labelled=False)
    planned = plan(layout, {"a": 2000, "b": 2000}, None, Settings())
    assert planned.pairs[0].width < 0.15
    assert planned.warnings == ()


@pytest.mark.parametrize(
    ("rows", "mix", "cause"),
    [
        ({"a": 100}, None, "2 to 256 sites"),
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


@pytest.mark.parametrize(("rows", "coarse"), [(80, True), (3000, False)])
def test_the_plan_foresees_the_error_of_stand_ins_and_warns_as_the_result_will(rows, coarse):
    settings = Settings(sample="stand-in", rows=300)
    with numpy_noise(0):
        a, b = local.prepare([site(0, rows), site(1, rows)], settings)
    low, high = local.score_pair(a, b, settings).excess_interval
    planned = plan(LAYOUT, {"a": rows, "b": rows}, {"a": MIX, "b": MIX}, settings)
    assert planned.sites[0].count_noise == pytest.approx(a.summary.classes.count_noise, rel=1e-4)
    assert 1 / 2 < planned.pairs[0].width / (high - low) < 2
    assert any("stand-in rows will be coarse" in line for line in planned.warnings) == coarse
    assert ("coarse-stand-ins" in [each.code for each in site_warnings("a", a.summary, LAYOUT)]) == coarse
