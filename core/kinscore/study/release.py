"""What a site sends the hub in a round of the frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kinscore.arrays import Arrays, expect, nest, unnest
from kinscore.errors import ProtocolError
from kinscore.estimate.frame import BINS, FORMAT
from kinscore.privacy import queries, sums
from kinscore.privacy.measurement import Measurement, Measurements
from kinscore.privacy.scaling import columns_of, scatter_width
from kinscore.rows import Layout
from kinscore.settings import Settings
from kinscore.symmetric import packed_size

_LARGEST_FIGURE = 1e24


def is_current(arrays: Arrays) -> bool:
    """Whether a study can go on from this stored frame, release or summary. An older one only opens."""
    return np.array_equal(arrays.get("format", []), [FORMAT])


@dataclass(frozen=True, eq=False)
class Release:
    """All of the site's measurements up to this round, so that any site can pool any round.

    It names columns, so it crosses the coordinator only sealed.
    """

    round: int
    measurements: Measurements

    def to_arrays(self) -> Arrays:
        groups = {query.name: each.to_arrays() for query, each in self.measurements.items()}
        return {"format": np.array([FORMAT], dtype=np.int64), **nest(groups)}

    @classmethod
    def from_arrays(cls, arrays: Arrays, layout: Layout, round: int, settings: Settings) -> Self:
        what = f"The release of round {round}"
        due = [query for query in queries.shares(layout, settings) if 0 <= query.round <= round]
        if not 0 <= round < queries.FRAME_ROUNDS or not is_current(arrays):
            raise ProtocolError(f"{what} is not of this version of kinscore.")
        shapes = {
            f"{query.name}/{name}": (np.float64, (size,))
            for query in due
            for name, size in {"scalars": 3, **_sizes(query, layout)}.items()
        }
        groups = unnest(expect(arrays, {"format": (np.int64, (1,)), **shapes}, what))[1]
        made = {query: Measurement.from_arrays(groups[query.name]) for query in due}
        if any(np.any(np.abs(arrays[name]) > _LARGEST_FIGURE) for name in shapes) or not all(
            _is_sound(each, settings) for each in made.values()
        ):
            raise ProtocolError(f"{what} holds a figure that is out of range.")
        return cls(round, made)


def _sizes(query: queries.Query, layout: Layout) -> dict[str, int]:
    features, numbers, width = (
        len(layout.features),
        int(columns_of(layout).is_number.sum()),
        scatter_width(layout),
    )
    if query is queries.LABEL_CELLS:
        return {"sums": sums.label_cells(layout).size}
    return {
        queries.BOUNDS: {"sums": features + numbers},
        queries.MEANS: {"sums": features, "centre": features, "scale": features, "radius": 1},
        queries.SQUARES: {"sums": numbers},
        queries.SCATTER: {
            "sums": packed_size(width + len(layout.classes)),
            "origin": width,
            "variance": 1,
            "radius": 1,
        },
        queries.HISTOGRAMS: {"sums": numbers * BINS},
    }.get(query, {"sums": 1})


def _is_sound(made: Measurement, settings: Settings) -> bool:
    noises = (made.noise, made.rows_noise)
    lengths = (made.view[name] for name in ("scale", "variance", "radius") if name in made.view)
    return (noises == (0, 0) if np.isinf(settings.rho) else min(noises) > 1e-9) and all(
        np.all(length > 1e-9) for length in lengths
    )
