"""Fit the constants of `kinscore.score.fitted` again: `python -m studies.fit_interval`.

It prints each beside the value in use, and changes no file. The noise is NumPy's, with a seed. The constants
for real rows decide released results, so a new value of one of them is a change of those results.
"""

import argparse
import math
from dataclasses import replace

import numpy as np

from kinscore.score.fitted import FITTED
from kinscore.score.uncertainty import baseline
from kinscore.score.weights import cost_shares
from kinscore.settings import Settings
from studies.real_sites import table
from studies.trials import TUNED_ON, Case, numpy_noise, trials

LEVEL = 0.9
WANTED, SHORTFALL_WEIGHT = 0.97, 10
"""A data set pays for coverage below this. It is above `LEVEL`, as other data will be harder than these."""
LABELLED_RHOS = {0.5: 1.0, 2.0: 0.3, 0.1: 0.3, 0.01: 0.1}
UNLABELLED_RHOS = {0.5: 0.3, 0.02: 0.1}
"""Each with its weight, which is also its share of the runs."""
STEPS = (2.0, 2.0, 1.4, 1.15)


def score_loss(pairs):
    """Mean absolute errors of the score and of the excess. The offset keeps easy data from deciding."""
    errors = [
        (
            alike.as_real(trial.transports[0]).cost - trial.exact.score,
            alike.excess(trial.transports[0]) - truth,
        )
        for alike, trial, truth in pairs
    ]
    return math.log(np.abs(errors).mean() + 0.03)


def interval_loss(intervals, truths):
    """Winkler's score: the width, and a penalty for each miss that makes the true quantiles the best."""
    low, high = np.transpose(intervals)
    miss = np.maximum(low - truths, 0) + np.maximum(truths - high, 0)
    shortfall = max(WANTED - np.mean(miss == 0), 0)
    return math.log(np.mean(high - low + 2 / (1 - LEVEL) * miss) + 1e-3) + SHORTFALL_WEIGHT * shortfall


def excess_loss(pairs):
    scores = [(alike, trial.transports[0]) for alike, trial, _ in pairs]
    found = [alike.excess_interval(alike.excess(score), score.label_cost) for alike, score in scores]
    return interval_loss([(each.low, each.high) for each in found], np.array([pair[2] for pair in pairs]))


def conflict_loss(pairs):
    solves = [(alike, trial.transports[0], trial.transports[-1]) for alike, trial, _ in pairs]
    found = [alike.conflict_interval(alike.conflict(a, b), a.label_cost) for alike, a, b in solves]
    truths = [(trial.exact.label_conflict or 0.0) * bool(truth) for _, trial, truth in pairs]
    return interval_loss(found, np.array(truths))


STAGES = {
    "real": [
        (
            excess_loss,
            "class_variance floor_variance shift_variance curve_deviation mix_cost blur_deviation blur_pull "
            "blur_power hidden_rate hidden_pull seen_pull",
        ),
        (conflict_loss, "mix_deviation conflict_deviation conflict_exponent"),
    ],
    "stand-in": [
        (
            score_loss,
            "usual_floor_change floor_change_spread fading_power feature_noise_cost mix_noise_cost "
            "class_distance_hidden",
        ),
        (
            excess_loss,
            "model_floor_deviation model_shift_deviation mean_variance label_space_variance mean_pull "
            "correlation_pull model_pull",
        ),
    ],
}


def groups(sample, folders, runs):
    """For each data set and budget, its weight and its pairs. Between halves the true excess is 0."""
    for folder in folders:
        for labelled, rhos in ((True, LABELLED_RHOS), (False, UNLABELLED_RHOS)):
            shares = cost_shares(Case(folder, labelled=labelled).datasets()[0].layout, Settings())
            for rho, weight in rhos.items():
                settings = Settings(rho=rho, sample=sample, forecast=sample == "stand-in")
                for halves in (False, True):
                    found = trials(
                        folder, settings, math.ceil(runs * weight), halves=halves, labelled=labelled
                    )
                    pairs = [
                        (baseline(*t.summaries, *shares), t, 0 if halves else t.exact.excess) for t in found
                    ]
                    yield weight / (1 + halves), pairs


def fit(found, stages):
    """Scale one constant at a time, by ever smaller steps, and keep each step that lowers the loss."""

    def total(loss, fitted):
        return sum(
            weight * loss([(replace(alike, fitted=fitted), *rest) for alike, *rest in pairs])
            for weight, pairs in found
        )

    best = FITTED
    for loss, names in stages:
        least = total(loss, best)
        for step in STEPS:
            for name in names.split():
                for factor in (step, 1 / step):
                    tried = replace(best, **{name: getattr(best, name) * factor})
                    if (value := total(loss, tried)) < least:
                        best, least = tried, value
                        break
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", choices=STAGES, default="stand-in")
    parser.add_argument("--folders", nargs="+", default=TUNED_ON)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    with numpy_noise(0):
        found = list(groups(arguments.sample, arguments.folders, arguments.runs))
    best = fit(found, STAGES[arguments.sample])
    names = [name for _, names in STAGES[arguments.sample] for name in names.split()]
    lines = ([name, f"{getattr(FITTED, name):.2g}", f"{getattr(best, name):.2g}"] for name in names)
    table(["constant", "in use", "fitted again"], lines)


if __name__ == "__main__":
    main()
