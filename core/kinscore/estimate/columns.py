"""Each feature's mean and variance, from the first two rounds. It serves one site, or the sum of many."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from kinscore.arrays import Floats
from kinscore.errors import ProtocolError
from kinscore.estimate.damping import kept_shares
from kinscore.estimate.shrinkage import gain
from kinscore.privacy.measurement import Measurement, Measurements, usable_count
from kinscore.privacy.queries import BOUNDS, MEANS, SQUARES
from kinscore.privacy.scaling import Columns as Columns
from kinscore.privacy.scaling import columns_of as columns_of
from kinscore.privacy.sums import box_weights

LARGEST_FIGURE = 1e30
"""No honest release comes near this, and its fourth power is still a float."""
CLIPPING_BIAS = 0.5
"""What clipping leaves in a mean, in standard deviations, over the share of a shift that it takes."""
_VARIANCE_BIAS = 4.0
"""The same in a variance, as a share of it."""


@dataclass(frozen=True, eq=False)
class ColumnMoments:
    """Over the rows that record each feature, with its public range as the unit.

    Noise can put an estimate outside what is possible. Each `noise` is a standard deviation.
    """

    mean: Floats
    mean_noise: Floats
    variance: Floats
    variance_noise: Floats

    def stacked(self) -> Floats:
        return np.stack([self.mean, self.mean_noise, self.variance, self.variance_noise])

    @classmethod
    def from_stacked(cls, stacked: Floats, what: str) -> Self:
        if np.any(stacked[1::2] < 0) or np.any(np.abs(stacked) > LARGEST_FIGURE):
            raise ProtocolError(f"{what} holds a moment or a noise level that is out of range.")
        return cls(*stacked)

    def plausible_mean(self, columns: Columns) -> Floats:
        """The means, drawn towards what the schema alone suggests as far as their noise requires."""
        # A mean that is uniform on its range has variance 1/12.
        trust = 1 / (1 + 12 * self.mean_noise**2)
        guess = np.where(columns.is_number, 0.5, 1 / np.maximum(columns.block_sums(np.ones(len(trust))), 2))
        mean = guess + trust * (self.mean - guess)
        # Most columns that may be missing never are.
        flags = columns.flags
        mean[flags] = np.where(self.mean[flags] > 2 * self.mean_noise[flags], mean[flags], 0)
        mean = np.clip(mean, 0, 1)
        return mean / np.maximum(columns.block_sums(mean), 1)

    def two_valued(self, columns: Columns) -> NDArray[np.bool_]:
        """A number with bounds 1 apart is taken for a yes or no, unless its variance is clearly too small."""
        share = np.clip(self.mean, 0, 1)
        noise = np.hypot(self.variance_noise, (1 - 2 * share) * self.mean_noise)
        return np.asarray((columns.span == 1) & (self.variance + 3 * noise >= 0.99 * share * (1 - share)))


def fit_columns(columns: Columns, measurements: Measurements) -> ColumnMoments:
    """Round 0 was not clipped. Round 1 has less noise, but was."""
    rows = usable_count(measurements.values())
    found = _in_box(columns, measurements[BOUNDS], rows)
    if MEANS not in measurements:
        return found
    fine, clipped = _in_ball(columns, measurements[MEANS], measurements.get(SQUARES), rows)
    if not measurements[BOUNDS].noise:
        return fine
    variance, shift = np.clip(fine.variance, 0, 1 / 4), fine.mean - measurements[MEANS].view["centre"]
    bias = CLIPPING_BIAS * clipped * np.sqrt(variance + 16 * shift**2)
    # Where round 0 is clearly above round 1, clipping cut off a long tail.
    lost = np.maximum(
        found.variance - fine.variance - 2 * np.hypot(found.variance_noise, fine.variance_noise), 0
    )
    found = ColumnMoments(
        *_weighed(found.mean, found.mean_noise, fine.mean, np.hypot(fine.mean_noise, bias)),
        *_weighed(
            found.variance,
            found.variance_noise,
            fine.variance,
            np.hypot(fine.variance_noise, _VARIANCE_BIAS * clipped * variance + lost),
        ),
    )
    # The mean of a yes or no fixes its variance, and has far less noise.
    share, known = np.clip(found.mean, 0, 1), found.two_valued(columns)
    return replace(
        found,
        variance=np.where(known, share * (1 - share), found.variance),
        variance_noise=np.where(known, found.mean_noise * np.abs(1 - 2 * share), found.variance_noise),
    )


def _weighed(
    first: Floats, first_error: Floats, second: Floats, second_error: Floats
) -> tuple[Floats, Floats]:
    weight = gain(first_error**2, second_error**2)
    return first + weight * (second - first), first_error * np.sqrt(1 - weight)


def _in_box(columns: Columns, box: Measurement, rows: float) -> ColumnMoments:
    numbers, weights = columns.is_number, box_weights(columns)
    first, first_noise = box.sums[: len(numbers)] / weights, box.noise / weights
    absent, absent_noise, second = np.zeros((3, len(numbers)))
    absent[columns.flagged], absent_noise[columns.flagged] = first[columns.flags], first_noise[columns.flags]
    second[numbers] = (rows - absent[numbers]) / 4 - box.sums[len(numbers) :] / 2
    second_noise = np.hypot(box.noise / 2, absent_noise / 4)
    return _from_sums(columns, rows, numbers / 2, (first, first_noise), (second, second_noise))


def _in_ball(
    columns: Columns, means: Measurement, squares: Measurement | None, rows: float
) -> tuple[ColumnMoments, float]:
    """Also the share of a shift that clipping took."""
    centre, scale = means.view["centre"], means.view["scale"]
    kept = kept_shares(columns.count + len(columns.flags) / 2, float(means.view["radius"][0]))[0]
    second, second_noise = np.zeros((2, len(centre)))
    if squares:
        second[columns.is_number], second_noise[columns.is_number] = squares.sums, squares.noise
    first = (means.sums * scale / kept, means.noise * scale / kept)
    return _from_sums(columns, rows, centre, first, (second * scale**2, second_noise * scale**2)), 1 - kept


def _from_sums(
    columns: Columns, rows: float, origin: Floats, first: tuple[Floats, Floats], second: tuple[Floats, Floats]
) -> ColumnMoments:
    """From the sums of (value - origin) and of its square, each with its noise."""
    present_noise = np.zeros(len(origin))
    present_noise[columns.flagged] = first[1][columns.flags]
    present = rows * columns.present_share(origin + first[0] / rows)
    present = np.maximum(present, np.clip(2 * present_noise, 1, rows))
    shift, square = first[0] / present, second[0] / present
    shift_noise = np.hypot(first[1], np.clip(shift, -1, 1) * present_noise) / present
    square_noise = np.hypot(second[1], np.clip(square, 0, 1) * present_noise) / present
    mean = origin + shift
    share = np.clip(mean, 0, 1)
    # The square of a noised shift is too large by the noise's variance.
    variance = square - np.clip(shift**2 - shift_noise**2, 0, 1)
    variance_noise = np.hypot(square_noise, 2 * np.minimum(np.hypot(shift, shift_noise), 1) * shift_noise)
    return ColumnMoments(
        mean,
        shift_noise,
        np.where(columns.is_number, variance, share * (1 - share)),
        np.where(columns.is_number, variance_noise, shift_noise),
    )
