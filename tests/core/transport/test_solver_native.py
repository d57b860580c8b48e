"""The compiled solver against the NumPy one, and its claims against the full kernel."""

import os
import shutil
import sysconfig
from dataclasses import replace

import numpy as np
import pytest

from kinscore.transport import solver, solver_native
from kinscore.transport.kernel import Problem, measure

compiled = pytest.mark.skipif(not solver_native.BUILT, reason="the compiled solver is not built")


def drawn(seed, sizes=(1, 2, 17, 63, 64, 65, 200, 201)):
    """A pair's two problems, and an epsilon. The sizes straddle the widths of the vector loops."""
    random = np.random.default_rng(seed)
    columns, classes = random.choice([1, 2, 8, 100]), random.choice([1, 2, 5, 30])
    centres = random.normal(size=(6, columns))

    def site(rows):
        x = random.normal(size=(rows, columns))
        x = [x, (x > 1) * 1.0, centres[random.integers(6, size=rows)] + 0.05 * x][seed % 3]
        mix = random.dirichlet(np.ones(classes))
        return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-9), random.choice(
            classes, rows, p=mix
        )

    (a, classes_a), (b, classes_b) = (site(rows) for rows in sorted(random.choice(sizes, 2), reverse=True))
    share = random.choice([0, 1 / 6, 1 / 3, 1 / 3, 1 / 2])
    labels = (1 - 2 * share) * random.random((classes, classes))
    first = Problem((a @ b.T).astype(random.choice(["f4", "f8"])), classes_a, classes_b, share, labels)
    second = replace(first, labels=np.where(np.eye(classes), labels, 1 - 2 * share))
    return [first, second], random.choice([1e-5, 1e-4, 1e-3, 1e-3, 0.02, 10])


def test_it_is_built_wherever_there_is_a_compiler():
    """The build is optional, so a fault in it would otherwise only skip the tests below."""
    command = os.environ.get("CC") or sysconfig.get_config_var("CC")
    headers = shutil.which("Python.h", os.R_OK, sysconfig.get_path("include"))
    if not (command and headers and shutil.which(command.split()[0])):
        pytest.skip("there is no C compiler, or no Python headers")
    assert solver_native.BUILT, "run `pip install -v -e .` and read the compiler's message"


@compiled
@pytest.mark.parametrize("seed", range(60))
def test_the_reported_error_bounds_the_error_on_the_full_kernel(seed):
    problems, epsilon = drawn(seed)
    found = solver_native.solve(problems, epsilon, portable=seed % 2 == 0)
    for problem, (transport, potential) in zip(problems, found, strict=True):
        full = measure(problem, potential, epsilon)
        assert full.marginal_error <= transport.marginal_error <= 1e-5
        assert transport.label_cost == pytest.approx(full.label_cost, abs=1e-6)


@compiled
@pytest.mark.parametrize("seed", range(100, 130))
def test_cold_and_warm_solves_agree_with_numpy(seed):
    problems, epsilon = drawn(seed)
    for problem, (transport, _) in zip(problems, solver_native.solve(problems, epsilon), strict=True):
        reference, _ = solver.solve(problem, epsilon)
        assert reference.marginal_error <= 1e-5
        assert transport.cost == pytest.approx(reference.cost, abs=1e-6)


@compiled
def test_a_kernel_that_outgrows_its_first_allocation_is_kept_whole():
    random = np.random.default_rng(0)
    classes = np.zeros(700, np.int64)
    problem = Problem(random.uniform(-1, 1, (700, 700)), classes, classes, 1 / 3, np.zeros((1, 1)))
    ((transport, _),) = solver_native.solve([problem], 0.05)
    assert transport.cost == pytest.approx(solver.solve(problem, 0.05)[0].cost, abs=1e-6)


@compiled
@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("size", [30, 65, 100])
def test_costs_that_are_not_numbers_fail_and_do_not_crash(poison, size):
    (problem, _), _ = drawn(0, sizes=[size])
    problem.cosines[3:] = poison
    ((transport, _),) = solver_native.solve([replace(problem, feature_share=1 / 3)], 1e-3)
    assert transport.marginal_error == np.inf


@compiled
@pytest.mark.parametrize(
    "change",
    [
        {"row_classes": np.full(17, 30)},
        {"column_classes": np.full(17, -1)},
        {"row_classes": np.zeros(16, np.int64)},
        {"labels": np.zeros(4)},
    ],
)
def test_arrays_that_do_not_fit_are_refused_before_any_is_read(change):
    (problem, _), _ = drawn(0, sizes=[17])
    with pytest.raises(ValueError, match="do not describe"):
        solver_native.solve([replace(problem, **change)], 1e-3)
