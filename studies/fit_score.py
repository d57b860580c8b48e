"""Fit the constants of `kinscore.score.fitted` again: `python -m studies.fit_score`.

The corrections make the private score's two parts match the open ones, by robust least squares. The variances
then make the errors of the excess most likely, as normal ones. No folder of `institutions` takes part.
"""

from dataclasses import asdict, astuple, replace

import numpy as np
from scipy.optimize import least_squares, minimize

from kinscore.privacy.noise import rehearsal
from kinscore.score.fitted import Corrections, Variances
from kinscore.score.uncertainty import baseline
from kinscore.settings import Settings
from studies.trials import FITTED_ON, trials

RUNS = {
    ("cut", 0.5): 4,
    ("cut", 0.25): 2,
    ("cut", 0.1): 1,
    ("cut", 2): 1,
    ("whole", 0.5): 2,
    ("whole", 0.1): 1,
}
USUAL_ERROR = 0.005


def gathered(folders=FITTED_ON, runs=RUNS):
    with rehearsal(0):
        return {
            (folder, kind, rho): trials(folder, Settings(rho=rho, seed=0), count, kind, most=10)
            for folder in folders
            for (kind, rho), count in runs.items()
        }


def fitted_corrections(pairs):
    def errors(values):
        found = [
            replace(alike, corrections=Corrections(*values)).corrected(t.transports[0]) for alike, t in pairs
        ]
        labels = [
            each.label_cost - t.exact.score * t.exact.label_share
            for each, (_, t) in zip(found, pairs, strict=True)
        ]
        return np.append(
            labels,
            np.subtract(
                [each.cost - t.exact.score for each, (_, t) in zip(found, pairs, strict=True)], labels
            ),
        )

    start = astuple(Corrections())
    return Corrections(*least_squares(errors, start, loss="soft_l1", f_scale=USUAL_ERROR, ftol=1e-4).x)


def fitted_variances(pairs):
    """The variance is linear in them, so each term is worked out once."""

    def variances(values):
        return np.array(
            [replace(a, variances=Variances(*values)).noise_variance(t.transports[0]) for a, t in pairs]
        )

    size = len(astuple(Variances()))
    known = variances(np.zeros(size))
    terms = np.array([variances(unit) - known for unit in np.eye(size)])
    known += [alike.sampling_variance(t.transports[0]) for alike, t in pairs]
    squares = np.array([alike.excess(t.transports[0]) - t.exact.excess for alike, t in pairs]) ** 2

    def surprise(logs):
        total = known + np.exp(logs) @ terms
        return np.mean(np.log(total) + squares / total)

    return Variances(*np.exp(minimize(surprise, np.full(size, -3.0)).x))


def fit(found):
    pairs = [(baseline(*trial.summaries, 1 / 3, 1 / 3), trial) for group in found.values() for trial in group]
    corrections = fitted_corrections(pairs)
    return corrections, fitted_variances([(replace(alike, corrections=corrections), t) for alike, t in pairs])


if __name__ == "__main__":
    for constants in fit(gathered()):
        print(
            type(constants).__name__,
            *(f"{name} = {value:.2g}" for name, value in asdict(constants).items()),
            sep="\n  ",
        )
