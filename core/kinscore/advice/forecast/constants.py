"""The forecast's fitted constants. `python -m studies.forecast` fits them again, and prints them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prior:
    """How sites usually differ, before any release is seen. The fit chooses `change` and `curvature`."""

    shift: float
    """The variance of a site's intercept, over the residual variance."""
    stretch: float
    """The variance of the factor on its slopes."""
    change: float
    """The error that its other differences add, over the residual variance."""
    curvature: float
    """A relation that is not linear has other slopes where the rows lie elsewhere. So that error grows by
    this, times the variance that the slopes explain, times the square of `Observations.isolation`."""
    federation_weight: float
    """The degrees of freedom that draw a federation's variances towards these."""
    site_weight: float
    """The same, for a site's variances and its federation's."""


@dataclass(frozen=True)
class Flexible:
    """From the linear model's loss to that of gradient boosting."""

    harm: float
    gain: float
    """The factors on the linear model's harm, and on its gain."""
    telling_apart: float
    """How fast the harm fades with `Changes.apart`: trees can serve sites whose rows they tell apart."""
    rows: float
    rows_by_signal: float
    """The credit for rows added, and how it grows with `Changes.signal`."""


@dataclass(frozen=True)
class Margin:
    """From a forecast to one end of its interval: a sum with these weights."""

    deviation: float
    """On the posterior's standard deviation."""
    rise: float
    fall: float
    """On the forecast's size, where it lies above 0 and where below."""
    rows: float
    """On `Changes.added` times `Changes.scarcity`. It fades as the forecast rises above 0."""
    unexplained: float
    """On `Changes.added` times the square of 1 - `Changes.anchoring`."""


@dataclass(frozen=True)
class Constants:
    prior: Prior
    gain: float
    """The factor on a linear model's gain from better slopes. A real one wastes more of few rows."""
    flexible: Flexible
    auc: float
    """The factor on the change in AUC."""
    margins: dict[str, tuple[Margin, Margin]]
    """Below and above, for "linear", "personalised", "flexible" and "auc"."""
    widening: float
    """The factor on the margins where the member's own statistics are noised."""


CONSTANTS = Constants(
    prior=Prior(
        shift=0.03, stretch=0.01, change=0.001, curvature=2.0, federation_weight=12.0, site_weight=8.0
    ),
    gain=1.297,
    flexible=Flexible(harm=1.322, gain=0.179, telling_apart=5.932, rows=0.112, rows_by_signal=0.022),
    auc=0.935,
    margins={
        "auc": (
            Margin(deviation=2.724, rise=0.0, fall=8.403, rows=0.0, unexplained=0.148),
            Margin(deviation=3.01, rise=1.402, fall=0.0, rows=0.019, unexplained=0.299),
        ),
        "flexible": (
            Margin(deviation=1.332, rise=0.669, fall=1.177, rows=0.296, unexplained=0.0),
            Margin(deviation=1.334, rise=3.756, fall=0.732, rows=0.0, unexplained=0.825),
        ),
        "linear": (
            Margin(deviation=1.523, rise=0.526, fall=2.905, rows=0.104, unexplained=0.0),
            Margin(deviation=2.437, rise=0.837, fall=0.124, rows=0.0, unexplained=0.686),
        ),
        "personalised": (
            Margin(deviation=1.264, rise=0.724, fall=1.588, rows=0.151, unexplained=0.0),
            Margin(deviation=2.943, rise=0.669, fall=0.435, rows=0.0, unexplained=0.562),
        ),
    },
    widening=1.182,
)
