"""What a site adds to a result for its own eyes. Nothing here is sent, or decides what is."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kinscore.advice.advisor import Advisor, decided_sites
from kinscore.advice.constants import CONSTANTS
from kinscore.advice.member.models import Member, shared_model
from kinscore.advice.posterior import Posterior
from kinscore.estimate.frame import Frame
from kinscore.estimate.regression import Regression, exact_regression
from kinscore.model import Model
from kinscore.result import Result, SiteResult, StudyWarning
from kinscore.rows import Dataset
from kinscore.study.histograms import histograms_beside

_MOST_HISTOGRAMS = 4
_OUTSIDE_RHO = StudyWarning(
    code="outside-rho",
    text="A site's own view uses its exact rows, so to pass this result on lies outside rho.",
)


@dataclass(frozen=True, eq=False)
class OwnData:
    dataset: Dataset
    frame: Frame


def with_own_views(
    result: Result,
    held: Mapping[str, OwnData],
    releases: Mapping[str, Regression],
    shared: Model | None = None,
) -> Result:
    """`held` has one site at that site, and all of them in a simulation."""
    # A cohort can leave a site with no rows to view.
    held = {name: own for name, own in held.items() if own.dataset.rows > 1}
    sites = {s.name: _with_histograms(result, s, held[s.name]) if s.name in held else s for s in result.sites}
    forecasts = {name: forecast for name in held if name in sites and (forecast := sites[name].forecast)}
    # The shared forecast has left out the sites that withdrew, or that cannot know their classes.
    named = {peer for each in forecasts.values() for option in each.options for peer in option.partners}
    releases = {name: each for name, each in releases.items() if name in named or name in forecasts}
    if forecasts and named & releases.keys():
        frame, decided = next(iter(held.values())).frame, decided_sites(result)
        if shared := shared or _shared(frame, releases):
            for name in forecasts:
                sites[name] = _with_advice(
                    sites[name], held[name], releases, shared, undecided=name not in decided
                )
    return with_sites(result, sites.values())


def with_sites(result: Result, sites: Iterable[SiteResult]) -> Result:
    """The result with these records of its sites, and a warning if any is an own view."""
    result = result.replace(sites=tuple(sites))
    return result.warned(after=[_OUTSIDE_RHO]) if any(map(is_own_view, result.sites)) else result


def is_own_view(site: SiteResult) -> bool:
    """Whether a private study's record of the site holds more than its noised releases."""
    return site.rho is not None and bool(site.histograms or (site.forecast and site.forecast.view == "own"))


def _shared(frame: Frame, releases: Mapping[str, Regression]) -> Model | None:
    posterior = Posterior(releases, frame.layout, CONSTANTS.prior)
    return None if posterior.seen.eventless else shared_model(frame, posterior)


def _with_advice(
    site: SiteResult, own: OwnData, releases: Mapping[str, Regression], shared: Model, *, undecided: bool
) -> SiteResult:
    assert site.forecast is not None
    peers = {name: release for name, release in releases.items() if name != site.name}
    if site.forecast.view == "shared":
        advisor = Advisor({**peers, site.name: exact_regression(own.dataset, own.frame)}, own.frame.layout)
        site = site.replace(forecast=advisor.forecast(site.name, "own", site.place, undecided=undecided))
    member = Member(own.dataset, own.frame, peers)
    return site.replace(model=member.models().borrowed, shared_model=shared, comparison=member.comparison())


def _with_histograms(result: Result, site: SiteResult, own: OwnData) -> SiteResult:
    columns = _differing_most(result, site.name) if result.sample == "stand-in" else []
    histograms = histograms_beside(own.dataset, own.frame, columns)
    return site.replace(histograms=histograms or None)


def _differing_most(result: Result, name: str) -> list[str]:
    """Columns by the sum of their differences from all of the site's peers."""
    sizes: dict[str, float] = defaultdict(float)
    for pair in result.pairs:
        for difference in (pair.columns or ()) if name in (pair.a, pair.b) else ():
            sizes[difference.column] += difference.size
    return sorted(sizes, key=lambda column: (-sizes[column], column))[:_MOST_HISTOGRAMS]
