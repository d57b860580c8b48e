"""A pair's floor, and how far its excess can be trusted. All of it follows from the two summaries.

`fitted.py` holds the constants, and `docs/evidence/floor.md` the coverage that they reach.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from kinscore.score.bootstrap import class_errors, if_alike, in_order, pooled_mix
from kinscore.score.fitted import FITTED, Fitted
from kinscore.score.floor import FEWEST_ROWS
from kinscore.score.gaussians import hellinger
from kinscore.score.model_error import PairError
from kinscore.score.summary import Summary
from kinscore.symmetric import packed_size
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
    class_deviation: float
    mix: list[float]
    class_noise: list[float]
    """For each class, the Bhattacharyya distance that noise gives."""
    noise_share: float
    """The part of the class Gaussians' error that is noise and not sampling."""
    feature_share: float
    label_share: float
    model: PairError | None
    """None for real rows."""
    fitted: Fitted = FITTED

    @property
    def floor(self) -> float:
        of_rows, of_classes = self._floors()[0], self.class_floor
        if self.model:
            of_rows += self.feature_share * self.model.floor_change(self._in_angles(of_rows), self.fitted)
            of_classes = self.model.class_floor
        return min(of_rows + self.label_share * of_classes, 1.0)

    def as_real(self, transport: Transport) -> Transport:
        """What a transport between stand-ins would cost between real rows, without noise on the classes."""
        if not self.model:
            return transport
        features, floor = map(self._in_angles, (transport.cost - transport.label_cost, self._floors()[0]))
        features = self.feature_share * self.model.feature_cost(features, floor, self.fitted)
        distance = self._class_distance(transport.label_cost)
        labels = self.label_share * self.model.class_distance(distance, self.class_floor, self.fitted)
        return replace(transport, cost=features + labels, label_cost=labels)

    def excess(self, transport: Transport) -> float:
        return min(max(self.as_real(transport).cost, 0.0), 1.0) - self.floor

    def conflict(self, score: Transport, held_apart: Transport) -> float:
        """It can be below 0."""
        return held_apart.cost - score.cost - self._floors()[1]

    def excess_interval(self, excess: float, label_cost: float) -> Interval:
        """The 90% interval of the excess that the two populations' real rows would show without noise."""
        fitted, floor, blur = self.fitted, self._floors()[0], max(site.blur for site in self.sites)
        real = self._beyond_floor(label_cost)
        shift = max(excess - self.label_share * real, 0.0)
        # An error e on a squared distance D moves it by 2 sqrt(D) e, and H2 flattens as it nears 1.
        k = self.sites[0].classes.dimensions
        cross = 4 * real * self.class_floor / max(k + packed_size(k), 1) * max(1 - real - self.class_floor, 0)
        of_classes = self.label_share**2 * (fitted.class_variance * self.class_deviation**2 + cross)
        of_rows = self._sparsity**2 * (
            fitted.floor_variance * floor**2 + fitted.shift_variance * self.feature_share * shift
        )
        of_rows += (fitted.curve_deviation * floor) ** 2
        of_rows += (fitted.mix_cost * self.label_share * self._mix_deviation) ** 2
        of_noise = self.noise_share * of_classes + (fitted.blur_deviation * blur**2 * shift) ** 2
        pull = self._label_pull(real)
        pull += blur * (fitted.blur_pull * shift + self.feature_share * blur**fitted.blur_power)
        if self.model:
            of_rows += (fitted.model_floor_deviation * floor) ** 2
            of_rows += (fitted.model_shift_deviation * shift) ** 2
            of_noise += self.feature_share**2 * self.model.feature_variance(self._in_angles(shift), fitted)
            of_noise += self.label_share**2 * self.model.class_variance(real, fitted)
            pull += self.feature_share * self.model.feature_pull(fitted)
        sampling = _Z * math.sqrt(of_rows + (1 - self.noise_share) * of_classes)
        noise = _Z * math.sqrt(of_noise)
        half = math.hypot(sampling, noise) if self._measured else 1.0
        smoothed = fitted.model_pull * max(excess, 0.0) if self.model else 0.0
        low, high = max(excess - half, -1.0), min(excess + math.hypot(half + pull, smoothed), 1.0)
        return Interval(low, high, 2 * noise + pull, 2 * sampling if self._measured else 2.0)

    def conflict_interval(self, conflict: float, label_cost: float) -> tuple[float, float]:
        """The 90% interval of a label conflict, given before it is cut off at 0."""
        deviation = math.hypot(
            self.label_share * self._mix_deviation,
            self.label_share * (self.model.mix_noise if self.model else 0.0),
            self.fitted.conflict_deviation * self._floors()[1],
            self.label_share * self.class_deviation * math.sqrt(max(conflict, 0.0)),
        )
        half = _Z * deviation if self._measured else 1.0
        # Where noise hides that classes of one name are far apart, holding the others apart costs too much.
        low = conflict - half - self._label_pull(self._beyond_floor(label_cost))
        return max(low, 0.0), min(max(conflict + half, 0.0), 1.0)

    def _floors(self) -> tuple[float, float]:
        """The cost of rows that find no close partner, and the conflict that chance gives."""
        first, second = (site.sample_rows for site in self.sites)
        # The larger sample's curve has less far to reach, and rests on more rows.
        known = [site for site in self.sites if site.sample_rows >= FEWEST_ROWS]
        cost = conflict = 0.0
        for site in known:
            weight = site.sample_rows / sum(each.sample_rows for each in known)
            curves = site.floor.at(site.sample_rows, first, second, self.fitted)
            cost, conflict = cost + weight * curves[0], conflict + weight * curves[1]
        if self.model:
            conflict = math.hypot(conflict, self.label_share * self.model.mix_noise)
        return min(cost, self.feature_share + self.label_share), min(conflict, self.label_share)

    @property
    def _measured(self) -> bool:
        """False where both samples were too small to split."""
        return any(site.sample_rows >= FEWEST_ROWS for site in self.sites)

    @property
    def _sparsity(self) -> float:
        return math.sqrt(sum(1 / site.sample_rows for site in self.sites))

    @property
    def _mix_deviation(self) -> float:
        """The standard deviation, from sampling, of the share of rows that must change class."""
        impurity = max(1 - sum(share**2 for share in self.mix), 0.0)
        return self.fitted.mix_deviation * self._sparsity * math.sqrt(impurity)

    def _in_angles(self, feature_cost: float) -> float:
        """As a mean of 1 - cos."""
        return feature_cost / self.feature_share if self.feature_share else 0.0

    def _class_distance(self, label_cost: float) -> float:
        """The mean H2 along the plan."""
        return min(label_cost / self.label_share, 1.0) if self.label_share else 0.0

    def _beyond_floor(self, label_cost: float) -> float:
        """The mean H2 along the plan that sampling and noise do not explain."""
        return max(self._class_distance(label_cost) - self.class_floor, 0.0)

    def _label_pull(self, real: float) -> float:
        """What noise may have taken off the label cost: a part of what is seen, or all as it drowns."""
        fitted, classes = self.fitted, zip(self.mix, self.class_noise, strict=True)
        hidden = -sum(share * math.expm1(-fitted.hidden_rate * noise) for share, noise in classes)
        part = fitted.hidden_pull + (1 - fitted.hidden_pull) * hidden + fitted.seen_pull * real
        return self.label_share * min(hidden * part, 1 - real)


@lru_cache(maxsize=4)
def baseline(a: Summary, b: Summary, feature_share: float, label_share: float) -> Baseline:
    a, b = in_order(a, b)
    mix = pooled_mix(a, b)
    distances, class_noise, noise_share, model = np.zeros((1, 1)), np.zeros(len(mix)), 0.0, None
    if label_share > 0:
        class_noise, sampling = np.sum([class_errors(site, mix) for site in (a, b)], axis=0)
        simulated = if_alike(a, b).gaussians
        distances = hellinger(simulated.at(np.s_[:, 0]), simulated.at(np.s_[:, 1])) @ mix
        noise_share = float(mix @ (class_noise / (class_noise + sampling)))
    replicates, noiseless = distances[0], distances[-1]
    if a.model and b.model:
        # The mean of |x| is 0.8 standard deviations, and a row that changes class is counted twice.
        mix_noise = 0.4 * len(mix) * math.hypot(*(site.classes.count_noise / site.rows for site in (a, b)))
        class_floor = float(min(noiseless.mean(), replicates.mean()))
        model = PairError(
            (a.model, b.model), class_floor, min(mix_noise, 1.0), (a.class_gap + b.class_gap) / 2
        )
    return Baseline(
        sites=(a, b),
        class_floor=float(replicates.mean()),
        class_deviation=float(replicates.std()),
        mix=mix.tolist(),
        class_noise=class_noise.tolist(),
        noise_share=noise_share,
        feature_share=feature_share,
        label_share=label_share,
        model=model,
    )
