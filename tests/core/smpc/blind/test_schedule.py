from itertools import combinations_with_replacement

import numpy as np
import pytest

from kinscore.errors import ProtocolError
from kinscore.smpc.blind.formats import Format
from kinscore.smpc.blind.schedule import INPUT_RING, QUARTIC, Schedule
from kinscore.smpc.blind.traffic import traffic
from kinscore.smpc.shape import PairShape

# The formats change where a size, or the ratio of the two, passes a power of two.
SIZES = sorted({min(2**power + step, 2000) for power in range(1, 12) for step in (-1, 0, 1)})


def test_every_ring_is_wide_enough_at_every_size():
    for rows in combinations_with_replacement(SIZES, 2):
        s = Schedule(PairShape(*rows, 1, 1), 1, 1)
        forms = [form for form in vars(s).values() if isinstance(form, Format)]
        assert all(form.dropped >= 0 and form.needs <= 64 and form.width <= form.ring <= 64 for form in forms)
        assert s.quadratic.needs <= s.cost.ring
        assert max(s.cost.needs, s.weighted.needs, s.totals.needs) <= INPUT_RING
        assert s.barycentre_sums.needs <= 63


def test_the_polynomial_stays_in_its_bounds_and_distorts_no_cost_by_more_than_0_0003():
    s = Schedule(PairShape(9, 9, 1, 1), 1, 1)
    x = np.linspace(s.cost.bounds[0] - 0.0004, s.cost.bounds[1] + 0.0004, 10_000)
    y = (x + QUARTIC[0]) * x + QUARTIC[1]
    p = (y + x + QUARTIC[2]) * y + QUARTIC[3]
    for values, form, slack in ((y, s.quadratic, 0.001), (p, s.quartic, 0.003), (p**2, s.root, 0.03)):
        assert form.bounds[0] < values.min() - slack
        assert values.max() + slack < form.bounds[1]
    assert (p.max() ** 2 + 0.03) ** 2 / 2**s.first_halvings < s.first_kernel.bounds[1]
    assert np.ptp(-0.128 * np.log(p**4) - x) / 2 < 0.0003


def test_a_score_at_the_default_size_stays_within_its_budget():
    cost = traffic(PairShape(1000, 1000, 30, 2), solves=1, effort=1)
    assert cost.bytes < 1.5e9
    assert cost.round_trips < 2000
    assert traffic(PairShape(1000, 1000, 30, 2), solves=2, effort=1).round_trips == cost.round_trips


@pytest.mark.parametrize("rows", [(2, 2), (2, 2000), (2000, 2), (2000, 2000)])
@pytest.mark.parametrize(("features", "classes"), [(1, 1), (1, 100), (4096, 100)])
def test_no_message_passes_the_size_that_the_driver_accepts(rows, features, classes):
    limit = 32 * rows[0] * rows[1] + 32 * sum(rows) * (features + classes) + 2**20
    assert traffic(PairShape(*rows, features, classes), solves=4, effort=4).largest_message <= limit


@pytest.mark.parametrize(("rows", "solves", "effort"), [(2001, 1, 1), (9, 0, 1), (9, 5, 1), (9, 1, 5)])
def test_terms_past_the_limits_are_refused(rows, solves, effort):
    with pytest.raises(ProtocolError, match="Blind mode takes from 1 to"):
        Schedule(PairShape(rows, 9, 1, 1), solves, effort)
