"""Linear and multinomial logistic regression under a mixture of Gaussian priors.

The rows weigh the priors by Laplace's approximation of their evidence, and the model is the weighted mean of
the modes. So a prior that the rows contradict counts for nothing, and no penalty is left to choose.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from kinscore.arrays import Floats
from kinscore.estimate.regression import corners
from kinscore.symmetric import inverses_and_sizes

_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Priors:
    """Coefficients have the axes (intercept and slopes, output). The outputs are independent."""

    means: Floats
    """With the axes (prior, variant) first. A prior's variants share its covariance."""
    covariances: Floats
    chances: Floats
    """Of each prior and variant."""

    def __add__(self, other: "Priors") -> "Priors":
        return Priors(
            *(np.concatenate([a, b]) for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def chances_of(sums: Floats) -> Floats:
    """Rows by classes, from a row's sums in the coordinates of `corners`."""
    chances: Floats = softmax(corners(sums.shape[1] + 1) @ sums.T, axis=0).T
    return chances


def fit_values(x: Floats, values: Floats, priors: Priors) -> Floats:
    """`x` has a column of ones first, and `values` one column."""
    gram, cross, rows = x.T @ x, x.T @ values, len(x)
    least = 1e-9 * float(np.var(values)) + 1e-12
    variance = float(np.var(values)) / 2 + least
    for _ in range(2 * _ROUNDS):
        model, _, freedom = _weighed(gram / variance, cross / variance, priors)
        variance = float(np.sum((values - x @ model) ** 2)) / max(rows - freedom, 1) + least
    return model


def fit_classes(x: Floats, targets: Floats, priors: Priors, start: Floats | None = None) -> Floats:
    """`x` has a column of ones first, and `targets` holds the corner of each row's class."""
    outputs, points = targets.shape[1], corners(targets.shape[1] + 1)
    model = np.zeros((x.shape[1], outputs))
    counts = np.sum(targets @ points.T + 1 / len(points), axis=0)
    model[0] = np.log(np.maximum(counts, 0) + 0.5) @ points
    if start is not None:
        model = start
    for round in range(start is not None, _ROUNDS):
        chances = chances_of(x @ model)
        # The curvature is averaged over the outputs, which is exact for two classes.
        curvature = x.T * ((1 - np.sum(chances**2, axis=1)) / outputs) @ x
        averaged, best, _ = _weighed(
            curvature, x.T @ (targets - chances @ points) + curvature @ model, priors
        )
        if round < _ROUNDS - 1:
            model = _mode(x, targets, priors.means[best], priors.covariances[best[0]], curvature, model)
    return averaged


def _weighed(curvature: Floats, told: Floats, priors: Priors) -> tuple[Floats, tuple[int, int], float]:
    """For the log likelihood b' told - b' curvature b / 2.

    It gives the posterior mean, the likeliest prior, and the degrees of freedom that the fit takes.
    """
    spread = np.eye(len(told)) + curvature @ priors.covariances
    kept, sizes = inverses_and_sizes(spread)
    left = told - curvature @ priors.means
    steps = (priors.covariances @ kept)[:, None] @ left
    fit = np.sum(priors.means * (told + left) + steps * left, axis=(2, 3))
    logs = (fit - told.shape[1] * sizes[:, None]) / 2 + np.log(priors.chances)
    weights = softmax(logs)
    prior, variant = divmod(int(weights.argmax()), weights.shape[1])
    freedom = len(told) - weights.sum(axis=1) @ np.trace(kept, axis1=1, axis2=2)
    return np.tensordot(weights, priors.means + steps, 2), (prior, variant), float(freedom)


def _mode(
    x: Floats, targets: Floats, mean: Floats, covariance: Floats, curvature: Floats, start: Floats
) -> Floats:
    """Searched in coordinates in which the posterior is nearly round, so that a few steps do."""
    from scipy.optimize import minimize

    points, precision = corners(targets.shape[1] + 1), np.linalg.inv(covariance)
    root = np.linalg.inv(np.linalg.cholesky(precision + curvature)).T
    # Classes by rows: NumPy is slow to reduce a short last axis.
    observed = points @ targets.T + 1 / len(points)

    def objective(flat: Floats) -> tuple[float, Floats]:
        model = start + root @ flat.reshape(start.shape)
        logs, pull = np.dot(points, (x @ model).T), precision @ (model - mean)
        logs -= logs.max(axis=0)
        odds = np.exp(logs)
        totals = odds.sum(axis=0)
        slope = x.T @ ((odds / totals - observed).T @ points) + pull
        loss = np.vdot(pull, model - mean) / 2 - np.vdot(observed, logs) + np.log(totals).sum()
        return float(loss), (root.T @ slope).ravel()

    found = minimize(
        objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options={"gtol": 0.02, "maxiter": 60}
    )
    mode: Floats = start + root @ found.x.reshape(start.shape)
    return mode
