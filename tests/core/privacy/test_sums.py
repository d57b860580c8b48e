"""No person moves a sum by more than the sensitivity that its noise is scaled to, in the real steps."""

from dataclasses import replace

import numpy as np
import pytest

from kinscore.errors import ProtocolError
from kinscore.estimate.frame import MOST_WEIGHT
from kinscore.privacy import noise, sums
from kinscore.privacy.budget import Budget
from kinscore.privacy.queries import MATCHING, MEANS
from kinscore.privacy.scaling import Scaling
from kinscore.rows import Feature, Layout
from kinscore.study import steps
from studies.noise_audit import LAYOUTS, SETTINGS, draws, frame_for, people

WIDE = Layout(tuple(Feature(f"p{i}", f"p{i}", "number") for i in range(150)), ("a", "b"))


@pytest.mark.parametrize("layout", [*LAYOUTS.values(), WIDE], ids=[*LAYOUTS, "wide"])
def test_adding_removing_or_replacing_a_person_stays_within_every_sensitivity(layout):
    frame, base, odd = frame_for(layout, SETTINGS), people(layout, 60, 0), people(layout, 6, 1, extreme=True)
    odd.x[0, :4] = [1e9, -1e9, 1e9, -1e9]
    if layout.label_bounds:
        odd.value[:2] = [-1e9, 1e9]
    without = draws(base, frame, SETTINGS)[0]
    with_one = [draws(odd.part([i]).joined(base), frame, SETTINGS, without)[0] for i in range(odd.rows)]
    for query, before in without.items():
        asked = [before, *(each[query] for each in with_one)]
        assert {(each.sensitivity, each.rho) for each in asked} == {(before.sensitivity, before.rho)}
        farthest = max(np.linalg.norm(a.sums - b.sums) for a in asked for b in asked)
        assert farthest <= before.sensitivity * (1 + 1e-9), query.name


def test_any_frame_keeps_the_bound_however_it_was_built():
    layout, rng = LAYOUTS["classes"], np.random.default_rng(0)
    scaling = Scaling(layout, rng.normal(size=9) * 1e6, rng.random(9) * 1e-9, np.zeros(0, int))
    odd, centres = people(layout, 40, 0, extreme=True), rng.normal(size=(3, 5)) * 1e9
    for summed in (
        sums.means(scaling, 2.0),
        sums.squares(scaling, 2.0),
        sums.scatter(scaling, rng.normal(size=9) * 1e9, 1.0, 2.0),
        sums.class_scatters(scaling, rng.normal(size=(9, 5)) * 1e20, centres, 2.0),
        sums.gradient(lambda b: (scaling.standardise(b.x), b.x[:, :2] * 1e9, np.zeros(len(b.y))), 18, 2.0),
    ):
        terms = np.array([summed.total(next(odd.part([i]).batches())) for i in range(odd.rows)])
        assert np.linalg.norm(terms, axis=1).max() <= summed.radius * (1 + 1e-12)
        assert np.linalg.norm(terms[:, None] - terms, axis=2).max() <= summed.diameter * (1 + 1e-12)


@pytest.mark.parametrize("kind", ["value", "classes"])
@pytest.mark.parametrize("rows", range(400, 404))
def test_a_frame_that_would_magnify_rounding_errors_is_refused_or_harmless(kind, rows):
    layout, site = LAYOUTS[kind], people(LAYOUTS[kind], rows, 0)
    honest = frame_for(layout, SETTINGS)

    def cancelling(size):
        axes, weights = honest.model.axes.copy(), np.zeros_like(honest.model.weights)
        axes[:, 4:8], weights[:4], weights[4:8] = axes[:, :4], size, -size
        frame = replace(honest, model=replace(honest.model, axes=axes, weights=weights))
        return steps.read_frame(frame.to_arrays(), layout, SETTINGS)

    with pytest.raises(ProtocolError, match="out of range"):
        cancelling(1e20)
    before = draws(site, cancelling(MOST_WEIGHT), SETTINGS)[0]
    after = draws(site.part(np.arange(1, rows)), cancelling(MOST_WEIGHT), SETTINGS, before)[0]
    for query, draw in before.items():
        # The audit's fixed deal shifts every row of the matching. A real deal is random.
        if query is not MATCHING:
            assert np.linalg.norm(draw.sums - after[query].sums) <= draw.sensitivity * (1 + 1e-6), query.name


def test_an_interval_takes_one_number_for_each_row():
    with pytest.raises(ValueError, match="reshape"):
        sums.interval(lambda batch: batch.x[:, :2], 1.0).total(next(people(WIDE, 5, 0).batches()))


def test_a_long_batch_is_summed_in_short_parts():
    site, lengths = people(LAYOUTS["classes"], noise.LONGEST_SUM + 5, 0), []
    summed = sums.interval(lambda batch: lengths.append(len(batch.y)) or batch.x[:, 0], 1.0)
    found = Budget(site.layout, SETTINGS.model_copy(update={"rho": np.inf})).measure(MEANS, site, summed)
    assert lengths == [noise.LONGEST_SUM, 5]
    assert (found.sums[0], found.rows) == (pytest.approx(site.x[:, 0].sum()), site.rows)
