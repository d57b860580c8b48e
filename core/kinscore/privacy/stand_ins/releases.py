"""What the model may know. Every figure here is public or noised."""

import hashlib
from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats
from kinscore.estimate.classes import ClassStatistics
from kinscore.estimate.columns import ColumnMoments
from kinscore.estimate.frame import Frame


@dataclass(frozen=True, eq=False)
class Estimate:
    """A mean over rows, with the standard deviation of the noise on each entry."""

    mean: Floats
    noise: float


@dataclass(frozen=True, eq=False)
class Releases:
    frame: Frame
    rows: int
    weight: float
    """The site's share of the rows behind the pooled estimates; 0 for a site that joined later."""
    columns: ColumnMoments
    classes: ClassStatistics
    histograms: Estimate
    """A row for each number, and a column for each of its bins."""
    pooled_histograms: Estimate
    scatter: Estimate
    """Round 2's release: the packed scatter of clipped rows, then each class's centred sum."""
    pooled_scatter: Estimate
    clip_radius: float
    class_sum_noise: float
    """The noise on an entry of a class's sum, as a multiple of that on an entry of the scatter."""

    def gap_variance(self, own_noise: Floats | float, pooled_noise: Floats | float) -> Floats:
        """Of the noise on the site's estimate less the pooled one, which may hold the same noise."""
        return np.maximum(np.square(own_noise) * (1 - 2 * self.weight) + np.square(pooled_noise), 0)

    def generator(self, seed: int | None) -> np.random.Generator:
        """The same releases give the same rows. Two sites must not share draws, or they would seem alike."""
        parts = (self.columns.mean, self.histograms.mean, self.scatter.mean)
        digest = hashlib.sha256(b"".join(part.tobytes() for part in parts)).digest()
        return np.random.default_rng([seed or 0, int.from_bytes(digest)])
