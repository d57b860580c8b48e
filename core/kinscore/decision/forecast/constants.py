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
    """The factor on the margins in the shared view."""


CONSTANTS = Constants(
    prior=Prior(
        shift=0.03, stretch=0.01, change=0.001, curvature=2.0, federation_weight=12.0, site_weight=8.0
    ),
    gain=1.325,
    flexible=Flexible(harm=1.306, gain=0.194, telling_apart=5.787, rows=0.111, rows_by_signal=0.026),
    auc=0.938,
    margins={
        "linear": (
            Margin(deviation=1.565, rise=0.503, fall=2.988, rows=0.1, unexplained=0.0),
            Margin(deviation=2.386, rise=0.867, fall=0.167, rows=0.0, unexplained=0.725),
        ),
        "personalised": (
            Margin(deviation=1.171, rise=0.767, fall=1.72, rows=0.141, unexplained=0.0),
            Margin(deviation=2.925, rise=0.574, fall=0.449, rows=0.0, unexplained=0.688),
        ),
        "flexible": (
            Margin(deviation=1.383, rise=0.566, fall=1.147, rows=0.298, unexplained=0.0),
            Margin(deviation=1.277, rise=3.769, fall=0.754, rows=0.0, unexplained=0.778),
        ),
        "auc": (
            Margin(deviation=2.728, rise=0.0, fall=8.366, rows=0.0, unexplained=0.148),
            Margin(deviation=3.007, rise=1.376, fall=0.0, rows=0.019, unexplained=0.299),
        ),
    },
    widening=1.18,
)
