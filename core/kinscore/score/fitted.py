"""The fitted constants of the corrected score and the interval. `python -m studies.fit_score` fits them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fitted:
    fading: float = 4.3
    """How fast the matching's correction fades as two sites move apart."""
    hidden_shift: float = 0.2
    """The share of the features' excess that is lost where noise hides all correlations."""
    hidden_distance: float = 3.2
    """What the doubt on the classes hides of their distance, for each unit of the features' excess."""
    turn_variance: float = 0.025
    """Noise turns the label space, and the classes then lie nearer or further."""
