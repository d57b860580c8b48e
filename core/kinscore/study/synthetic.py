"""Made-up sites that suit a schema, all drawn from one population, for when there is no data yet."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, softmax

from kinscore.arrays import Floats
from kinscore.rows import Layout, Rows

_CENTRE, _SPREAD = 0.4, 1 / 8
"""A number's mean and standard deviation, as shares of its public range."""
_CORRELATION, _MISSING = 0.15, 0.05
_SIGNAL = 1.0
"""The standard deviation of the log odds. It gives two classes an AUC of about 0.75."""
_EXPLAINED = 0.3
"""The share of a continuous label's variance that the columns explain."""


@dataclass(frozen=True, eq=False)
class SyntheticSite:
    name: str
    layout: Layout
    held: Rows
    fingerprint: str = ""
    altered_share: float = 0.0
    absent: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        return len(self.held.y)

    def batches(self) -> Iterator[Rows]:
        yield self.held


def synthetic_site(
    name: str, layout: Layout, rows: int, mix: Floats, rng: np.random.Generator
) -> SyntheticSite:
    """`mix` has each class's share. Nobody is censored before the horizon."""
    columns = [*dict.fromkeys(feature.column for feature in layout.features)]
    traits = np.sqrt(1 - _CORRELATION) * rng.standard_normal((rows, len(columns)))
    traits += np.sqrt(_CORRELATION) * rng.standard_normal((rows, 1))
    slopes = np.random.default_rng(0).standard_normal((len(columns), len(mix)))
    slopes /= np.sqrt((1 - _CORRELATION) * np.sum(slopes**2, axis=0) + _CORRELATION * slopes.sum(axis=0) ** 2)
    scores, x = traits @ slopes, _encoded(layout, dict(zip(columns, traits.T, strict=True)), rng)

    if layout.label_bounds:
        (low, high), cells = layout.label_bounds, layout.label_cells or len(layout.classes)
        values = np.sqrt(_EXPLAINED) * scores[:, 0] + np.sqrt(1 - _EXPLAINED) * rng.standard_normal(rows)
        shares = np.clip(_CENTRE + _SPREAD * values, 0, 1)
        y = np.minimum((cells * shares).astype(np.int64), cells - 1)
        return SyntheticSite(name, layout, Rows(x, y, np.arange(rows), low + (high - low) * shares))
    scores[:, 0] = 0
    chances = softmax(_SIGNAL * scores, axis=1)
    for _ in range(10):
        chances *= mix / np.maximum(chances.mean(axis=0), 1e-12)
        chances /= chances.sum(axis=1, keepdims=True)
    held = Rows(x, np.sum(chances.cumsum(axis=1)[:, :-1] <= rng.random((rows, 1)), axis=1), np.arange(rows))
    if layout.horizon:
        held = replace(held, time=layout.horizon * np.where(held.y, 0.5, 2.0), event=held.y)
    return SyntheticSite(name, layout, held)


def _encoded(layout: Layout, traits: dict[str, Floats], rng: np.random.Generator) -> Floats:
    places: dict[str, list[int]] = {}
    for at, feature in enumerate(layout.features):
        places.setdefault(feature.column, []).append(at)
    x = np.zeros((len(next(iter(traits.values()))), len(layout.features)))
    for column, (first, *rest) in places.items():
        feature, trait = layout.features[first], traits[column]
        if feature.kind == "category":
            x[
                np.arange(len(x)),
                first + np.minimum(ndtr(trait) * (len(rest) + 1), len(rest)).astype(np.int64),
            ] = 1
            continue
        x[:, first] = feature.low + (feature.high - feature.low) * np.clip(_CENTRE + _SPREAD * trait, 0, 1)
        for flag in rest:
            gaps = rng.random(len(x)) < _MISSING
            x[gaps, first], x[gaps, flag] = np.nan, 1
    return x
