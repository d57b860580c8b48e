"""How far a site's stand-ins may be from its rows, and what that means for a pair."""

import math
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from kinscore.arrays import Floats
from kinscore.decision.fitted import Fitted
from kinscore.errors import ProtocolError
from kinscore.privacy.matching import Matching
from kinscore.privacy.stand_ins.releases import Releases

FIGURES = 6
_LEAST_COST = 0.02
"""Added to a matching's cost, so that rows that nearly all have a twin give no wild ratio."""
_TYPICAL_CORRELATION = 0.3


@dataclass(frozen=True)
class ModelError:
    """All of it follows from the site's releases."""

    matching: Matching
    mean_noise: float
    """The squared length of the noise on the site's mean, over that of a typical row."""
    dimensions: float
    """The squared length of a typical row, which is about the number of columns."""
    hidden_correlation: float
    """How far noise drowns a typical correlation between two columns, from 0 to 1."""

    @classmethod
    def of(cls, releases: Releases, matching: Matching) -> Self:
        frame = releases.frame
        dimensions = max(frame.total_variance, 1.0)
        noise = frame.columns.present_share(frame.centre) * (releases.columns.mean_noise / frame.scale) ** 2
        return cls(
            matching,
            float(noise.sum()) / dimensions,
            dimensions,
            hidden_correlation(releases.scatter.noise, min(releases.clip_radius**2 / dimensions, 1.0)),
        )

    def to_array(self) -> Floats:
        return np.array([*astuple(self.matching), self.mean_noise, self.dimensions, self.hidden_correlation])

    @classmethod
    def from_array(cls, array: Floats) -> Self:
        of_stand_ins, of_rows, noise, mean_noise, dimensions, hidden = array.tolist()
        if not (0 <= of_stand_ins <= 1 and min(noise, mean_noise) >= 0 and dimensions >= 1 >= hidden >= 0):
            raise ProtocolError("A summary's model error is out of range.")
        return cls(Matching(of_stand_ins, of_rows, noise), mean_noise, dimensions, hidden)


def hidden_correlation(scatter_noise: float, variance: float) -> float:
    """`variance` is what clipping leaves of a standardised column's."""
    return scatter_noise**2 / (scatter_noise**2 + 2 * (_TYPICAL_CORRELATION * variance) ** 2)


def floor_change(sites: tuple[ModelError, ModelError], floor: float, fitted: Fitted) -> tuple[float, float]:
    """What real rows would add to a pair's floor of 1 - cos, mostly below 0, and its standard deviation.

    Each site gives the change as a share of its stand-ins' cost. The two are weighed by their precision,
    with what is usual as the prior.
    """
    shares, precisions = [fitted.usual_floor_change], [fitted.floor_change_spread**-2]
    for site in sites:
        cost = site.matching.of_stand_ins + _LEAST_COST
        shares.append((site.matching.of_rows - site.matching.of_stand_ins) / cost)
        precisions.append(1 / ((site.matching.noise / cost) ** 2 + (fitted.floor_change_spread / 5) ** 2))
    share = math.fsum(np.multiply(shares, precisions)) / math.fsum(precisions)
    base = floor + _LEAST_COST
    return min(max(share * base, -floor), 1 - floor), base / math.sqrt(math.fsum(precisions))
