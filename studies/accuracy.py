"""How far privacy noise moves the score: `python -m studies.accuracy`.

Every run makes the real releases, with OpenDP's noise, and scores the same sampled rows as the open run.
The noise has no seed, so figures move a little between runs of this study.
"""

import argparse
import math
from itertools import combinations

import numpy as np

from kinscore.metric.gaussians import class_distances
from kinscore.metric.sample import embed
from kinscore.metric.weights import weighted_costs
from kinscore.privacy.class_sums import release_classes
from kinscore.settings import Settings
from kinscore.study import local
from kinscore.transport.problem import Costs
from kinscore.transport.solve import solve
from studies.real_sites import sites, table

SETTINGS = Settings(seed=0)
RHOS = (0.1, 0.5, 2.0)
FOLDERS = ("gusto", "lending", "heart", "weather", "brca")
ALSO_IN_TWOS = ("gusto", "lending", "heart")
MOST_PAIRS = 16


def scores(datasets, samples, pairs, rho):
    """One study of these sites. Floors are left out, as they do not touch the score."""
    frame, _ = local.build_frame(datasets, Settings(rho=rho))
    gaussians = {site.name: release_classes(site, frame, rho).gaussians() for site in datasets}
    embedded = {site.name: embed(samples[site.name], frame) for site in datasets}
    found = []
    for a, b in pairs:
        costs = weighted_costs(class_distances(gaussians[a], gaussians[b]), frame.layout, SETTINGS)
        first, second = embedded[a], embedded[b]
        cosines = first.unit.astype(np.float32) @ second.unit.astype(np.float32).T
        only_score = Costs(costs.feature_share, costs.labels[:1])
        found.append(solve(cosines, first.classes, second.classes, only_score)[0].cost)
    return found


def chosen_pairs(names):
    """All pairs, or where those are too many, pairs in which each site stands once."""
    pairs = list(combinations(names, 2))
    return pairs if len(pairs) <= MOST_PAIRS else list(zip(names[::2], names[1::2], strict=False))


def differences(folder, two_at_a_time, rhos, runs):
    """For each rho, private less open scores: one row for each run, one column for each pair."""
    pairs = chosen_pairs(list(sites(folder)))
    groups = [(sites(folder, pair), [pair]) for pair in pairs] if two_at_a_time else [(sites(folder), pairs)]
    studies = [
        (
            list(members.values()),
            {n: local.seeded_rows(site, SETTINGS) for n, site in members.items()},
            scored,
        )
        for members, scored in groups
    ]

    def run(rho):
        return np.concatenate([scores(*study, rho) for study in studies])

    exact = run(math.inf)
    return {rho: np.array([run(rho) - exact for _ in range(runs)]) for rho in rhos}


def lines(arguments):
    for folder in arguments.folders:
        for two_at_a_time in (False, True) if folder in ALSO_IN_TWOS else (False,):
            found = differences(folder, two_at_a_time, arguments.rho, arguments.runs)
            cells = [f"{np.abs(moved).mean():.4f} ({moved.mean():+.4f})" for moved in found.values()]
            worst = f"{np.abs(found[0.5]).mean(axis=0).max():.4f}" if 0.5 in found else "-"
            yield [folder, "two" if two_at_a_time else "all", *cells, worst]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--rho", type=float, nargs="+", default=RHOS)
    parser.add_argument("--folders", nargs="+", choices=FOLDERS, default=FOLDERS)
    arguments = parser.parse_args()
    print("Mean absolute difference of private and open scores (mean signed difference).")
    header = ["data", "sites in a study", *(f"rho {rho:g}" for rho in arguments.rho), "worst pair at 0.5"]
    table(header, lines(arguments))


if __name__ == "__main__":
    main()
