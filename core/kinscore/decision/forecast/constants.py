"""The forecast's fitted constants. `python -m studies.forecast` fits them again, and prints them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prior:
    """How sites usually differ, before any release is seen."""

    shift: float = 0.03
    """The variance of a site's intercept, over the residual variance."""
    stretch: float = 0.01
    """The variance of the factor on its slopes."""
    change: float = 0.003
    """The error that its other differences add, over the residual variance."""
    curvature: float = 3.0
    """A relation that is not linear has other slopes where the rows lie elsewhere. So that error grows by
    this, times the variance that the slopes explain, times the square of `Observations.isolation`."""
    federation_weight: float = 12.0
    """The degrees of freedom that draw a federation's variances towards these."""
    site_weight: float = 8.0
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


_M = (Margin(1.5, 0.5, 0.5, 0.03, 0.0), Margin(1.5, 0.5, 0.0, 0.01, 0.0))
CONSTANTS = Constants(
    Prior(),
    1.5,
    Flexible(1.1, 0.13, 6.0, 0.11, 0.03),
    1.0,
    {"linear": _M, "personalised": _M, "flexible": _M, "auc": _M},
    1.2,
)
