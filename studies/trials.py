"""Private studies of the real sites, each beside the open one: the material of the accuracy tables."""

import math
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from unittest import mock

import numpy as np

from kinscore.privacy import matching, noise
from kinscore.result import PairResult
from kinscore.score.pair import assess
from kinscore.score.summary import Summary
from kinscore.settings import Settings
from kinscore.study import local
from studies.real_sites import FEDERATIONS, sites

FOLDERS = ("gusto", "lending", "heart", "weather", "brca", "images", *FEDERATIONS)
HELD_OUT = tuple(f"federations/{name}" for name in ("crashes", "meps", "salaries", "votes"))
"""No constant and no share of rho was chosen on these."""
TUNED_ON = tuple(folder for folder in FOLDERS if folder not in HELD_OUT)
OPEN = Settings(mode="open", rho=math.inf, sample="real", seed=0)
MOST_PAIRS = 16
SPLITS = 5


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
    split: int | None = None
    """If given, the study is of two random halves of the folder's first site."""
    labelled: bool = True

    def datasets(self):
        found = list(sites(self.folder).values())
        if self.split is not None:
            found = found[0].split(0.5, np.random.default_rng(self.split))
        return found if self.labelled else [unlabelled(site) for site in found]


def unlabelled(site):
    layout = replace(site.layout, classes=("all",), labelled=False, label_cells=0, label_bounds=None)
    return replace(site, layout=layout, y=0 * site.y, value=None)


def chosen_pairs(count, most):
    """All pairs, or where those are too many, pairs in which each site stands once."""
    pairs = list(combinations(range(count), 2))
    return pairs if len(pairs) <= most else [(i, (i + 1) % count) for i in range(0, count, 2)][:most]


def scored(datasets, settings, most):
    """The summaries, transports and result of each chosen pair. Every site takes part in the frame."""
    pairs = chosen_pairs(len(datasets), most)
    frame, own = local.build_frame(datasets, settings)
    joined = {i: local.join(datasets[i], frame, own[i], settings) for i in np.unique(pairs)}
    for a, b in ((joined[i], joined[j]) for i, j in pairs):
        transports = local.transport(a, b, settings)
        result = assess(a.name, b.name, a.summary, b.summary, transports, frame.layout, settings)
        yield (a.summary, b.summary), transports, result


@cache
def exact(case, most):
    return [result for *_, result in scored(case.datasets(), OPEN, most)]


def trials(folder, settings, runs, *, halves=False, labelled=True, most=MOST_PAIRS):
    found = []
    for run in range(runs):
        case = Case(folder, run % SPLITS if halves else None, labelled)
        pairs = zip(scored(case.datasets(), settings, most), exact(case, most), strict=True)
        found += [Trial(*private, opened) for private, opened in pairs]
    return found


@contextmanager
def numpy_noise(seed):
    """Gaussian noise of the same size from NumPy: quick and repeatable, and no protection at all."""
    rng = np.random.default_rng(seed)

    def add_noise(sums, sensitivity, rho, rows):
        deviation = noise.deviation(sensitivity, rho) if sums.size and math.isfinite(rho) else 0.0
        return sums + deviation * rng.standard_normal(sums.shape), deviation

    def choose(rows, count):
        return rng.choice(rows, count, replace=False)

    with mock.patch.object(noise, "add_noise", add_noise), mock.patch.object(matching, "choose", choose):
        yield
