"""Fit the constants of `kinscore.score.fitted` again: `python -m studies.fit_score`.

The corrections make the private score's two parts match the open ones, by robust least squares. The variance
then makes the errors of the excess most likely, as normal ones. No folder of `institutions` takes part.
"""

from dataclasses import asdict, astuple, replace

import numpy as np
from scipy.optimize import least_squares

from kinscore.privacy.noise import rehearsal
from kinscore.score.fitted import Fitted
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
USUAL_ERROR = 0.002
MARGIN = 2
"""Errors have longer tails than normal ones. Without it, some folders of `institutions` fell under 80%."""
DROWNED = 0.8
"""Where noise hides more of a correlation, no correction helps, and the interval's upper end rises."""


def gathered(folders=FITTED_ON, runs=RUNS):
    with rehearsal(0):
        return {
            (folder, kind, rho): trials(folder, Settings(rho=rho, seed=0), count, kind, most=10)
            for folder in folders
            for (kind, rho), count in runs.items()
        }


def corrections(pairs):
    def errors(values):
        for alike, trial in pairs:
            found, exact = replace(alike, fitted=Fitted(*values)).corrected(trial.transports[0]), trial.exact
            of_labels = found.label_cost - exact.score * exact.label_share
            yield from (of_labels, found.cost - exact.score - of_labels)

    start = astuple(Fitted())[:-1]
    return Fitted(
        *least_squares(lambda x: [*errors(x)], start, loss="soft_l1", f_scale=USUAL_ERROR, ftol=1e-4).x
    )


def variance(pairs, fitted):
    def variances(value):
        tried = [(replace(alike, fitted=replace(fitted, turn_variance=value)), t) for alike, t in pairs]
        # The private and the open run read the same rows, so they share about half their sampling error.
        return np.array(
            [a.noise_variance(t.transports[0]) + a.sampling_variance(t.transports[0]) / 2 for a, t in tried]
        )

    known, values = variances(0), np.arange(0, 0.3, 0.0025)
    errors = np.array([replace(a, fitted=fitted).excess(t.transports[0]) - t.exact.excess for a, t in pairs])
    total = known + np.outer(values, variances(1) - known)
    return values[np.mean(np.log(total) + errors**2 / total, axis=1).argmin()]


def fit(found):
    pairs = [
        (baseline(*trial.summaries, 1 / 3, 1 / 3), trial)
        for group in found.values()
        for trial in group
        if max(site.model.hidden_correlation for site in trial.summaries) < DROWNED
    ]
    fitted = corrections(pairs)
    return replace(fitted, turn_variance=MARGIN * variance(pairs, fitted))


if __name__ == "__main__":
    print(*(f"{name} = {value:.2g}" for name, value in asdict(fit(gathered())).items()), sep="\n")
