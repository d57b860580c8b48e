"""Fit the constants of `kinscore.score.fitted` again: `python -m studies.fit_score`.

The corrections make the private score's two parts match the open ones, by robust least squares. The variance
is the least at which the interval holds the open excess in `HELD` of every folder's pairs, at the default
rho, with a margin for other data. No folder of `institutions` takes part.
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
HELD, MARGIN = 0.8, 1.5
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


def held(pairs, fitted):
    intervals = [(replace(alike, fitted=fitted).excess_interval(t.transports[0]), t) for alike, t in pairs]
    return np.mean([low <= trial.exact.excess <= high for (low, high), trial in intervals])


def fit(found):
    groups = {key: [(baseline(*t.summaries, 1 / 3, 1 / 3), t) for t in group] for key, group in found.items()}
    clear = (
        (alike, trial)
        for group in groups.values()
        for alike, trial in group
        if max(site.model.hidden_correlation for site in trial.summaries) < DROWNED
    )
    fitted, usual = corrections(list(clear)), [group for (*_, rho), group in groups.items() if rho == 0.5]
    tried = (replace(fitted, turn_variance=variance) for variance in np.arange(0, 1, 0.01))
    least = next(each for each in tried if all(held(group, each) >= HELD for group in usual))
    return replace(least, turn_variance=MARGIN * least.turn_variance)


if __name__ == "__main__":
    print(*(f"{name} = {value:.2g}" for name, value in asdict(fit(gathered())).items()), sep="\n")
