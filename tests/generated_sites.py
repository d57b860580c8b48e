"""Generated sites in memory, for tests of the statistics."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kinscore.rows import Feature, Layout, Rows
from kinscore.settings import Settings
from kinscore.study import local

NUMBERS = 5
FEATURES = (
    *(Feature(f"x{i}", f"x{i}", "number", -2.0, 18.0) for i in range(NUMBERS)),
    Feature("x4 (missing)", "x4", "missing"),
    *(Feature(f"ward={ward}", "ward", "category") for ward in "abc"),
)
LAYOUT = Layout(FEATURES, ("well", "ill", "dead"))
OPEN = Settings(mode="open", rho=math.inf, sample="real", seed=0)


@dataclass(frozen=True)
class Site:
    name: str
    x: np.ndarray
    y: np.ndarray
    layout: Layout = LAYOUT
    batch: int = 128
    absent: tuple = ()

    @property
    def rows(self):
        return len(self.y)

    def batches(self):
        for start in range(0, self.rows, self.batch):
            part = slice(start, start + self.batch)
            yield Rows(self.x[part].copy(), self.y[part], 3 * np.arange(self.rows)[part])


def site(seed, rows=300, *, shift=0.0, mix=(0.5, 0.3, 0.2), missing=0.1, wards=(0.6, 0.3, 0.1), name=None):
    """Correlated numbers whose first two depend on the class, one of them sometimes missing, and a ward."""
    rng = np.random.default_rng(seed)
    y = rng.choice(3, rows, p=mix)
    numbers = (
        6 + shift + rng.normal(size=(rows, NUMBERS)) * [1, 1.2, 1.4, 1.6, 1.8] + rng.normal(size=(rows, 1))
    )
    numbers[:, :2] += 3 * np.eye(3)[y, :2]
    numbers = np.clip(numbers, -2, 18)
    absent = rng.random(rows) < missing
    numbers[absent, -1] = np.nan
    ward = np.eye(3)[rng.choice(3, rows, p=wards)]
    return Site(name or f"site {seed}", np.column_stack([numbers, absent, ward]), y)


def pair(a, b, settings=OPEN):
    return local.score_pair(*local.prepare([a, b], settings), settings)


def verdict(a, b, settings=OPEN):
    sites = [replace(a, name="a"), replace(b, name="b")]
    return local.run(sites, settings.model_copy(update={"forecast": True})).pairs[0].verdict
