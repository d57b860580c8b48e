"""A site's column, and one entry of a mapping in the making."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kinscore.arrays import Floats
from kinscore.data.draft.tally import ColumnProfile

SUITS, MAY_FIT = 0.5, 0.3
"""Levels of `Guess.fit`: values that speak for a match, and values that do not rule it out."""


@dataclass
class SiteColumn(ColumnProfile):
    sample: Floats = field(default_factory=lambda: np.empty(0))
    """Some of its distinct numbers, without codes for "not measured"."""
    is_native: bool = False
    """Whether it has the schema's very name, in an export that was evidently made to the schema."""


@dataclass
class Guess:
    keys: dict[str, Any] = field(default_factory=dict)
    """As in `ColumnMapping`."""
    reasons: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """What a person must settle."""
    fit: float = 1.0
    """How well the column's values suit the schema's, from 0 to 1."""
    is_telling: bool = False
    """Whether the values alone show which column this is."""
    may_be_another: bool = False
    """Whether the column that is taken could as well be another entry's."""
