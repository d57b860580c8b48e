"""The public sizes of a pair. Every message's size follows from them alone."""

from dataclasses import dataclass

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.errors import ProtocolError
from kinscore.limits import MAX_CLASSES, MAX_FEATURES, MAX_SAMPLE_ROWS
from kinscore.smpc.party import Role

_LONGEST_ROW = 1 + 1e-6


@dataclass(frozen=True)
class PairShape:
    """Checked on creation, as a site takes the peer's size from a message."""

    rows_a: int
    rows_b: int
    features: int
    classes: int

    def __post_init__(self) -> None:
        for what, size, limit in (
            ("rows a sample", self.rows_a, MAX_SAMPLE_ROWS),
            ("rows a sample", self.rows_b, MAX_SAMPLE_ROWS),
            ("features", self.features, MAX_FEATURES),
            ("classes", self.classes, MAX_CLASSES),
        ):
            if not 1 <= size <= limit:
                raise ProtocolError(f"A pair has from 1 to {limit} {what}, not {size}.")

    def rows(self, role: Role) -> int:
        return {Role.A: self.rows_a, Role.B: self.rows_b}[role]

    def check_sample(self, role: Role, unit: Floats, classes: Ints) -> None:
        rows = self.rows(role)
        if unit.shape != (rows, self.features) or classes.shape != (rows,):
            raise ProtocolError(
                f"The pair calls for {rows} rows of {self.features} features, but the sample has shape "
                f"{unit.shape} and {classes.size} classes."
            )
        check_sample(unit, classes)
        check_classes(classes, self.classes)

    def check_classes(self, classes: Ints) -> None:
        check_classes(classes, self.classes)


def check_sample(unit: Floats, classes: Ints) -> None:
    """Refuse a sample for which the bounds on overflow would not hold."""
    if unit.shape[1] > MAX_FEATURES or classes.shape != unit.shape[:1]:
        raise ProtocolError(f"A sample has at most {MAX_FEATURES} features, and a class for each row.")
    if not (np.einsum("ij,ij->i", unit, unit) <= _LONGEST_ROW**2).all():
        raise ProtocolError("A sample's rows must be finite and no longer than 1.")


def check_classes(classes: Ints, count: int) -> None:
    if classes.min() < 0 or classes.max() >= count:
        raise ProtocolError(f"A sample's classes must lie between 0 and {count - 1}.")
