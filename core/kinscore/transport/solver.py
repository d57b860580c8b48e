"""The fast solver in NumPy and SciPy: the reference for the compiled one, and its stand-in.

Epsilon falls by 4 a stage. Each stage truncates the kernel K, then climbs the concave semi-dual

    F(x) = mean(x) - mean(log(K exp(x)))

where x is the potential's move, in units of epsilon. The gradient of F is what each column lacks.
"""

import math
from collections.abc import Callable

import numpy as np

from kinscore.arrays import Floats
from kinscore.transport.kernel import TOLERANCE, Kernel, Problem, measure
from kinscore.transport.problem import Transport

_FIRST_EPSILON = 0.05
_STAGE_RATIO = 4
_STAGE_TOLERANCE = 0.01
_STAGE_DEPTH = 12.0
_DRIFT = 6.0
"""How far x may go before the entries left out could matter, so that the kernel must be rebuilt."""
_REBUILDS = 20
_NEWTON_STEPS = 60
_GRADIENT_STEPS = 300


def solve(problem: Problem, epsilon: float) -> tuple[Transport, Floats]:
    """The best plan found and its column potential. The caller judges the marginal error."""
    m = problem.cosines.shape[1]
    stages = max(0, math.ceil(math.log(_FIRST_EPSILON / epsilon, _STAGE_RATIO)))
    depth = math.log(m / TOLERANCE) + 2
    # Rough stages nearly always do. But a sliver of mass that must cross a wide gap hides under their
    # tolerance, and its way grows 4 times longer with each stage. The second try leaves it no room.
    for rough in ((_STAGE_DEPTH, min(_STAGE_TOLERANCE, 1 / m)), (depth, TOLERANCE / 20)):
        potential = np.zeros(m)
        for stage in range(stages, 0, -1):
            potential = _stage(problem, potential, epsilon * _STAGE_RATIO**stage, *rough)
        potential = _stage(problem, potential, epsilon, depth, TOLERANCE / 20)
        transport = measure(problem, potential, epsilon)
        if transport.marginal_error <= TOLERANCE:
            break
    return transport, potential


def _stage(problem: Problem, potential: Floats, epsilon: float, depth: float, tolerance: float) -> Floats:
    for _ in range(_REBUILDS):
        kernel = Kernel(problem, potential, epsilon, depth)
        move, converged = _climb(kernel, tolerance)
        potential = kernel.potential + epsilon * move
        del kernel  # Two dense kernels at once would double the peak memory.
        # After a long move the entries left out may matter, so only a short one ends the last stage.
        if converged and (tolerance > TOLERANCE or np.ptp(move) < _DRIFT / 2):
            break
    return potential


def _climb(kernel: Kernel, tolerance: float) -> tuple[Floats, bool]:
    """Alternate Sinkhorn sweeps and Newton steps, until the columns are right or x has drifted."""
    n, m = kernel.shape
    scaling = np.ones(m)
    for _ in range(_NEWTON_STEPS):
        for _ in range(2):
            scaling = 1 / (m * kernel.transpose_times(1 / (n * kernel.times(scaling))))
        sums = kernel.times(scaling)
        received = scaling * kernel.transpose_times(1 / (n * sums))
        move = np.log(scaling)
        if np.abs(move - move.mean()).max() > _DRIFT:
            break
        if np.abs(received - 1 / m).sum() <= tolerance:
            return move, True
        direction = _newton_direction(kernel, scaling, sums, received)
        scaling *= np.exp(_line_search(kernel, scaling, sums, 1 / m - received, direction))
    return np.log(scaling), False


def _newton_direction(kernel: Kernel, scaling: Floats, sums: Floats, received: Floats) -> Floats:
    """Solve `(diag(received) - n P' P + damping) d = gradient`, roughly.

    The Hessian is singular along a constant, and nearly so wherever the plan falls into blocks. Damping in
    proportion to the error keeps those moves short, and fades as the solution nears.
    """
    n, m = kernel.shape
    gradient = 1 / m - received
    damped = received + 0.1 * np.abs(gradient).mean()
    weights = 1 / (n * sums**2)
    diagonal = damped - scaling**2 * kernel.squared_transpose_times(weights)

    def hessian_times(vector: Floats) -> Floats:
        image: Floats = damped * vector - scaling * kernel.transpose_times(
            weights * kernel.times(scaling * vector)
        )
        return image

    return _conjugate_gradients(hessian_times, diagonal + 1e-4 * damped, gradient)


def _conjugate_gradients(times: Callable[[Floats], Floats], diagonal: Floats, target: Floats) -> Floats:
    # SciPy's `cg` stops on the L2 norm, and its import costs more than a solve.
    solution = np.zeros_like(target)
    residual = target.copy()
    direction = residual / diagonal
    size = residual @ direction
    enough = 0.05 * np.abs(target).sum()
    for _ in range(_GRADIENT_STEPS):
        image = times(direction)
        curvature = direction @ image
        if not curvature > 0:
            break
        solution += size / curvature * direction
        residual -= size / curvature * image
        if np.abs(residual).sum() <= enough:
            break
        scaled = residual / diagonal
        size, previous = residual @ scaled, size
        direction = scaled + size / previous * direction
    return solution


def _line_search(
    kernel: Kernel, scaling: Floats, sums: Floats, gradient: Floats, direction: Floats
) -> Floats:
    """The longest of the halved steps that raises F by a fair part of what its slope promises."""
    step: Floats = np.clip(direction - direction.mean(), -_DRIFT, _DRIFT)
    for _ in range(20):
        # expm1 and log1p keep the gain exact when it is far under the rounding of F itself.
        gain = step.mean() - np.log1p(kernel.times(scaling * np.expm1(step)) / sums).mean()
        if gain > max(0.0, 0.1 * (gradient @ step)):
            return step
        step /= 2
    return np.zeros_like(step)
