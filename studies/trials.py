"""Private studies of the real sites, each beside the open one: the material of the accuracy tables."""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np

from kinscore.result import PairResult
from kinscore.score.pair import assess
from kinscore.score.summary import Summary
from kinscore.settings import Settings
from kinscore.study import local
from studies.real_sites import FEDERATIONS, INSTITUTIONS, sites

FITTED_ON = ("gusto", "lending", "heart", "weather", "brca", "images", *FEDERATIONS)
FOLDERS = (*INSTITUTIONS, *FITTED_ON)
OPEN = Settings(mode="open", rho=math.inf, sample="real", seed=0)
MOST_PAIRS = 16
VARIANTS = 5


@dataclass(frozen=True)
class Trial:
    """One pair in one run."""

    summaries: tuple[Summary, Summary]
    transports: list
    found: PairResult
    exact: PairResult
    """What `compare` gives."""


@dataclass(frozen=True)
class Case:
    folder: str
    kind: str = "whole"
    """Or "cut", for the first five sites cut to 300 rows, or "halves", for two halves of the first."""
    seed: int = 0
    labelled: bool = True

    def datasets(self):
        found, rng = list(sites(self.folder).values()), np.random.default_rng(self.seed)
        if self.kind == "halves":
            found = found[0].split(0.5, rng)
        elif self.kind == "cut":
            found = [site.part(np.sort(rng.permutation(site.rows)[:300])) for site in found[:5]]
        return found if self.labelled else [unlabelled(site) for site in found]


def unlabelled(site):
    layout = replace(
        site.layout, classes=("all",), labelled=False, label_cells=0, label_bounds=None, horizon=None
    )
    return replace(site, layout=layout, y=0 * site.y, value=None, time=None)


def chosen_pairs(count, most):
    """All pairs, or where those are too many, pairs in which each site stands once."""
    pairs = list(combinations(range(count), 2))
    return pairs if len(pairs) <= most else [(i, (i + 1) % count) for i in range(0, count, 2)][:most]


def scored(datasets, settings, most):
    """The summaries, transports and result of each chosen pair. Every site takes part in the frame."""
    pairs, datasets = (
        chosen_pairs(len(datasets), most),
        [local.with_known_classes(d, settings) for d in datasets],
    )
    frame, own = local.build_frame(datasets, settings)
    joined = {i: local.join(datasets[i], frame, own[i], settings) for i in np.unique(pairs)}
    for a, b in ((joined[i], joined[j]) for i, j in pairs):
        transports = local.transport(a, b, settings)
        result = assess(a.name, b.name, a.summary, b.summary, transports, frame.layout, settings)
        yield (a.summary, b.summary), transports, result


@cache
def exact(case, most):
    return [result for *_, result in scored(case.datasets(), OPEN, most)]


def trials(folder, settings, runs, kind="whole", *, labelled=True, most=MOST_PAIRS):
    found = []
    for run in range(runs):
        case = Case(folder, kind, 0 if kind == "whole" else run % VARIANTS, labelled)
        pairs = zip(scored(case.datasets(), settings, most), exact(case, most), strict=True)
        found += [Trial(*private, opened) for private, opened in pairs]
    return found
