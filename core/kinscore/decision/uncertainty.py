"""A pair's floor, and how far its excess can be trusted. All of it follows from the two summaries.

`fitted.py` holds the constants, and `docs/evidence/floor.md` the coverage that they reach.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from kinscore.arrays import Floats
from kinscore.decision.bootstrap import class_errors, if_alike, in_order, pooled_mix, without_noise
from kinscore.decision.fitted import FITTED, Fitted
from kinscore.decision.floor import FEWEST_ROWS
from kinscore.decision.model_error import ModelError, floor_change
from kinscore.decision.summary import Summary
from kinscore.metric.gaussians import hellinger
from kinscore.metric.symmetric import packed_size
from kinscore.transport.problem import Transport

_Z = 1.645
"""Half of a 90% interval, in standard deviations."""


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    noise_width: float
    sampling_width: float


@dataclass(frozen=True, eq=False)
class Baseline:
    """What two samples of one population would give, with this pair's sizes and noise."""

    sites: tuple[Summary, Summary]
    class_floor: float
    """The mean H2 between two estimates of one class."""
    noiseless_class_floor: float
    """The same from sampling alone. It is found only for stand-ins."""
    class_deviation: float
    class_noise: Floats
    """For each class, the Bhattacharyya distance that noise gives."""
    noise_share: float
    """The part of the class Gaussians' error that is noise and not sampling."""
    feature_share: float
    label_share: float
    fitted: Fitted = FITTED

    @property
    def floor(self) -> float:
        label_cost = self.label_share * self.class_floor
        return min(self.as_real(Transport(self._transport_floor + label_cost, 0.0, label_cost)).cost, 1.0)

    @property
    def conflict_floor(self) -> float:
        # The mean of |x| is 0.8 standard deviations, and a row that changes class is counted twice.
        by_noise = 0.4 * len(self.class_noise) * self._mix_noise
        return min(math.hypot(self._curves()[1], self.label_share * by_noise), self.label_share)

    def as_real(self, transport: Transport) -> Transport:
        """What a transport between stand-ins would cost between real rows, without noise on the classes.

        Both changes scale how alike two rows are. So they count in full between alike sites, and fade as
        the sites move apart.
        """
        if not (models := self._models):
            return transport
        features, labels = transport.cost - transport.label_cost, transport.label_cost
        if self.feature_share:
            floor = min(self._transport_floor / self.feature_share, 0.99)
            likeness = min(max((1 - features / self.feature_share) / (1 - floor), 0.0), 1.0)
            change = floor_change(models, floor, self.fitted)[0] * likeness**self.fitted.floor_change_power
            features = max(features + self.feature_share * change, 0.0)
        noise = self.fitted.class_noise_removed * max(self.class_floor - self.noiseless_class_floor, 0.0)
        labels = max(labels - noise * (self.label_share - labels) / max(1 - self.class_floor, 0.01), 0.0)
        return replace(transport, cost=features + labels, label_cost=labels)

    def excess_interval(self, excess: float, label_cost: float) -> Interval:
        """The 90% interval of the excess that the two populations' real rows would show without noise."""
        fitted, floor, blur = self.fitted, self._transport_floor, max(site.blur for site in self.sites)
        real = self._beyond_floor(label_cost)
        shift = max(excess - self.label_share * real, 0.0)
        # An error e on a squared distance D moves it by 2 sqrt(D) e, and H2 flattens as it nears 1.
        k = len(self.sites[0].classes.axes)
        cross = 4 * real * self.class_floor / max(k + packed_size(k), 1) * max(1 - real - self.class_floor, 0)
        of_classes = self.label_share**2 * (fitted.class_variance * self.class_deviation**2 + cross)
        of_rows = self._sparsity**2 * (
            fitted.floor_variance * floor**2 + fitted.shift_variance * self.feature_share * shift
        )
        of_rows += (fitted.curve_deviation * floor) ** 2
        of_rows += (fitted.mix_cost * self.label_share * self._mix_deviation) ** 2
        of_noise = self.noise_share * of_classes + (fitted.blur_deviation * blur**2 * shift) ** 2
        of_noise += (fitted.mix_cost * self.label_share * self._mix_noise) ** 2
        pull = self._label_pull(real)
        pull += blur * (fitted.blur_pull * shift + self.feature_share * blur**fitted.blur_power)
        if models := self._models:
            of_rows += (fitted.model_floor_deviation * floor) ** 2 + (
                fitted.model_shift_deviation * shift
            ) ** 2
            variance, hidden = self._noise_on_model(models, shift)
            of_noise, pull = of_noise + variance, pull + hidden
        sampling = _Z * math.sqrt(of_rows + (1 - self.noise_share) * of_classes)
        noise = _Z * math.sqrt(of_noise)
        half = math.hypot(sampling, noise) if self._measured else 1.0
        low, high = max(excess - half, -1.0), min(excess + half + pull, 1.0)
        return Interval(low, high, 2 * noise + pull, 2 * sampling if self._measured else 2.0)

    def conflict_interval(self, conflict: float, label_cost: float) -> tuple[float, float]:
        """The 90% interval of a label conflict, given before it is cut off at 0."""
        deviation = math.hypot(
            self.label_share * self._mix_deviation,
            self.label_share * self._mix_noise * math.sqrt(len(self.class_noise) / 2),
            self.fitted.conflict_deviation * self.conflict_floor,
            self.label_share * self.class_deviation * math.sqrt(max(conflict, 0.0)),
        )
        half = _Z * deviation if self._measured else 1.0
        # Where noise hides that classes of one name are far apart, holding the others apart costs too much.
        low = conflict - half - self._label_pull(self._beyond_floor(label_cost))
        return max(low, 0.0), min(max(conflict + half, 0.0), 1.0)

    def _noise_on_model(self, models: tuple[ModelError, ModelError], shift: float) -> tuple[float, float]:
        """The variance that noise on the two sites' means adds to the excess, and the pull of all noise."""
        fitted, share = self.fitted, self.feature_share
        noise, dimensions = sum(each.mean_noise for each in models), max(each.dimensions for each in models)
        # The cost is half a squared distance |d + e|^2, from which the mean of |e|^2 was taken.
        variance = fitted.mean_variance * share * noise * (share * noise / 2 + 2 * shift) / dimensions
        hidden = max(each.hidden_correlation for each in models)
        pull = fitted.mean_pull * noise + fitted.correlation_pull * hidden
        return min(variance, share**2), share * min(pull, 2.0)

    def _curves(self) -> Floats:
        """The floors of the cost and of the conflict. A larger sample's curve rests on more rows."""
        sizes = [site.sample_rows for site in self.sites]
        known = [site for site in self.sites if site.sample_rows >= FEWEST_ROWS]
        if not known:
            return np.zeros(2)
        curves = [site.floor.at(site.sample_rows, sizes[0], sizes[1], self.fitted) for site in known]
        return np.average(curves, axis=0, weights=[site.sample_rows for site in known])

    @property
    def _transport_floor(self) -> float:
        """From rows that find no close partner."""
        return min(float(self._curves()[0]), self.feature_share + self.label_share)

    @property
    def _measured(self) -> bool:
        """False where both samples were too small to split."""
        return any(site.sample_rows >= FEWEST_ROWS for site in self.sites)

    @property
    def _models(self) -> tuple[ModelError, ModelError] | None:
        first, second = (site.model for site in self.sites)
        return (first, second) if first and second else None

    @property
    def _sparsity(self) -> float:
        return math.sqrt(sum(1 / site.sample_rows for site in self.sites))

    @property
    def _mix_deviation(self) -> float:
        """The standard deviation, from sampling, of the share of rows that must change class."""
        mix = pooled_mix(*self.sites)
        return self.fitted.mix_deviation * self._sparsity * math.sqrt(max(1 - float(mix @ mix), 0.0))

    @property
    def _mix_noise(self) -> float:
        """The noise on a class's share of one sample less the other's. Real rows have their own classes."""
        noise = math.hypot(*(site.classes.count_noise / site.rows for site in self.sites))
        return min(noise, 1.0) if self._models else 0.0

    def _beyond_floor(self, label_cost: float) -> float:
        """The mean H2 along the plan that sampling and noise do not explain."""
        distance = min(label_cost / self.label_share, 1.0) if self.label_share else 0.0
        return max(distance - self.class_floor, 0.0)

    def _label_pull(self, real: float) -> float:
        """What noise may have taken off the label cost: a part of what is seen, or all as it drowns."""
        fitted = self.fitted
        hidden = float(pooled_mix(*self.sites) @ -np.expm1(-fitted.hidden_rate * self.class_noise))
        part = fitted.hidden_pull + (1 - fitted.hidden_pull) * hidden + fitted.seen_pull * real
        return self.label_share * min(hidden * part, 1 - real)


@lru_cache(maxsize=4)
def baseline(a: Summary, b: Summary, feature_share: float, label_share: float) -> Baseline:
    a, b = in_order(a, b)
    mix = pooled_mix(a, b)
    replicates, noiseless, class_noise, noise_share = np.zeros(1), np.zeros(1), np.zeros(len(mix)), 0.0
    if label_share > 0:
        class_noise, sampling = np.sum([class_errors(site, mix) for site in (a, b)], axis=0)
        replicates = hellinger(*(site.gaussians for site in if_alike(a, b))) @ mix
        noise_share = float(mix @ (class_noise / (class_noise + sampling)))
        if a.model and b.model:
            noiseless = hellinger(*(site.gaussians for site in without_noise(a, b))) @ mix
    return Baseline(
        sites=(a, b),
        class_floor=float(replicates.mean()),
        noiseless_class_floor=float(noiseless.mean()),
        class_deviation=float(replicates.std()),
        class_noise=class_noise,
        noise_share=noise_share,
        feature_share=feature_share,
        label_share=label_share,
    )
