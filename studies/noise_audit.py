"""A lower bound on the privacy loss of the real releases: `python -m studies.noise_audit`.

Two data sets differ in one row, chosen to move a release as far as it can. An auditor who knows both picks a
linear test and a threshold on its own simulation. Then the real release runs many times on each data set.
Clopper-Pearson limits on how often the test fires bound a Renyi divergence from below, and rho-zCDP says that
the divergence of order alpha is at most alpha rho. The bound assumes nothing about the noise's shape.
"""

import argparse
import math
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
from scipy.stats import beta, norm

from kinscore.estimate.columns import ColumnMoments
from kinscore.estimate.frame import FRAME_ROUNDS, Frame, basis_width
from kinscore.privacy import noise
from kinscore.privacy.accounting import shares
from kinscore.privacy.class_sums import release_classes
from kinscore.privacy.directions import release_wide_scatter
from kinscore.privacy.histograms import release_histograms
from kinscore.privacy.matching import release_matching
from kinscore.privacy.release import release_moments
from kinscore.rows import Feature, Layout
from kinscore.score.sample import unit_rows
from kinscore.symmetric import pack
from studies.real_sites import Held, table

RHO = 0.5
CONFIDENCE = 0.99
COLUMNS, ROWS, SCALE = 6, 2000, 0.05
LAYOUT = Layout(tuple(Feature(f"x{i}", f"x{i}", "number") for i in range(COLUMNS)), ("no", "yes"))
OPPOSITE = ([0.0] * 6, [1.0] * 6)
"""The corners of the box move sums furthest."""
ORTHOGONAL = ([1.0, 0.5, 1.0, 0.5, 1.0, 0.5], [0.5, 0.0, 0.5, 0.0, 0.5, 0.0])
"""Rows at right angles move squares and scatters furthest."""
STEPS = {
    "round 0": ((0,), OPPOSITE),
    "round 1": ((1,), ORTHOGONAL),
    "round 2": ((2,), ORTHOGONAL),
    "round 3": ((3,), ORTHOGONAL),
    "classes": ((FRAME_ROUNDS,), ORTHOGONAL),
    "everything": (tuple(range(FRAME_ROUNDS + 1)), ORTHOGONAL),
}
"""The releases of every study, by their rounds."""
ADDED = ("histograms", "scatter without a label", "matching")
MATCHED = 20


def neighbours(extremes):
    """The first row differs, in its class too."""
    rng = np.random.default_rng(0)
    x, y = 0.5 + SCALE * rng.standard_normal((ROWS, COLUMNS)), np.arange(ROWS) % 2
    return [
        Held("site", LAYOUT, np.vstack([row, x[1:]]), np.concatenate([[label], y[1:]]))
        for label, row in enumerate(extremes)
    ]


def frames():
    """What the site is handed before each step. The guarantee holds for any frame, so these are fixed."""
    moments = ColumnMoments(*np.outer([0.5, 0, SCALE**2, 0], np.ones(COLUMNS)))
    blank = Frame(LAYOUT, 1, moments, np.zeros((COLUMNS, 0)), np.zeros(0, dtype=np.int64))
    later = range(1, FRAME_ROUNDS + 1)
    return [None, *(replace(blank, rounds=r, basis=np.eye(COLUMNS, basis_width(LAYOUT, r))) for r in later)]


def released(dataset, steps, rho, given):
    """Every noised number that leaves the site in these steps."""
    parts = []
    for step in steps:
        if step < FRAME_ROUNDS:
            parts += release_moments(dataset, given[step], step, rho).to_arrays().values()
        else:
            found = release_classes(dataset, given[step], rho)
            parts += [found.counts, found.means, pack(found.covariances), pack(found.axes)]
    return np.concatenate([np.ravel(part) for part in parts])


def of_stand_ins(name):
    """A release that stand-ins add, at a cost of `RHO`, and the neighbours that move it furthest."""
    frame = frames()[2]
    if name == "histograms":
        return lambda site: release_histograms(site, frame, RHO)[0].ravel(), neighbours(OPPOSITE)
    if name == "scatter without a label":
        frame = replace(frame, layout=replace(LAYOUT, classes=("all",), labelled=False))
        return lambda site: release_wide_scatter(site, frame, RHO)[0], neighbours(ORTHOGONAL)
    # Every row has a twin, until one is replaced by its opposite. All rows are matched.
    twins, y = np.ones((MATCHED, COLUMNS)), np.zeros(MATCHED, dtype=np.int64)
    pair = [Held("site", LAYOUT, np.vstack([row, twins[1:]]), y) for row in OPPOSITE]
    stand_ins = unit_rows(np.random.default_rng(0).standard_normal(twins.shape))
    return lambda site: np.array([release_matching(site, frame, stand_ins, RHO).of_rows]), pair


def of_every_study(name):
    """One of `STEPS` at the budget that makes its stated cost `RHO`, and its neighbours."""
    steps, extremes = STEPS[name]
    share, given = shares(LAYOUT), frames()
    parts = (*share.rounds, share.rough_classes + share.fine_classes)
    rho = RHO / math.fsum(parts[step] for step in steps)
    return lambda site: released(site, steps, rho, given), neighbours(extremes)


@contextmanager
def halved_noise():
    real = noise.add_noise
    with mock.patch.object(noise, "add_noise", lambda sums, reach, *rest: real(sums, reach / 2, *rest)):
        yield


def rehearsed(release, dataset, runs):
    """The auditor's own simulation. Both data sets get the same draws, so their difference is clean."""
    rng = np.random.default_rng(1)

    def add_noise(sums, sensitivity, rho, rows):
        deviation = noise.deviation(sensitivity, rho)
        return sums + deviation * rng.standard_normal(sums.shape), deviation

    with mock.patch.object(noise, "add_noise", add_noise):
        return np.array([release(dataset) for _ in range(runs)])


def linear_test(first, second):
    """Fisher's discriminant, on a shrunk correlation matrix, scaled to a standard deviation of 1."""
    spread = first.std(axis=0)
    noised = spread > 1e-9 * (1 + np.abs(first).max(axis=0))
    trust = len(first) / (len(first) + noised.sum())
    correlation = trust * np.corrcoef(first[:, noised].T) + (1 - trust) * np.eye(noised.sum())
    weights = np.zeros(len(spread))
    gap = (second - first).mean(axis=0)
    weights[noised] = np.linalg.solve(correlation, gap[noised] / spread[noised]) / spread[noised]
    return weights / (first @ weights).std()


def least_rho(hits, false_hits, runs):
    """The least rho that lets a test fire so often on one data set and so seldom on its neighbour."""
    tail = (1 - CONFIDENCE) / 2
    p = beta.ppf(tail, hits, runs - hits + 1) if hits else 0.0
    q = beta.ppf(1 - tail, false_hits + 1, runs - false_hits) if false_hits < runs else 1.0
    if p <= q:
        return 0.0
    alpha = np.linspace(1.001, 8, 200)
    divergence = np.log(p**alpha * q ** (1 - alpha) + (1 - p) ** alpha * (1 - q) ** (1 - alpha)) / (alpha - 1)
    return float(np.max(divergence / alpha))


def audit(name, runs, rehearsals=400):
    """The lower bound for one of `STEPS` or of `ADDED`."""
    release, pair = of_every_study(name) if name in STEPS else of_stand_ins(name)
    first, second = (rehearsed(release, dataset, rehearsals) for dataset in pair)
    weights = linear_test(first, second)
    # Thresholds are fixed before any real run. This one is near the best for shifts of 1 to 2.
    threshold = ((first + second) @ weights).mean() / 2 + norm.ppf(0.6)
    false_hits, hits = (sum(release(dataset) @ weights > threshold for _ in range(runs)) for dataset in pair)
    return least_rho(hits, false_hits, runs)


def lines(names, runs):
    for name in names:
        honest = audit(name, runs)
        with halved_noise():
            halved = audit(name, runs)
        yield [name, f"{RHO:g}", f"{honest:.2f}", f"{halved:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="on each of the two data sets")
    parser.add_argument("--releases", nargs="+", choices=[*STEPS, *ADDED], default=[*STEPS, *ADDED])
    arguments = parser.parse_args()
    header = ["release", "stated rho", "lower bound", "with the noise halved"]
    table(header, lines(arguments.releases, arguments.runs))


if __name__ == "__main__":
    main()
