"""The strongest view: the coordinator and all other sites together, who know every row of a site but one.

They must say which of two candidates that row is. They get all that leaves the site, its sample included, and
more: every value that its sampler drew, and which rows it matched. They run the site's steps on each
candidate with those values. If only one run sends what the site sent, that is the answer. Otherwise they take
the likelier candidate, which no other test can beat.
"""

import math
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
from scipy.stats import norm

from kinscore.estimate.frame import FRAME_ROUNDS
from kinscore.privacy import noise
from kinscore.study import steps


@dataclass(frozen=True)
class Guesses:
    right: float
    certain: float
    """The share of trials in which only one candidate gave the bytes that were sent."""
    largest_loss: float
    """The most rho that the noised values of one trial really cost between its candidates."""


def best_allowed(rho):
    """How often the best test tells two Gaussians apart whose distance costs `rho`."""
    return float(norm.cdf(math.sqrt(rho / 2)))


def frames_of(datasets, settings):
    """The frame before each round, and the finished one. The guarantee holds for any, so they stay fixed."""
    frames, released = [None], [None] * len(datasets)
    for round in range(FRAME_ROUNDS):
        released = [
            steps.release_round(d, frames[-1], r, settings) for d, r in zip(datasets, released, strict=True)
        ]
        frames.append(steps.pool_round(datasets[0].layout, frames[-1], round, released, settings))
    return frames


def other_rows(site, strangers, rng):
    """One of the site's own rows, or one of another site's."""
    place, other = rng.integers(site.rows), rng.integers(strangers.rows)
    return site, _with_row(site, place, strangers.x[other], strangers.y[other])


def opposite_rows(site, _strangers, rng):
    """Rows at opposite bounds of every number, and of different classes."""
    place, pair = rng.integers(site.rows), []
    sides = rng.integers(2, size=site.x.shape[1])
    for side, label in ((sides, site.y.min()), (1 - sides, site.y.max())):
        row = site.x[place].copy()
        for i, feature in enumerate(site.layout.features):
            if feature.kind != "category":
                row[i] = (feature.low, feature.high)[side[i]] if feature.kind == "number" else 0
        pair.append(_with_row(site, place, row, label))
    return pair


def _with_row(site, place, row, label):
    x, y = site.x.copy(), site.y.copy()
    x[place], y[place] = row, label
    return replace(site, x=x, y=y)


def _run(dataset, frames, settings, chosen, answers):
    """The bytes that leave, and the exact sums behind each noised value. Missing answers are really drawn."""
    sums, draw = [], noise.add_noise

    def add_noise(asked, *terms):
        if len(answers) == len(sums):
            answers.append(draw(asked, *terms))
        noised, deviation = answers[len(sums)]
        sums.append(asked.copy())
        return noised.copy(), deviation

    def deal(rows, count, replace):
        return np.append(chosen, np.arange(len(chosen), rows))[:count]

    with (
        mock.patch.object(noise, "add_noise", add_noise),
        mock.patch.object(noise, "generator", lambda: SimpleNamespace(choice=deal)),
    ):
        own = None
        for frame in frames[:-1]:
            own = steps.release_round(dataset, frame, own, settings)
        made = steps.finish(dataset, frames[-1], own, settings, lambda: np.sort(chosen[: settings.rows]))
    sent = [*(each.to_arrays() for each in (own, made.summary, made.columns)), vars(made.sample)]
    return [array.tobytes() for arrays in sent for array in arrays.values()], sums


def guess(site, strangers, candidates, settings, trials):
    rng, frames, outcomes = np.random.default_rng(0), frames_of([site, strangers], settings), []
    for _ in range(trials):
        pair, truth = candidates(site, strangers, rng), rng.integers(2)
        chosen, answers = rng.permutation(site.rows), []
        seen, _ = _run(pair[truth], frames, settings, chosen, answers)
        (sent_0, sums_0), (sent_1, sums_1) = (_run(each, frames, settings, chosen, answers) for each in pair)
        evidence = loss = 0.0
        for (noised, deviation), first, second in zip(answers, sums_0, sums_1, strict=True):
            if noised.size:
                evidence += np.sum((noised - first) ** 2 - (noised - second) ** 2) / deviation**2
                loss += np.sum((first - second) ** 2) / (2 * deviation**2)
        certain = sent_0 != sent_1
        outcomes.append(((sent_1 == seen if certain else evidence > 0) == truth, certain, loss))
    right, certain, losses = np.transpose(outcomes)
    return Guesses(right.mean(), certain.mean(), losses.max())
