"""One entry of a mapping in the making."""

from dataclasses import dataclass, field
from typing import Any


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
