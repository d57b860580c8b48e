"""A pair's floor, its score as `compare` would give it, and how far its excess can be trusted.

All of it follows from the two summaries. Feature costs here are means of 1 - cos, and class distances are
means of H2. `docs/evidence/score.md` has the coverage that the interval reaches.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from kinscore.score.bootstrap import if_alike, in_order, pooled_mix
from kinscore.score.fitted import Fitted
from kinscore.score.floor import FEWEST_ROWS
from kinscore.score.model_error import LEAST_COST, ModelError, floor_change
from kinscore.score.summary import Summary
from kinscore.symmetric import packed_size
from kinscore.transport.problem import Transport

_Z = 1.645
"""Half of a 90% interval, in standard deviations."""
_OF_CLASSES, _OF_FLOOR, _OF_SHIFT, _OF_CURVE, _OF_MIX, _OF_CONFLICT = 1.8, 0.2, 0.25, 0.02, 0.6, 0.25
"""How much each part of a score varies between samples of one population. They were fitted on random halves
of real sites, and `python -m studies.floor` checks them."""
_DROWNING = 8
"""The power by which the share of a statistic that noise hides comes to hide any difference at all."""


@dataclass(frozen=True, eq=False)
class Baseline:
    """What two samples of one population would give, with this pair's sizes."""

    sites: tuple[Summary, Summary]
    class_floor: float
    """The mean H2 between two samples of one class."""
    class_deviation: float
    feature_share: float
    label_share: float
    fitted: Fitted = field(default_factory=Fitted)

    @property
    def floor(self) -> float:
        of_rows = self._floors[0] + self.feature_share * self._change[0]
        return min(of_rows + self.label_share * self.class_floor, 1.0)

    def corrected(self, transport: Transport) -> Transport:
        """What the transport would cost between real rows, and without noise."""
        if not (self._doubt or self._models):
            return transport
        fitted, (cost, shift, likeness) = self.fitted, self._features(transport)
        cost += self._change[0] * likeness**fitted.fading + fitted.hidden_shift * shift * self._hidden
        # Shrunk means lie nearer to each other, in the square, by the doubt on them.
        cost += self._mean_doubt / 2 * likeness
        affinity = (1 - self._distance(transport)) * math.exp(-fitted.hidden_distance * shift * self._doubt)
        labels = self.label_share * (1 - affinity)
        return replace(transport, cost=self.feature_share * max(cost, 0.0) + labels, label_cost=labels)

    def excess(self, transport: Transport) -> float:
        return min(max(self.corrected(transport).cost, 0.0), 1.0) - self.floor

    def excess_interval(self, transport: Transport) -> tuple[float, float]:
        """The 90% interval of the excess that the two populations' real rows would show without noise."""
        excess = self.excess(transport)
        variance = self.sampling_variance(transport) + self.noise_variance(transport)
        half = _Z * math.sqrt(variance) if self._measured else 1.0
        # A site whose statistics drown is given the federation's, and seems like any other such site.
        drowned = max(self._hidden, *(site.blur for site in self.sites)) ** _DROWNING
        hidden = self.feature_share * drowned + self._drowned_classes(transport)
        return max(excess - half, -1.0), min(excess + half + hidden, 1.0)

    def sampling_variance(self, transport: Transport) -> float:
        real = max(self._distance(self.corrected(transport)) - self.class_floor, 0.0)
        shift, floor = max(self.excess(transport) - self.label_share * real, 0.0), self._floors[0]
        # An error e on a squared distance D moves it by 2 sqrt(D) e, and H2 flattens as it nears 1.
        k = self.sites[0].classes.dimensions
        cross = 4 * real * self.class_floor / max(k + packed_size(k), 1) * max(1 - real - self.class_floor, 0)
        of_classes = _OF_CLASSES * self.class_deviation**2 + cross + (self._mix_deviation / 2) ** 2
        of_rows = self._sparsity**2 * (_OF_FLOOR * floor**2 + _OF_SHIFT * self.feature_share * shift)
        return of_rows + (_OF_CURVE * floor) ** 2 + self.label_share**2 * of_classes

    def noise_variance(self, transport: Transport) -> float:
        """What noise and stand-ins add."""
        fitted, (_, shift, likeness) = self.fitted, self._features(transport)
        distance = self._distance(self.corrected(transport))
        affinity, real = 1 - distance, max(distance - self.class_floor, 0.0)
        # The doubt is a sum of squared errors in the 20 entries of a mean and a covariance.
        of_classes = self._doubt * affinity * (self._doubt * affinity + 2 * distance) / 10
        # Even a little noise can swap two principal directions that nearly tie, hence the low power.
        of_classes += fitted.turn_variance * math.pow(self._turn, 0.25) * affinity * real
        of_rows = (max(site.blur for site in self.sites) ** 2 * shift) ** 2
        if self._models:
            # The cost is half a squared distance |d + e|^2 of noised means.
            dimensions = max(model.dimensions for model in self._models)
            of_rows += self._mean_doubt * (self._mean_doubt / 2 + 2 * shift) / dimensions
            of_rows += (self._change[1] * (1 - likeness**fitted.fading)) ** 2
        return self.feature_share**2 * of_rows + self.label_share**2 * (
            of_classes + (self._mix_noise / 2) ** 2
        )

    def conflict(self, score: Transport, held_apart: Transport) -> float:
        """It can be below 0."""
        return held_apart.cost - score.cost - self._floors[1]

    def is_clear(self, conflict: float, score: Transport) -> bool:
        """Whether a label conflict's 90% interval lies above 0."""
        deviation = math.hypot(
            self.label_share * self._mix_deviation,
            self.label_share * self._mix_noise,
            _OF_CONFLICT * self._floors[1],
            self.label_share
            * math.hypot(self.class_deviation, self._doubt / 2)
            * math.sqrt(max(conflict, 0.0)),
        )
        # Where noise hides that classes of one name are far apart, holding the others apart costs too much.
        return self._measured and conflict > _Z * deviation + self._drowned_classes(score)

    @cached_property
    def _floors(self) -> tuple[float, float]:
        """The cost of rows that find no close partner, and the conflict that chance gives."""
        first, second = (site.sample_rows for site in self.sites)
        # The larger sample's curve has less far to reach, and rests on more rows.
        known = [site for site in self.sites if site.sample_rows >= FEWEST_ROWS]
        cost = conflict = 0.0
        for site in known:
            weight = site.sample_rows / sum(each.sample_rows for each in known)
            curves = site.floor.at(site.sample_rows, first, second)
            cost, conflict = cost + weight * curves[0], conflict + weight * curves[1]
        conflict = math.hypot(conflict, self.label_share * self._mix_noise)
        return min(cost, self.feature_share + self.label_share), min(conflict, self.label_share)

    @cached_property
    def _models(self) -> list[ModelError]:
        return [site.model for site in self.sites if site.model]

    @cached_property
    def _change(self) -> tuple[float, float]:
        return floor_change(self._models, self._in_angles(self._floors[0])) if self._models else (0.0, 0.0)

    @cached_property
    def _mean_doubt(self) -> float:
        return min(sum(model.mean_doubt for model in self._models), 1.0)

    @cached_property
    def _hidden(self) -> float:
        return max((model.hidden_correlation for model in self._models), default=0.0)

    @cached_property
    def _doubt(self) -> float:
        return float(pooled_mix(*self.sites) @ sum(site.classes.doubt for site in self.sites))

    @cached_property
    def _turn(self) -> float:
        """From 0 to 1."""
        turn = max(site.turn for site in self.sites)
        return turn / (1 + turn)

    @cached_property
    def _mix_noise(self) -> float:
        """The share of stand-ins that noise on the class counts makes change class."""
        noise = math.hypot(*(site.classes.count_noise / site.rows for site in self.sites))
        classes = len(self.sites[0].mix)
        # The mean of |x| is 0.8 standard deviations, and a row that changes class is counted twice.
        return min(0.4 * classes * noise, 1.0) if self._models and classes > 1 else 0.0

    @cached_property
    def _mix_deviation(self) -> float:
        """The standard deviation, from sampling, of the share of rows that must change class."""
        mix = pooled_mix(*self.sites)
        return _OF_MIX * self._sparsity * math.sqrt(max(1 - float(mix @ mix), 0.0))

    @property
    def _measured(self) -> bool:
        """False where both samples were too small to split."""
        return any(site.sample_rows >= FEWEST_ROWS for site in self.sites)

    @property
    def _sparsity(self) -> float:
        return math.sqrt(sum(1 / site.sample_rows for site in self.sites))

    def _in_angles(self, feature_cost: float) -> float:
        return feature_cost / self.feature_share if self.feature_share else 0.0

    def _features(self, transport: Transport) -> tuple[float, float, float]:
        """Their cost, its excess, and how alike that leaves the sites, from 0 to 1."""
        cost, floor = map(self._in_angles, (transport.cost - transport.label_cost, self._floors[0]))
        return cost, max(cost - floor, 0.0), min(max((1 - cost) / max(1 - floor, LEAST_COST), 0.0), 1.0)

    def _distance(self, transport: Transport) -> float:
        return min(max(transport.label_cost / self.label_share, 0.0), 1.0) if self.label_share else 0.0

    def _drowned_classes(self, transport: Transport) -> float:
        """What noise may have taken off the label cost: next to nothing, or all as it drowns the classes."""
        noise = sum((site.classes.scatter_noise / site.rows) ** 2 for site in self.sites)
        return self.label_share * (1 - self._distance(transport)) * (noise / (1 + noise)) ** 2


def baseline(a: Summary, b: Summary, feature_share: float, label_share: float) -> Baseline:
    a, b = in_order(a, b)
    if not label_share:
        return Baseline((a, b), 0.0, 0.0, feature_share, label_share)
    replicates = if_alike(a, b)
    return Baseline((a, b), float(replicates.mean()), float(replicates.std()), feature_share, label_share)
