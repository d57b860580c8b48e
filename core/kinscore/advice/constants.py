"""The advice's fitted constants. `python -m studies.forecast` fits them again, and prints them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prior:
    """How far the sites of a federation usually differ, as shares of the label's variance within a site."""

    level: float
    """The variance of a site's intercept."""
    slopes: float
    """The error that a site's own slopes add to that of the common ones."""
    remoteness: float
    """Both grow by this factor times `Evidence.isolation`, as unlike rows come with unlike relations."""


@dataclass(frozen=True)
class Calibration:
    """From the ridge models of the posterior to real training."""

    spared: float
    """The share of a slight harm to the slopes that a real learner avoids."""
    misfit_below: float
    misfit_above: float
    """The standard deviation of what the posterior misses, over `Ideal.room`. It is greater below, as a
    learner alone now and then picks a very poor penalty."""
    relative_misfit: float
    """How that grows with the size of the forecast."""
    flexible_harm: float
    """The factor on a linear model's harm that gives gradient boosting's."""
    telling_apart: float
    """How fast that fades with the distance between the sites' rows."""
    flexible_credit: float
    flexible_misfit: float
    """What added rows bring gradient boosting, over `Ideal.worth`, and its standard deviation."""


@dataclass(frozen=True)
class Constants:
    prior: Prior
    calibration: Calibration


CONSTANTS = Constants(
    Prior(level=0.002, slopes=0.0005, remoteness=50),
    Calibration(
        spared=0.7,
        misfit_below=1.3,
        misfit_above=0.93,
        relative_misfit=0.2,
        flexible_harm=1.41,
        telling_apart=7.0,
        flexible_credit=0.155,
        flexible_misfit=0.071,
    ),
)
