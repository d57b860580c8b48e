"""A result as the site itself sees it, with what only its own data can add.

The running agent never calls this, so the site's exact data cannot show in a message or in its timing.
"""

from kinscore.errors import InputError, RefusedError
from kinscore.estimate.frame import FRAME_ROUNDS
from kinscore.estimate.regression import Regression
from kinscore.model import Model
from kinscore.result import Result, StudyWarning
from kinscore.study import local
from kinscore.study.methods import described
from kinscore.study.own_view import OwnData, with_own_views
from kinscore_site.policy.catalogue import Catalogue
from kinscore_site.site import Site
from kinscore_site.study.releases import SUMMARY, Releases
from kinscore_wire.codec import unpack


def own_result(
    site: Site, study: str | None = None, catalogue: Catalogue | None = None, shared: Model | None = None
) -> Result:
    """By default, of the latest study. It reads the data as it is now.

    `shared` is the study's shared model, where another site of a simulation has worked it out already.
    """
    result = site.result(study)
    entry = site.entry(study or str(result.study))
    terms, digest = site.terms(entry), site.ledger.frame_of(entry.study, SUMMARY)
    if not terms.settings.forecast or digest is None:
        return result
    catalogue = catalogue or Catalogue(site.folder, site.name)
    releases = Releases(site, catalogue, terms)
    try:
        offer = catalogue.find(site.config, terms)
        data = catalogue.open(offer, snapshot=entry.snapshot)
    except (InputError, RefusedError) as error:
        return _warned(result, site, f"this is the shared forecast, as its own data cannot be read. {error}")
    if data.snapshot != entry.snapshot:
        result = _warned(result, site, "its data has changed since the study, and its forecast uses today's.")

    forecasts = {site.name: own} if (own := releases.own_forecast(digest)) else {}
    received = site.ledger.all_kept(entry.study, "forecast")
    for peer in result.sites:
        if content := received.get(peer.name):
            forecasts[peer.name] = Regression.from_arrays(unpack(content), releases.layout)
    held = OwnData(
        local.with_known_classes(data.dataset, local.OPEN),
        releases.frame(FRAME_ROUNDS, digest),
    )
    result = with_own_views(result, {site.name: held}, forecasts, shared)
    return described(result, catalogue.schema(offer), [data.dataset], terms.purpose)


def _warned(result: Result, site: Site, text: str) -> Result:
    return result.warned([StudyWarning(code="own-view", sites=(site.name,), text=f"{site.name}: {text}")])
