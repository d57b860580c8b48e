import numpy as np
import pytest

from kinscore.smpc.blind.batching import in_parallel
from kinscore.smpc.blind.formats import Format
from kinscore.smpc.blind.operations import set_up
from kinscore.smpc.blind.schedule import Schedule
from kinscore.smpc.party import Role
from kinscore.smpc.shape import PairShape
from tests import in_process

A, B, COORDINATOR = Role


def compute(function, *inputs):
    """Apply `function` to shares of (owner, values, fraction), and reveal what it returns."""

    def party(role):
        runtime = yield from set_up(role, 4096)
        shared = []
        for owner, values, fraction in inputs:
            own = values if role is owner else None
            shared.append((yield from runtime.share(owner, own, values.shape, fraction, 64)))
        return (yield from runtime.reveal((yield from function(runtime, *shared))))

    outcomes = in_process.run({role: in_parallel([party(role)]) for role in Role})
    assert outcomes[A] == outcomes[B] == [None]
    return outcomes[COORDINATOR][0]


def rescaled(values, form):
    # The input has few bits, so that it is exact in floating point.
    fraction = min(form.source, form.fraction + 4)

    def function(runtime, x):
        return runtime.rescale(x.summand().times(1, form.source - fraction), form)

    return compute(function, (A, values, fraction))


@pytest.mark.parametrize(("first", "second"), [(x, y) for x in Role for y in Role])
def test_products_are_exact_whoever_owns_the_factors(first, second):
    x, y = np.random.default_rng(0).integers(-1000, 1000, size=(2, 5, 5)).astype(float)

    def function(runtime, x, y):
        z = yield from runtime.rescale((x + 3).product(y + x, np.matmul) + 7, Format(0, 0, 64))
        return (yield from runtime.rescale((z.factor() + 2).product(z - y), Format(1, 1, 64)))

    z = (x + 3) @ (y + x) + 7
    assert np.array_equal(compute(function, (first, x, 0), (second, y, 0)), (z + 2) * (z - y))


@pytest.mark.parametrize("rows", [(2, 2), (2, 2000), (499, 2000), (2000, 2000)])
def test_no_format_of_the_solver_wraps_at_the_edges_of_its_bounds(rows):
    forms = [f for f in vars(Schedule(PairShape(*rows, 1, 1), 1, 1)).values() if isinstance(f, Format)]
    bounded = [form for form in forms if form.bounds and not form.remap]
    assert len(bounded) >= 10
    for form in bounded:
        step = 2.0 ** -min(form.source, form.fraction + 4)
        low, high = np.ceil(form.bounds[0] / step) * step, np.floor(form.bounds[1] / step) * step
        values = np.repeat([low, high], 2000)
        error = np.abs(rescaled(values, form) - values) * 2.0**form.fraction
        assert error.max() < (1 if form.to_neighbour else 1.5)


def test_guard_bits_leave_most_zeros_alone():
    assert np.mean(rescaled(np.zeros(20_000), Format(20, 0, 30, (0, 1), guard_bits=6)) != 0) < 2**-6


@pytest.mark.parametrize("rounding", [{}, {"to_neighbour": True}, {"guard_bits": 1}])
def test_rounding_has_no_bias(rounding):
    values = np.full(40_000, 5 / 16)
    assert rescaled(values, Format(20, 0, 30, (0, 1), **rounding)).mean() == pytest.approx(5 / 16, abs=0.02)


def test_fair_rounding_keeps_zero_and_turns_nothing_negative():
    values = np.repeat([0, 1 / 16], 5000)
    result = rescaled(values, Format(20, 0, 30, (0, 1), to_neighbour=True))
    assert set(result[:5000]) == {0}
    assert set(result[5000:]) == {0, 1}


def factors(update, target, sums):
    """What `update` makes of a scaling of 3, over 3."""

    def function(runtime, scaling, x):
        scaled = yield from runtime.scale(scaling, update.factor, x.summand().times(1, 42))
        return (yield from runtime.rescale(scaled, Format(scaled.fraction, scaled.fraction, scaled.ring)))

    return compute(function, (B, np.full(len(sums), 3.0), 15), (A, sums * target, 20)) / 3


@pytest.mark.parametrize("columns", [100, 101, 106, 150, 199, 2000])
def test_a_factor_is_positive_and_brings_no_sum_far_past_its_target(columns):
    terms = Schedule(PairShape(100, columns, 1, 1), 1, 1)
    sums = np.concatenate([np.linspace(0, 3.32, 4000), np.repeat([0, 3.32], 1000)])
    for update in {update.factor: update for stage in terms.stages for update in stage}.values():
        found = factors(update, terms.sides[update.axis].target, sums)
        assert 0.19 < found.min() <= found.max() < 2.251
        assert (sums * found).max() < 1.15
    for stage in terms.stages[-2:]:
        newton, last = (factors(update, terms.sides[update.axis].target, sums) for update in stage[-2:])
        assert max((sums * newton).max(), (sums * last).max()) < 1.003
        assert last.max() < (2.001 if stage is terms.stages[-1] else 1.001)


@pytest.mark.parametrize("columns", [100, 101, 150])
def test_a_balanced_sum_keeps_its_scaling_and_a_near_one_is_over_relaxed(columns):
    terms = Schedule(PairShape(100, columns, 1, 1), 1, 1)
    sums = np.repeat([1, 0.99, 1.001], 10_000)
    on, below, above = factors(terms.stages[1][0], terms.sides[0].target, sums).reshape(3, -1)
    assert np.abs(on - 1).max() < 0.001
    assert on.mean() == pytest.approx(1, abs=2e-4)
    assert (below.mean(), above.mean()) == pytest.approx((1.019, 0.9981), abs=2e-4)


def test_a_scaling_is_capped_and_never_raised():
    form = Schedule(PairShape(9, 9, 1, 1), 1, 1).capped_scaling
    values = np.arange(0, 3 * 4096.0)
    result = rescaled(values, form)
    assert result.max() < 4096
    assert np.all(result <= values)
    assert np.all(result >= np.minimum(values, 2816))
    assert np.array_equal(result[values <= 3072], values[values <= 3072])


def test_no_scaling_reaches_the_cap_before_it_is_checked_for_it():
    terms = Schedule(PairShape(9, 9, 1, 1), 1, 1)
    for stage in terms.stages:
        unchecked = [update.axis for update in stage if not update.may_pass_cap]
        assert 2.252 ** max(map(unchecked.count, (0, 1))) < terms.scaling.bounds[1] < 4096
