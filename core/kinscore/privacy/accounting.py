"""How a site's rho is shared among its releases, and what it means as (epsilon, delta)."""

import math
from dataclasses import dataclass
from functools import cache

from kinscore.privacy import noise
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
    """The epsilon at `delta` that rho-zCDP implies, by OpenDP's conversion."""
    if math.isinf(rho):
        return math.inf
    from opendp.combinators import make_zCDP_to_approxDP

    measurement = noise.measurement(1 / math.sqrt(2 * rho))
    return float(make_zCDP_to_approxDP(measurement).map(1.0).epsilon(delta))
