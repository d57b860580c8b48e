"""Other distances between two data sets. They are unbounded, and need both sites' rows in one place."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kinscore.errors import InputError

if TYPE_CHECKING:
    from kinscore.rows import Layout, Rows

__all__ = ["METHODS", "distance"]

METHODS = ("otdd", "aad", "wasserstein", "kl")


def distance(method: str, a: Rows, b: Rows, *, seed: int = 0, layout: Layout | None = None) -> float:
    """The distance between two sets of finite rows. Only "aad" uses `seed` and `layout`."""
    import numpy as np

    from kinscore.score.distances import autoencoder, gaussian, transport

    if method not in METHODS:
        raise InputError(f'There is no distance "{method}". Choose one of: {", ".join(METHODS)}.')
    if a.x.shape[1] != b.x.shape[1]:
        raise InputError(f"The sites have {a.x.shape[1]} and {b.x.shape[1]} columns. Give both the same.")
    if not (len(a.x) and len(b.x)):
        raise InputError("A distance needs at least one row at each site.")
    if not all(np.abs(rows.x).max(initial=0) < 1e100 for rows in (a, b)):
        raise InputError("The rows hold NaN, an infinity or a number too large to square. Correct the cell.")
    if method == "otdd":
        return transport.otdd(a, b)
    if method == "wasserstein":
        return transport.wasserstein(a.x, b.x)
    if method == "kl":
        return gaussian.symmetric_kl(a.x, b.x)
    return autoencoder.average_distance(a, b, seed, layout)
