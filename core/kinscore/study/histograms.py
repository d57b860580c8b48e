"""A member's exact histogram of a column beside the federation's noised one, for its own eyes."""

from collections.abc import Sequence

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate import shapes
from kinscore.estimate.frame import BINS, Frame
from kinscore.privacy import sums
from kinscore.result import Histogram
from kinscore.rows import Dataset


def histograms_beside(dataset: Dataset, frame: Frame, columns: Sequence[str]) -> tuple[Histogram, ...]:
    layout = frame.layout
    columns = [column for column in columns if any(feature.column == column for feature in layout.features)]
    if not columns:
        return ()
    by_bin, pooled = sums.histograms(layout, shapes.inner_edges(frame)), shapes.pooled_shares(frame)
    counts, totals = np.zeros(by_bin.size), np.zeros(len(layout.features))
    for batch in dataset.batches():
        counts += by_bin.total(batch)
        totals += np.nansum(batch.x, axis=0)
    rows = max(dataset.rows, 1)
    shares = np.stack([counts.reshape(-1, BINS) / rows, pooled])
    shares[1] *= frame.columns.present_share(frame.centre)[frame.columns.is_number, None]
    return tuple(
        _histogram(frame, column, np.stack([totals / rows, frame.centre]), shares) for column in columns
    )


def _histogram(frame: Frame, column: str, means: Floats, by_bin: Floats) -> Histogram:
    """The first row of each array is the site's, and the second the federation's."""
    features = frame.layout.features
    places = [i for i, feature in enumerate(features) if feature.column == column]
    first, shares = features[places[0]], means[:, places]
    if first.kind == "category":
        names = (features[i].name.removeprefix(column) for i in places)
        bins = [name[1:] if name.startswith("=") else name.strip(" ()") for name in names]
    else:
        number = int(frame.columns.is_number[: places[0]].sum())
        missing, recorded = shares[:, 1:], by_bin[:, number]
        used = np.flatnonzero(recorded.any(axis=0))
        edges = first.low + (first.high - first.low) * shapes.bin_edges(frame)[number]
        bins = [f"{_figure(edges[i])} to {_figure(edges[i + 1])}" for i in used]
        if len(used) == 2 and first.high - first.low == 1:
            bins = [_figure(first.low), _figure(first.high)]
        bins += ["missing"] * missing.shape[1]
        shares = np.hstack([recorded[:, used], missing])
    shares = shares / np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
    return Histogram(column=column, bins=tuple(bins), own=shares[0].tolist(), pooled=shares[1].tolist())


def _figure(number: float) -> str:
    return np.format_float_positional(number, precision=4, fractional=False, trim="-")
