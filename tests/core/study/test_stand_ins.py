import math
from dataclasses import replace
from itertools import product
from unittest import mock

import numpy as np
import pytest

from kinscore.errors import ProtocolError
from kinscore.privacy import noise
from kinscore.settings import Settings
from kinscore.study import local, steps
from studies.trials import numpy_noise
from tests.generated_sites import LAYOUT, OPEN, pair, site, verdict

SETTINGS = Settings(sample="stand-in", rows=200)
LAYOUTS = {
    "classes": LAYOUT,
    "continuous": replace(LAYOUT, label_cells=3),
    "no label": replace(LAYOUT, classes=("all",), labelled=False),
}


def under(layout, dataset):
    return replace(dataset, layout=layout, y=dataset.y % len(layout.classes))


def frames(dataset, settings):
    """The frame before each round, and the finished one."""
    found = [None]
    for round in range(4):
        release = steps.release_round(dataset, found[-1], round, settings)
        found.append(steps.pool_round(dataset.layout, found[-1], round, [release], settings))
    return found


def takes_part(dataset, given, rounds, settings):
    own = [steps.release_round(dataset, given[round], round, settings) for round in rounds]
    return own, steps.finish(dataset, given[-1], own, settings, lambda: pytest.fail("real rows were picked"))


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_site_spends_exactly_its_rho_whichever_rounds_it_missed(layout):
    dataset = under(layout, site(0, 12))
    with numpy_noise(0):
        given = frames(dataset, SETTINGS)
        for made in product((False, True), repeat=4):
            with mock.patch.object(noise, "add_noise", wraps=noise.add_noise) as mechanism:
                takes_part(dataset, given, np.flatnonzero(made).tolist(), SETTINGS)
            assert sum(call.args[2] for call in mechanism.call_args_list) == pytest.approx(SETTINGS.rho)


@pytest.mark.parametrize("rounds", [range(4), []], ids=["member", "late joiner"])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_with_the_same_noised_values_other_rows_give_the_same_bytes(layout, rounds):
    first, second = (under(layout, each) for each in (site(0, 60), site(1, 60, shift=4, missing=0.9)))
    given, real, answers = frames(first, SETTINGS), noise.add_noise, []

    def seen(dataset):
        asked = []

        def mechanism(sums, *terms):
            asked.append((sums.shape, terms))
            if len(answers) < len(asked):
                answers.append(real(sums, *terms))
            return answers[len(asked) - 1][0].copy(), answers[len(asked) - 1][1]

        with mock.patch.object(noise, "add_noise", mechanism):
            own, made = takes_part(dataset, given, rounds, SETTINGS)
        sent = [each.to_arrays() for each in (*own, made.summary, made.columns)] + [vars(made.sample)]
        return asked, [{name: array.tobytes() for name, array in arrays.items()} for arrays in sent]

    assert seen(first) == seen(second)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_score_is_near_the_open_one_and_the_interval_holds_the_open_excess(layout):
    a, b = under(layout, site(0, 1500)), under(layout, site(1, 1500, shift=1, wards=(0.3, 0.3, 0.4)))
    exact = pair(a, b, OPEN.model_copy(update={"rows": 500}))
    with numpy_noise(0):
        found = pair(a, b, SETTINGS.model_copy(update={"rows": 500}))
    assert found.score == pytest.approx(exact.score, abs=0.02)
    assert found.excess_interval[0] < exact.excess < found.excess_interval[1]


def test_a_late_joiner_is_scored_like_a_member():
    members, late = [site(0, 1500), site(1, 1500)], site(2, 1500, shift=2)
    with numpy_noise(0):
        frame, own = local.build_frame(members, SETTINGS)
        a, b = local.join(members[0], frame, own[0], SETTINGS), local.join(late, frame, [], SETTINGS)
    opened, exact = OPEN.model_copy(update={"rows": 200}), local.build_frame(members)[0]
    expected = local.score_pair(*(local.join(each, exact, [], opened) for each in (members[0], late)), opened)
    assert local.score_pair(a, b, SETTINGS).score == pytest.approx(expected.score, abs=0.03)


@pytest.mark.parametrize("rho", [1e-6, 1e-4, 1e-3])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_too_little_budget_is_inconclusive_even_for_a_copy(layout, rho):
    dataset = under(layout, site(0, 200))
    with numpy_noise(0):
        assert verdict(dataset, dataset, Settings(sample="stand-in", rho=rho)) == "inconclusive"


def test_a_site_too_small_for_its_budget_is_not_pooled_for_looking_like_the_federation():
    layout = LAYOUTS["no label"]
    large, small = under(layout, site(0, 20_000)), under(layout, site(1, 20, shift=4))
    with numpy_noise(0):
        verdicts = {
            verdict(replace(large, batch=20_000), small, SETTINGS.model_copy(update={"rho": 0.02}))
            for _ in range(4)
        }
    assert "pool" not in verdicts


def test_flipped_labels_are_kept_apart():
    a, b = site(0, 800), site(1, 800)
    with numpy_noise(0):
        assert verdict(a, replace(b, y=(b.y + 1) % 3), SETTINGS) == "separate"


def test_a_summary_survives_the_wire_and_must_be_of_the_studys_kind():
    summary = local.prepare([site(0, 60)], SETTINGS)[0].summary
    arrays = summary.to_arrays()
    assert steps.read_summary(arrays, LAYOUT, SETTINGS).model == summary.model
    with pytest.raises(ProtocolError, match="another kind of sample"):
        steps.read_summary(arrays, LAYOUT, Settings(rows=200))
    for place, figure in ((0, 2.0), (2, -1.0), (4, 0.0), (1, math.inf)):
        damaged = arrays["model"].copy()
        damaged[place] = figure
        with pytest.raises(ProtocolError):
            steps.read_summary({**arrays, "model": damaged}, LAYOUT, SETTINGS)
