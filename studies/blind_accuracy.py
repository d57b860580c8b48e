"""How far blind costs lie from open ones, on every folder of real data and on hard cases.

    python -m studies.blind_accuracy [--pairs N] [--effort E] [--runs N] [--only FOLDER|hard|opposite]

Both solves of a pair count. A solve past its tolerance is counted as refused, and its error is shown apart.
"""

import argparse
import math
from itertools import combinations
from unittest.mock import patch

import numpy as np

from kinscore.score.pair import pair_costs
from kinscore.score.sample import Sample, unit_rows
from kinscore.settings import Settings
from kinscore.smpc.blind import protocol as blind
from kinscore.smpc.party import Role
from kinscore.smpc.shape import PairShape
from kinscore.study.local import prepare
from kinscore.transport.problem import Costs
from kinscore.transport.solve import solve
from studies.real_sites import sites, table
from tests import in_process

FOLDERS = ("gusto", "lending", "heart", "weather", "brca", "images")
SETTINGS = Settings(mode="open", rho=math.inf, sample="real")
APART = np.stack([0.5 * (1 - np.eye(2)), 1 - np.eye(2)])


def parties(a, b, costs, effort=1):
    """The three parties for two `Sample`s."""
    shape = PairShape(len(a.unit), len(b.unit), a.unit.shape[1], costs.labels.shape[1])
    solves = len(costs.labels)
    return {
        Role.A: blind.site(Role.A, shape, a.unit, a.classes, solves, effort),
        Role.B: blind.site(Role.B, shape, b.unit, b.classes, solves, effort),
        Role.COORDINATOR: blind.coordinator(shape, costs, effort),
    }


def real_pairs(folder, most):
    prepared = prepare(list(sites(folder).values()), SETTINGS)
    pairs = list(combinations(prepared, 2))
    # Small sites are cheap, and the hardest to balance, so all their pairs run.
    small = all(len(site.sample.unit) < 400 for site in prepared)
    for place in np.random.default_rng(0).permutation(len(pairs))[: None if small else most]:
        a, b = pairs[place]
        yield a.sample, b.sample, pair_costs(a.summary, b.summary, a.frame.layout, SETTINGS)


def hard_cases(rows=1000):
    generator = np.random.default_rng(0)
    costs = Costs(1 / 3, APART / 3)

    def site(count=rows, sick=0.3, shift=0.0, features=8):
        x = generator.normal(size=(count, features)) + shift
        return Sample(unit_rows(x), (np.arange(count) < round(sick * count)).astype(np.int64))

    def copies(sample):
        chosen = generator.choice(generator.permutation(rows)[:10], rows)
        return Sample(sample.unit[chosen], sample.classes[chosen])

    one = site()
    return {
        "50 rows against 1,000": (site(50), site(1000, shift=0.2), costs),
        "2 rows against 2,000": (site(2000), site(2, sick=0.5), costs),
        "ten distinct rows": (copies(one), copies(one), costs),
        "a site against itself": (one, one, costs),
        "opposite sites": (site(sick=0, shift=5), site(sick=1, shift=-5), costs),
        "a class that one site lacks": (site(sick=0), site(), costs),
        "two features": (site(features=2), site(features=2, shift=0.3), costs),
        "class shares 50% and 50.5%": (site(sick=0.5), site(sick=0.505), costs),
        "labels alone, 50% and 52%": (site(sick=0.5), site(sick=0.52), Costs(0, APART)),
        "labels alone, 50% and 50.5%": (site(sick=0.5), site(sick=0.505), Costs(0, APART)),
    }


def repeated_rows(rows=1000):
    """Both sites draw from the same few rows, so only small flows of mass pass between large groups."""
    generator = np.random.default_rng(7)
    for distinct in (2, 3, 3, 4, 4, 5, 7, 10, 20, 50):
        kinds = unit_rows(generator.normal(size=(distinct, 8)))
        a, b = (Sample(kinds[drawn], drawn % 2) for drawn in generator.integers(distinct, size=(2, rows)))
        yield a, b, Costs(1 / 3, APART / 3)


def opposite_classes():
    """The classes lie at a cost of 1 from each other, and one site has a little more of the first."""
    for counts in (
        ((24, 25), (25, 25)),
        ((50, 49), (50, 50)),
        ((100, 99), (100, 100)),
        ((303, 697), (300, 700)),
    ):
        a, b = (Sample(np.repeat([[1.0], [-1.0]], site, axis=0), np.repeat([0, 1], site)) for site in counts)
        yield a, b, Costs(1 / 3, APART / 3)


def solves(a, b, costs, effort):
    """For each solve: its error, its marginal error, and its tolerance."""
    with patch.object(blind, "tolerance", lambda *_: math.inf):
        found = in_process.run(parties(a, b, costs, effort))[Role.COORDINATOR]
    expected = solve(a.unit @ b.unit.T, a.classes, b.classes, costs)
    return [
        (abs(ours.cost - theirs.cost), ours.marginal_error, blind.tolerance(costs.feature_share, labels))
        for ours, theirs, labels in zip(found, expected, costs.labels, strict=True)
    ]


def line(name, pairs, effort):
    errors, marginals, limits = np.array([row for pair in pairs for row in solves(*pair, effort)]).T
    accepted = marginals <= limits
    worst = [f"{errors[kept].max():.4f}" if kept.any() else "-" for kept in (accepted, ~accepted)]
    return [name, str(len(errors)), worst[0], f"{marginals.max():.4f}", str((~accepted).sum()), worst[1]]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, default=1, help="from each folder of large sites")
    parser.add_argument("--effort", type=int, default=1)
    parser.add_argument("--only", action="append", choices=(*FOLDERS, "hard", "opposite"))
    parser.add_argument("--runs", type=int, default=1, help="of each small pair of opposite classes")
    options = parser.parse_args()

    def lines():
        for name in options.only or (*FOLDERS, "hard", "opposite"):
            if name == "hard":
                yield from (line(title, [case], options.effort) for title, case in hard_cases().items())
                yield line("the same 2 to 50 distinct rows at both sites", repeated_rows(), options.effort)
            elif name == "opposite":
                for case in opposite_classes():
                    rows = len(case[1].unit)
                    runs = options.runs if rows <= 100 else 1
                    yield line(f"opposite classes, {rows:,} rows", [case] * runs, options.effort)
            else:
                yield line(name, real_pairs(name, options.pairs), options.effort)

    table(["data", "solves", "largest error", "largest marginal error", "refused", "their error"], lines())


if __name__ == "__main__":
    main()
