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
    federation_weight: float = 12.0
    """The degrees of freedom that draw a federation's variances towards these."""
    site_weight: float = 8.0
    """The same, for a site's variances and its federation's."""


@dataclass(frozen=True)
class Linear:
    """From the posterior's ridge model to a real linear or logistic one."""

    gain: float
    """The factor on a gain from better slopes."""
    anchoring: float
    """Harm from worse slopes is damped by this power of `Changes.anchoring`. Where the pooled model leaves
    much to explain, the sites' unknown covariances overstate that harm."""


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
    """On `Changes.added` times `Changes.scarcity`."""


@dataclass(frozen=True)
class Constants:
    prior: Prior
    linear: Linear
    flexible: Flexible
    auc: float
    """The factor on the change in AUC."""
    margins: dict[str, tuple[Margin, Margin]]
    """Below and above, for "linear", "personalised", "flexible" and "auc"."""


_M = (Margin(1.5, 0.5, 0.5, 0.03), Margin(1.5, 0.5, 0.0, 0.01))
CONSTANTS = Constants(
    Prior(),
    Linear(1.1, 0.5),
    Flexible(1.0, 1.0, 1.0, 0.1, 0.05),
    1.0,
    {"linear": _M, "personalised": _M, "flexible": _M, "auc": _M},
)
