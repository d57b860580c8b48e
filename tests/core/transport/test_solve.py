"""`solve` against POT and closed forms."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from kinscore.errors import InputError, SolverError
from kinscore.transport import solve as cost
from kinscore.transport import solver_native, solver_pot
from kinscore.transport.problem import Costs, Transport
from kinscore.transport.solve import solve

APART = Costs(1 / 3, (1 - np.eye(2))[None] / 3)


def cosines_of(a, b):
    a, b = (x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300) for x in (a, b))
    return a @ b.T


def pair(n, m, *, columns=8, mixes=(0.5, 0.5), shape=lambda x: x, seed=0):
    random = np.random.default_rng(seed)
    a, b = shape(random.normal(size=(n, columns))), shape(random.normal(0.3, size=(m, columns)))
    classes = [
        (np.arange(size) < mix * size).astype(np.int64) for size, mix in zip((n, m), mixes, strict=True)
    ]
    return cosines_of(a, b), *classes


def matrix(cosines, classes_a, classes_b, costs=APART):
    return costs.feature_share * (1 - cosines.astype(float)) + costs.labels[0][np.ix_(classes_a, classes_b)]


def by_sinkhorn(costs, epsilon):
    plan = ot.sinkhorn([], [], costs - costs.min(), epsilon, stopThr=1e-8, numItermax=200_000)
    assert np.abs(plan.sum(axis=0) - 1 / plan.shape[1]).sum() < 1e-6
    return np.vdot(plan, costs)


def with_zero_rows(x):
    x[::3] = 0
    return x


HARD = {
    "one row": pair(1, 300),
    "one column": pair(300, 1),
    "two against a thousand": pair(2, 1000),
    "fifty against a thousand": pair(50, 1000),
    "a thousand against fifty": pair(1000, 50),
    "sizes one apart": pair(100, 101, columns=100),
    "binary columns": pair(200, 150, columns=5, shape=lambda x: (x > 0.5) * 1.0),
    "duplicate rows": pair(120, 150, shape=lambda x: x[np.arange(len(x)) % 7]),
    "zero rows": pair(120, 150, shape=with_zero_rows),
    "one feature": pair(120, 150, columns=1),
    "two features": pair(200, 200, columns=2),
    "unlike class mixes": pair(200, 170, mixes=(0.1, 0.8)),
    "one row must cross": pair(200, 200, mixes=(0.1, 0.105)),
    "a sliver must cross": pair(199, 200, mixes=(0.005, 0.005)),
    "a class that one site lacks": pair(150, 130, mixes=(0, 0.4)),
}


SLOW_FOR_SINKHORN = {"sizes one apart", "duplicate rows", "one row must cross", "a sliver must cross"}


@pytest.fixture(params=["compiled", "numpy"])
def each_solver(request, monkeypatch):
    """One solver alone. Otherwise a stand-in could quietly pass a test in its place."""

    def gave_up(*_):
        pytest.fail(f"the {request.param} solver gave up")

    monkeypatch.setattr(solver_pot, "fallback", gave_up)
    if request.param == "numpy":
        monkeypatch.setattr(solver_native, "BUILT", False)
    elif solver_native.BUILT:
        monkeypatch.setattr(cost.reference, "solve", gave_up)
    else:
        pytest.skip("the compiled solver is not built")


@cache
def expected(case, epsilon):
    costs = matrix(*HARD[case])
    return by_sinkhorn(costs, epsilon) if epsilon else ot.emd2([], [], costs)


@pytest.mark.parametrize("epsilon", [4e-3, 0.1, 10])
@pytest.mark.parametrize("case", [name for name in HARD if name not in SLOW_FOR_SINKHORN])
@pytest.mark.usefixtures("each_solver")
def test_agrees_with_sinkhorn(case, epsilon):
    (found,) = solve(*HARD[case], APART, regularisation=epsilon)
    assert found.marginal_error <= 1e-5
    assert found.cost == pytest.approx(expected(case, epsilon), abs=5e-6)


@pytest.mark.parametrize("epsilon", [1e-5, 1e-4, 1e-3])
@pytest.mark.parametrize("case", HARD)
@pytest.mark.usefixtures("each_solver")
def test_small_epsilon_is_within_the_entropy_bound_of_the_exact_cost(case, epsilon):
    (found,) = solve(*HARD[case], APART, regularisation=epsilon)
    assert found.marginal_error <= 1e-5
    assert -1e-5 <= found.cost - expected(case, 0) <= epsilon * np.log(min(HARD[case][0].shape)) + 1e-5


@pytest.mark.usefixtures("each_solver")
def test_agrees_with_sinkhorn_at_the_default_epsilon():
    problem = pair(150, 200, columns=4, mixes=(0.2, 0.4))
    assert solve(*problem, APART)[0].cost == pytest.approx(by_sinkhorn(matrix(*problem), 1e-3), abs=5e-6)


@pytest.mark.parametrize("cosine", [-1.0, 0.0, 1.0])
@pytest.mark.usefixtures("each_solver")
def test_a_constant_cost_is_its_own_score(cosine):
    (found,) = solve(np.full((70, 90), cosine), np.zeros(70, int), np.zeros(90, int), APART)
    assert found.cost == pytest.approx((1 - cosine) / 3, abs=1e-7)


@pytest.mark.usefixtures("each_solver")
def test_a_site_against_itself_scores_zero():
    x = np.random.default_rng(0).normal(size=(200, 30))
    classes = np.arange(200) % 2
    (found,) = solve(cosines_of(x, x) * (1 + 1e-6), classes, classes, APART)
    assert 0 <= found.cost < 1e-7


@pytest.mark.parametrize("solver", ["fast", "exact"])
@pytest.mark.usefixtures("each_solver")
def test_the_label_cost_is_the_mass_that_must_change_class(solver):
    _, a, b = pair(200, 100, mixes=(0.1, 0.7))
    (found,) = solve(np.zeros((200, 100)), a, b, APART, solver=solver)
    assert found.label_cost == pytest.approx(0.6 / 3, abs=5e-6)
    assert found.cost == pytest.approx(1 / 3 + 0.6 / 3, abs=5e-6)


def test_the_exact_solver_finds_the_best_assignment():
    problem = pair(80, 80)
    costs = matrix(*problem)
    best = costs[linear_sum_assignment(costs)].mean()
    assert solve(*problem, APART, solver="exact", regularisation=10)[0].cost == pytest.approx(best, abs=1e-12)


@pytest.mark.usefixtures("each_solver")
def test_each_table_of_label_costs_gets_its_own_solve():
    problem = pair(150, 120, mixes=(0.2, 0.5))
    labels = np.array([[[0.01, 0.1], [0.05, 0.02]], [[0.01, 1 / 3], [1 / 3, 0.02]], np.zeros((2, 2))])
    labels = labels[[0, 1, 2, 0]]
    together = solve(*problem, Costs(1 / 3, labels))
    alone = [solve(*problem, Costs(1 / 3, table[None]))[0] for table in labels]
    assert [t.cost for t in together] == pytest.approx([t.cost for t in alone], abs=3e-6)
    assert together[2].cost < together[0].cost < together[1].cost


@given(st.integers(1, 80), st.integers(1, 80), st.integers(1, 12), st.integers(0, 999))
def test_neither_the_order_of_sites_nor_of_rows_matters(n, m, columns, seed):
    cosines, a, b = pair(n, m, columns=columns, mixes=(0.3, 0.6), seed=seed)
    labels = np.random.default_rng(seed).random((1, 2, 2)) / 3
    order = np.random.default_rng(seed).permutation(n)
    (found,) = solve(cosines, a, b, Costs(1 / 3, labels))
    (swapped,) = solve(cosines[order].T, b, a[order], Costs(1 / 3, labels.transpose(0, 2, 1)))
    assert 0 <= found.label_cost <= found.cost <= 1
    assert swapped.cost == pytest.approx(found.cost, abs=2e-6)


@pytest.mark.usefixtures("each_solver")
def test_float32_cosines_give_the_same_score_and_are_left_alone():
    cosines, a, b = pair(120, 150)
    narrow = cosines.astype(np.float32)
    narrow.flags.writeable = False
    assert solve(narrow, a, b, APART)[0].cost == pytest.approx(solve(cosines, a, b, APART)[0].cost, abs=2e-6)
    assert np.array_equal(narrow, cosines.astype(np.float32))


def test_any_memory_layout_and_integer_width_is_read_alike():
    cosines, a, b = pair(60, 70)
    strided = np.asfortranarray(np.repeat(cosines, 2, axis=1))[:, ::2]
    assert solve(strided, a.astype(np.uint8), b.astype(np.int32), APART) == solve(cosines, a, b, APART)


@pytest.mark.usefixtures("each_solver")
def test_threads_do_not_disturb_each_other():
    problems = [pair(150, 140, seed=seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        threaded = list(pool.map(lambda problem: solve(*problem, APART), problems))
    assert threaded == [solve(*problem, APART) for problem in problems]


@pytest.fixture
def broken_fast_solver(monkeypatch):
    def give_up(problem, *_):
        return Transport(0.0, 0.5, 0.0), np.full(problem.cosines.shape[1], np.nan)

    monkeypatch.setattr(solver_native, "BUILT", False)
    monkeypatch.setattr(cost.reference, "solve", give_up)


def test_numpy_takes_over_a_solve_that_the_compiled_solver_fails(monkeypatch):
    problem = pair(60, 70, columns=4, mixes=(0.2, 0.5))
    monkeypatch.setattr(solver_native, "BUILT", True)
    monkeypatch.setattr(solver_native, "solve", lambda *_: [(Transport(np.nan, np.inf, np.nan), None)])
    monkeypatch.setattr(solver_pot, "fallback", None)
    (found,) = solve(*problem, APART, regularisation=0.02)
    assert found.cost == pytest.approx(by_sinkhorn(matrix(*problem), 0.02), abs=5e-6)


def test_falls_back_to_pot_at_the_same_epsilon(broken_fast_solver):
    problem = pair(20, 70, columns=4, mixes=(0.2, 0.53))
    (found,) = solve(*problem, APART)
    assert found.marginal_error <= 1e-5
    assert found.cost == pytest.approx(by_sinkhorn(matrix(*problem), 1e-3), abs=1e-5)


def test_a_fallback_that_does_not_converge_is_an_error(broken_fast_solver, monkeypatch):
    monkeypatch.setattr(solver_pot, "_FALLBACK_WORK", 1)
    with pytest.raises(SolverError, match=r"did not converge.*Raise the regularisation"):
        solve(*pair(60, 70), APART, regularisation=1e-5)


def test_a_problem_too_large_for_the_fallback_is_an_error(broken_fast_solver, monkeypatch):
    monkeypatch.setattr(solver_pot, "FALLBACK_ENTRIES", 60 * 70 - 1)
    with pytest.raises(SolverError, match=r"marginal error is 5\.0e-01"):
        solve(*pair(60, 70), APART, regularisation=1)


@pytest.mark.filterwarnings("ignore:numItermax")
def test_a_simplex_that_stops_early_is_an_error(monkeypatch):
    monkeypatch.setattr(solver_pot, "_PIVOTS", 5)
    with pytest.raises(SolverError, match="did not converge"):
        solve(*pair(60, 70), APART, solver="exact")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cosines": np.full((3, 4), np.nan)}, "NaN"),
        ({"cosines": np.full((3, 4), 1.5)}, "outside"),
        ({"cosines": np.zeros((4, 3))}, "do not fit"),
        ({"cosines": np.zeros((0, 4)), "classes_a": np.zeros(0, int)}, "at least one row"),
        ({"classes_a": np.array([0, 1, 2])}, "from 0 to 1"),
        ({"classes_b": np.array([0, 1, -1, 0])}, "from 0 to 1"),
        ({"costs": Costs(1 / 3, np.full((1, 2, 2), np.nan))}, "within"),
        ({"costs": Costs(1 / 3, np.ones((1, 2, 2)))}, "within"),
        ({"costs": Costs(1 / 3, np.zeros((2, 2)))}, "one table"),
        ({"regularisation": 0}, "at least"),
        ({"solver": "quick"}, "quick"),
    ],
)
def test_bad_input_is_named(change, message):
    cosines, a, b = pair(3, 4)
    with pytest.raises(InputError, match=message):
        solve(**{"cosines": cosines, "classes_a": a, "classes_b": b, "costs": APART} | change)
