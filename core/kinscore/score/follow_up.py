"""What a site tells of its follow-up, and the warnings where that is too short for the horizon."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from kinscore.arrays import Floats
from kinscore.errors import ProtocolError
from kinscore.privacy.measurement import MOST_ROWS
from kinscore.result import StudyWarning


@dataclass(frozen=True)
class FollowUp:
    rows: int
    """All of the site's rows, censored ones too."""
    reach: float
    """The share of the horizon to which enough of them are followed, by the noised censoring curve."""

    @property
    def is_short(self) -> bool:
        return self.reach < 1

    def to_array(self) -> Floats:
        return np.array([self.rows, self.reach], dtype=np.float64)

    @classmethod
    def from_array(cls, array: Floats, kept: int) -> Self:
        rows, reach = array.tolist()
        if not (kept <= rows <= MOST_ROWS and 0 <= reach <= 1):
            raise ProtocolError("A summary's follow-up is out of range.")
        return cls(int(rows), reach)

    def warnings(self, name: str, horizon: float, kept: int, *, noised: bool) -> list[StudyWarning]:
        if self.is_short:
            figures = "noised figures" if noised else "figures"
            longest = f" Up to {_rounded_down(self.reach * horizon):g} would do." if self.reach else ""
            text = (
                f"{name}: follow-up is too short for the horizon of {horizon:g}. By its {figures}, too few "
                "rows are followed that long, so its pairs are inconclusive. Check the time's unit, or "
                f"choose a shorter horizon.{longest}"
            )
            return [StudyWarning(code="short-follow-up", sites=(name,), text=text)]
        if 2 * kept < self.rows:
            text = (
                f"{name}: most follow-up ends before the horizon, so {kept:,} of its {self.rows:,} rows "
                "stand for it. A shorter horizon would use more."
            )
            return [StudyWarning(code="heavy-censoring", sites=(name,), text=text)]
        return []


def _rounded_down(number: float) -> float:
    """To two digits."""
    unit = 10.0 ** (math.floor(math.log10(number)) - 1)
    return math.floor(number / unit) * unit
