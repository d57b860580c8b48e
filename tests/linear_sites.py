"""Generated sites whose label follows a known linear model, for tests of the forecast."""

import math
from dataclasses import dataclass
from itertools import combinations
from unittest import mock

import numpy as np

from kinscore.privacy import noise
from kinscore.result import PairResult
from kinscore.rows import Feature, Layout, Rows
from kinscore.settings import Settings
from kinscore.study import local
from kinscore.study.assembly import assemble

SLOPES = np.array([1.0, -0.7, 0.5, 0.3, 0.0, 0.0])
OPEN = Settings(mode="open", rho=math.inf, sample="real", rows=20)
PRIVATE = Settings(sample="real", rows=20)


@dataclass(frozen=True)
class LinearSite:
    name: str
    layout: Layout
    x: np.ndarray
    y: np.ndarray
    value: np.ndarray | None = None
    absent = ()

    @property
    def rows(self):
        return len(self.y)

    def batches(self):
        for start in range(0, self.rows, 700):
            part = slice(start, start + 700)
            value = None if self.value is None else self.value[part]
            yield Rows(self.x[part].copy(), self.y[part], np.arange(self.rows)[part], value)


def site(name, rows, *, slopes=SLOPES, level=0.0, shift=0.0, classes=2):
    """With 0 classes, the label is the score plus unit noise. Otherwise it is cut into classes."""
    rng = np.random.default_rng([rows, *name.encode()])
    x = np.clip(rng.normal(size=(rows, len(slopes))) + shift, -6, 6)
    features = tuple(Feature(f"x{i}", f"x{i}", "number", -6.0, 6.0) for i in range(len(slopes)))
    value = np.clip(x @ slopes + level + rng.normal(size=rows), -12, 12)
    y = np.digitize(value, np.linspace(-2, 2, (classes or 4) + 1)[1:-1])
    if classes:
        return LinearSite(name, Layout(features, tuple("abcdefgh"[:classes])), x, y)
    return LinearSite(name, Layout(features, tuple("abcd"), label_bounds=(-12.0, 12.0)), x, y, value)


def seeded_noise(seed=0):
    """The product's scale, but the same draws on every run."""
    rng = np.random.default_rng(seed)

    def add_noise(sums, sensitivity, rho):
        deviation = noise.deviation(sensitivity, rho) if math.isfinite(rho) else 0.0
        return rng.normal(sums, deviation), deviation

    return mock.patch.object(noise, "add_noise", add_noise)


def study(*sites, settings=PRIVATE, seed=0):
    with seeded_noise(seed):
        return local.run(sites, settings)


def prepared(*sites, settings=PRIVATE, seed=0):
    with seeded_noise(seed):
        return local.prepare(sites, settings)


def shared(*sites, **how):
    """The advice that all share, without scores."""
    return assembled(prepared(*sites, **how), how.get("settings", PRIVATE))


def assembled(sites, settings=PRIVATE):
    pairs = [PairResult(a=a, b=b, score=0) for a, b in combinations(sorted(each.name for each in sites), 2)]
    return assemble(sites[0].frame.layout, settings, {each.name: each.summary for each in sites}, pairs)
