"""A member's noised histogram of a column beside the federation's, for its own report."""

from collections.abc import Iterable

import numpy as np

from kinscore.arrays import Arrays
from kinscore.estimate.columns import columns_of
from kinscore.result import Histogram
from kinscore.rows import Layout


def histograms_beside(own: Arrays, layout: Layout, columns: Iterable[str]) -> tuple[Histogram, ...]:
    """`own` is `Contribution.own`. A study on real rows leaves that empty, and has no histograms."""
    known = {feature.column for feature in layout.features} if "means" in own else set()
    return tuple(_histogram(own, layout, column) for column in columns if column in known)


def _histogram(own: Arrays, layout: Layout, column: str) -> Histogram:
    places = [i for i, feature in enumerate(layout.features) if feature.column == column]
    first, shares = layout.features[places[0]], own["means"][:, places]
    if first.kind == "category":
        names = (layout.features[i].name.removeprefix(column) for i in places)
        bins = [name[1:] if name.startswith("=") else name.strip(" ()") for name in names]
    else:
        number = int(columns_of(layout).is_number[: places[0]].sum())
        missing, recorded = shares[:, 1:], own["shares"][:, number]
        used = np.flatnonzero(recorded.any(axis=0))
        edges = first.low + (first.high - first.low) * own["edges"][number]
        bins = [f"{_figure(edges[i])} to {_figure(edges[i + 1])}" for i in used]
        if len(used) == 2:
            bins = [_figure(first.low), _figure(first.high)]
        bins += ["missing"] * missing.shape[1]
        shares = np.hstack([recorded[:, used] * (1 - missing.sum(axis=1, keepdims=True)), missing])
    shares = shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
    return Histogram(column=column, bins=tuple(bins), own=shares[0].tolist(), pooled=shares[1].tolist())


def _figure(number: float) -> str:
    return np.format_float_positional(number, precision=4, fractional=False, trim="-")
