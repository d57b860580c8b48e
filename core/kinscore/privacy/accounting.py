"""How a site's rho is shared among its releases, and what it means as (epsilon, delta)."""

import math
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

from kinscore.rows import Layout
from kinscore.settings import Settings

DELTA = 1e-6


@dataclass(frozen=True)
class Shares:
    """The part of `base_rho` that each step spends. zCDP costs add up, and these add up to 1."""

    rounds: tuple[float, float, float, float]
    """The frame's rounds: rough column moments, fine column moments, directions, whitening."""
    label_cells: float
    rough_classes: float
    fine_classes: float


def shares(layout: Layout) -> Shares:
    if not layout.labelled:
        return Shares((0.35, 0.65, 0.0, 0.0), 0.0, 0.0, 0.0)
    if layout.label_cells:
        return Shares((0.09, 0.16, 0.13, 0.05), 0.07, 0.15, 0.35)
    return Shares((0.10, 0.19, 0.16, 0.05), 0.0, 0.14, 0.36)


def is_forecast(layout: Layout, settings: Settings) -> bool:
    """Whether the study makes the forecast's releases."""
    return settings.forecast and layout.labelled and len(layout.classes) > 1 and settings.label_weight > 0


def added_parts(layout: Layout, settings: Settings) -> dict[str, float]:
    """The part of a site's rho that each release takes which version 1 lacks, by name."""
    parts = {}
    if layout.horizon is not None:
        parts["censoring"] = 0.06
    if settings.sample == "stand-in":
        if any(feature.kind == "number" for feature in layout.features):
            parts["histograms"] = 0.04 if layout.labelled else 0.1
        parts["matching"] = 0.04
        if not layout.labelled:
            parts["unlabelled_scatter"] = 0.35
    if is_forecast(layout, settings):
        parts |= {"label_centre": 0.005, "pooled_model": 0.05, "gradient": 0.245}
        if layout.label_bounds:
            parts |= {"label_scale": 0.005, "gradient": 0.24}
    return parts


def rho_for(name: str, layout: Layout, settings: Settings) -> float:
    part = added_parts(layout, settings).get(name, 0.0)
    return part and settings.rho * part


def base_rho(layout: Layout, settings: Settings) -> float:
    """What is left for the frame and the class statistics, which `shares` divides."""
    return settings.rho * (1 - sum(added_parts(layout, settings).values()))


@cache
def epsilon(rho: float, delta: float = DELTA) -> float:
    """The least epsilon with Phi(mu / 2 - epsilon / mu) - e^epsilon Phi(-mu / 2 - epsilon / mu) <= delta."""
    if math.isinf(rho):
        return math.inf
    from scipy.optimize import brentq
    from scipy.special import log_ndtr

    mu = math.sqrt(2 * rho)

    def excess(guess: float) -> float:
        found, allowed = log_ndtr(mu / 2 - guess / mu), guess + log_ndtr(-mu / 2 - guess / mu)
        return math.exp(found) - math.exp(allowed) - delta

    if not mu or excess(0.0) <= 0:
        return 0.0
    return float(brentq(excess, 0.0, rho + mu * math.sqrt(-2 * math.log(delta))))


def best_guess(rho: float) -> float:
    """How often an attacker who knows all other rows guesses rightly, at even odds, if a person is there."""
    return NormalDist().cdf(math.sqrt(2 * rho) / 2)


def members_found(rho: float, false_alarms: float = 0.01) -> float:
    """The share of members that such an attacker finds, while it wrongly names this share of the others."""
    return NormalDist().cdf(math.sqrt(2 * rho) + NormalDist().inv_cdf(false_alarms))
