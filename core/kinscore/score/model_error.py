"""How far a site's stand-ins may be from its rows. All of it follows from the site's measurements."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from kinscore.arrays import Floats
from kinscore.errors import ProtocolError
from kinscore.estimate.frame import Frame
from kinscore.estimate.site import Estimate
from kinscore.privacy.matching import Matching

FIGURES = 6
LEAST_COST = 0.02
"""Added to a matching's cost, so that rows that nearly all have a twin give no wild ratio."""
_USUAL_CHANGE, _CHANGE_SPREAD = -0.1, 0.15
"""By what share real rows are matched more cheaply than their stand-ins, and its spread over sites."""
_MATCHING_DEVIATION = 0.03
"""How much a matching's cost varies between random halves, as a share of it."""
_TYPICAL_CORRELATION = 0.3
_COARSE = 0.4
"""Where noise hides more of a correlation, scores are off by about 0.03."""


@dataclass(frozen=True)
class ModelError:
    matching: Matching
    mean_doubt: float
    """The expected squared error of the site's mean row, over the squared length of a typical row."""
    dimensions: float
    """The squared length of a typical row, which is about the number of columns."""
    hidden_correlation: float
    """How far noise drowns a typical correlation between two columns, from 0 to 1."""

    @classmethod
    def of(cls, frame: Frame, site: Estimate, matching: Matching) -> Self:
        dimensions, noise = max(frame.total_variance, 1.0), site.moments.covariance_noise
        hidden = noise / (noise + _TYPICAL_CORRELATION**2)
        return cls(matching, float(site.marginals.doubt.sum()) / dimensions, dimensions, hidden)

    @property
    def is_coarse(self) -> bool:
        return self.hidden_correlation > _COARSE

    def to_array(self) -> Floats:
        return np.array([*astuple(self.matching), self.mean_doubt, self.dimensions, self.hidden_correlation])

    @classmethod
    def from_array(cls, array: Floats) -> Self:
        of_stand_ins, of_rows, noise, doubt, dimensions, hidden = array.tolist()
        if not (0 <= of_stand_ins <= 1 and min(noise, doubt) >= 0 and dimensions >= 1 >= hidden >= 0):
            raise ProtocolError("A summary's model error is out of range.")
        return cls(Matching(of_stand_ins, of_rows, noise), doubt, dimensions, hidden)


def floor_change(sites: Sequence[ModelError], floor: float) -> tuple[float, float]:
    """What real rows would add to the stand-ins' mean 1 - cos, mostly below 0, and its standard deviation.

    Each site gives it as a share of its stand-ins' cost. They are weighed by their precision, with what is
    usual as the prior.
    """
    precision = _CHANGE_SPREAD**-2
    total = precision * _USUAL_CHANGE
    for site in sites:
        matching, cost = site.matching, site.matching.of_stand_ins + LEAST_COST
        weight = 1 / ((matching.noise / cost) ** 2 + _MATCHING_DEVIATION**2)
        total += weight * (matching.of_rows - matching.of_stand_ins) / cost
        precision += weight
    change = min(max(total / precision * (floor + LEAST_COST), -floor), max(1 - floor, 0.0))
    return change, (floor + LEAST_COST) / precision**0.5
