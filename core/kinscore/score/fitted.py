"""The fitted constants of the corrected score and the interval. `python -m studies.fit_score` fits them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Corrections:
    """What noise and stand-ins take from a score, or add to it, on average."""

    fading: float = 4.5
    """How fast the matching's correction fades as two sites move apart."""
    hidden_shift: float = 0.2
    """The share of the features' excess that hidden correlations take."""
    hidden_means: float = 0.5
    """What shrinking the means takes from 1 - cos, for each unit of their doubt."""
    turned_distance: float = 0.2
    """The share of a class distance that a turned label space misses."""
    hidden_distance: float = 0.7
    """What the doubt on the classes hides, for each unit of the features' excess."""


@dataclass(frozen=True)
class Variances:
    """Each multiplies one term of the excess's variance, in a private study."""

    classes: float = 0.1
    turn: float = 0.13
    turned_shift: float = 0.01
    means: float = 1.0
    correlations: float = 0.01
    floor: float = 0.001
    shift: float = 0.005
