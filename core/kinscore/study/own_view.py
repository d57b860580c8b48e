"""What a site adds to a result for its own eyes. Nothing here is sent, or decides what is."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kinscore.advice.forecast.members import own_forecast
from kinscore.arrays import Arrays
from kinscore.decision.histograms import histograms_beside
from kinscore.estimate.frame import Frame
from kinscore.estimate.regression import Regression
from kinscore.result import Result, SiteResult, StudyWarning
from kinscore.rows import Dataset

_MOST_HISTOGRAMS = 4
_OUTSIDE_RHO = StudyWarning(
    code="outside-rho",
    text="A site's own forecast uses its exact rows, so to pass this result on lies outside rho.",
)


@dataclass(frozen=True, eq=False)
class OwnData:
    dataset: Dataset
    frame: Frame
    kept: Arrays
    """`Contribution.own`."""


def with_own_views(result: Result, held: Mapping[str, OwnData], releases: Mapping[str, Regression]) -> Result:
    """`held` has one site at that site, and all of them in a simulation."""
    sites = (_own(result, s, held[s.name], releases) if s.name in held else s for s in result.sites)
    return with_sites(result, sites)


def with_sites(result: Result, sites: Iterable[SiteResult]) -> Result:
    """The result with these records of its sites, and a warning if any is an own view."""
    result = result.replace(sites=tuple(sites))
    return result.warned(after=[_OUTSIDE_RHO]) if any(map(is_own_view, result.sites)) else result


def is_own_view(site: SiteResult) -> bool:
    """Whether a private study's record of the site holds more than its noised releases."""
    return site.rho is not None and site.forecast is not None and site.forecast.view == "own"


def _own(result: Result, site: SiteResult, own: OwnData, releases: Mapping[str, Regression]) -> SiteResult:
    if site.forecast and site.forecast.view == "shared":
        # The shared forecast has left out the sites that withdrew, or that cannot know their classes.
        named = {peer for option in site.forecast.options for peer in option.partners}
        if peers := {name: release for name, release in releases.items() if name in named}:
            site = site.replace(forecast=own_forecast(site.name, own.dataset, own.frame, peers))
    histograms = histograms_beside(own.kept, own.frame.layout, _differing_most(result, site.name))
    return site.replace(histograms=histograms or None)


def _differing_most(result: Result, name: str) -> list[str]:
    """Columns by the sum of their differences from all of the site's peers."""
    sizes: dict[str, float] = defaultdict(float)
    for pair in result.pairs:
        for difference in (pair.columns or ()) if name in (pair.a, pair.b) else ():
            sizes[difference.column] += difference.size
    return sorted(sizes, key=lambda column: (-sizes[column], column))[:_MOST_HISTOGRAMS]
