"""How far a site's stand-ins may be from its rows, and what that means for a pair."""

import math
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from kinscore.arrays import Floats
from kinscore.errors import ProtocolError
from kinscore.estimate.frame import WIDEST_COVARIANCE, Frame
from kinscore.privacy.matching import Matching
from kinscore.score.fitted import Fitted

FIGURES = 6
_LEAST_COST = 0.02
"""Added to a matching's cost, so that rows that nearly all have a twin give no wild ratio."""
_MATCHING_DEVIATION = 0.03
"""How much a matching's cost varies between random halves, as a share of it."""
_TYPICAL_CORRELATION = 0.3
_COARSE = 0.4
"""Where noise hides more of a correlation, scores are off by about 0.03 (`docs/evidence/accuracy.md`)."""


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
    def of(cls, frame: Frame, mean_noise: Floats, scatter_noise: float, matching: Matching) -> Self:
        """`scatter_noise` is on an entry of the scatter over the rows, in squares of the clip radius."""
        dimensions = max(frame.total_variance, 1.0)
        noise = frame.columns.present_share(frame.centre) * (mean_noise / frame.scale) ** 2
        # A column has about its share of the squared radius, and an entry off the diagonal half the noise.
        on_correlation = (scatter_noise * min(dimensions, WIDEST_COVARIANCE)) ** 2 / 2
        hidden = on_correlation / (on_correlation + _TYPICAL_CORRELATION**2)
        return cls(matching, float(noise.sum()) / dimensions, dimensions, hidden)

    @property
    def is_coarse(self) -> bool:
        return self.hidden_correlation > _COARSE

    def to_array(self) -> Floats:
        return np.array([*astuple(self.matching), self.mean_noise, self.dimensions, self.hidden_correlation])

    @classmethod
    def from_array(cls, array: Floats) -> Self:
        of_stand_ins, of_rows, noise, mean_noise, dimensions, hidden = array.tolist()
        if not (0 <= of_stand_ins <= 1 and min(noise, mean_noise) >= 0 and dimensions >= 1 >= hidden >= 0):
            raise ProtocolError("A summary's model error is out of range.")
        return cls(Matching(of_stand_ins, of_rows, noise), mean_noise, dimensions, hidden)


@dataclass(frozen=True)
class PairError:
    """Feature costs here are means of 1 - cos, and class distances are means of H2.

    Each correction scales how alike two rows are. So it counts in full between alike sites, and fades as
    the sites move apart.
    """

    sites: tuple[ModelError, ModelError]
    class_floor: float
    """Between two estimates of one class, from sampling alone."""
    mix_noise: float
    """The share of stand-ins that noise on the class counts makes change class."""
    class_gap: float
    """Between two classes of one site, which is about what such a stand-in pays."""

    @property
    def mean_noise(self) -> float:
        return sum(site.mean_noise for site in self.sites)

    @property
    def hidden(self) -> float:
        return max(site.hidden_correlation for site in self.sites)

    def floor_change(self, floor: float, fitted: Fitted) -> float:
        """What real rows would add to the stand-ins' floor. It is mostly below 0.

        Each site gives it as a share of its stand-ins' cost. The two are weighed by their precision, with
        what is usual as the prior.
        """
        precision = fitted.floor_change_spread**-2
        total = precision * fitted.usual_floor_change
        for site in self.sites:
            matching, cost = site.matching, site.matching.of_stand_ins + _LEAST_COST
            weight = 1 / ((matching.noise / cost) ** 2 + _MATCHING_DEVIATION**2)
            total += weight * (matching.of_rows - matching.of_stand_ins) / cost
            precision += weight
        return min(max(total / precision * (floor + _LEAST_COST), -floor), max(1 - floor, 0.0))

    def feature_cost(self, cost: float, floor: float, fitted: Fitted) -> float:
        """Real rows have another floor, and noise sets even two models of one population apart."""
        likeness = min(max((1 - cost) / max(1 - floor, _LEAST_COST), 0.0), 1.0)
        by_noise = fitted.feature_noise_cost * math.sqrt(min(self.mean_noise, 1.0))
        change = (self.floor_change(floor, fitted) - by_noise) * math.pow(likeness, fitted.fading_power)
        return max(cost + change, 0.0)

    def class_distance(self, distance: float, noised_floor: float, fitted: Fitted) -> float:
        """Noise sets alike classes apart, and it hides the narrow spreads that set unlike ones far apart."""
        by_noise = noised_floor - self.class_floor + fitted.mix_noise_cost * self.mix_noise * self.class_gap
        distance = max(distance - by_noise * (1 - distance) / max(1 - noised_floor, _LEAST_COST), 0.0)
        hidden = fitted.class_distance_hidden * (self.hidden * max(distance - self.class_floor, 0.0)) ** 2
        return 1 - (1 - distance) * math.exp(-hidden)

    def feature_variance(self, shift: float, fitted: Fitted) -> float:
        """The cost is half a squared distance |d + e|^2 of noised means, less the mean of |e|^2."""
        noise, dimensions = self.mean_noise, max(site.dimensions for site in self.sites)
        return min(fitted.mean_variance * noise * (noise / 2 + 2 * shift) / dimensions, 1.0)

    def class_variance(self, real: float, fitted: Fitted) -> float:
        """Noise on the correlations turns the label space, and the classes then lie nearer or further."""
        turned = fitted.label_space_variance * self.hidden * real * (1 - real)
        return turned + (fitted.mix_cost * self.mix_noise) ** 2

    def feature_pull(self, fitted: Fitted) -> float:
        """A site whose statistics drown is given the federation's, and seems like any other such site."""
        return min(fitted.mean_pull * self.mean_noise + fitted.correlation_pull * self.hidden, 2.0)
