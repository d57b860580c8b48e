"""The page that a person at the site reads before approving one study."""

from kinscore.study.modes import expected_traffic
from kinscore.study.steps import read_summary
from kinscore.text import percent
from kinscore_site.config import Offer
from kinscore_site.policy.approval import Cohort
from kinscore_site.policy.catalogue import Catalogue
from kinscore_site.policy.terms import Terms
from kinscore_site.review import wording
from kinscore_site.review.wording import Page, budget, odds
from kinscore_site.site import Site
from kinscore_site.spending.ledger import Entry
from kinscore_site.study.releases import SUMMARY, Releases
from kinscore_wire.codec import unpack


def study_page(site: Site, entry: Entry) -> Page:
    """Reads the data, to count what the study would cost."""
    terms, policy = site.terms(entry), site.config.policy
    catalogue = Catalogue(site.folder, site.name)
    offer, settings = catalogue.find(site.config, terms), terms.settings
    schema, layout, peers = catalogue.schema(offer), catalogue.layout(offer), terms.peers(site.name)
    releases, modes, samples = Releases(site, catalogue, terms), [settings.mode], [settings.sample]
    cost, spent, allowed = releases.cost(), site.ledger.spent(), site.ledger.allowed(policy)
    rows = _rows(releases, offer)
    costs = [
        f"Budget: {budget(cost.rho)}, of rho {allowed.rho - spent.rho:g} left.",
        f"From the noised statistics of this and all earlier studies, {odds(spent.rho + cost.rho)}.",
    ]
    sample = "No real row leaves. The rows that are compared are made up from noised statistics of all rows."
    if settings.sample == "real":
        sample = f"Statistics use all rows. The sample is real: {wording.share(schema, settings.rows, rows)}."
        costs += [
            f"Rows newly exposed: {cost.rows:,}, of {allowed.rows - spent.rows:,} left.",
            f"Results opened: {cost.results:,}, of {allowed.results - spent.results:,} left.",
        ]
    return [
        (
            f"Study {terms.study}",
            [
                f"Asked on {entry.asked} by {terms.operator.name}, "
                f"in {settings.mode} mode, on {settings.sample} rows.",
                *_purpose(terms),
                f"Its sites: {', '.join(terms.sites)}. This site is scored against {', '.join(peers)}.",
                *wording.coordinator(site.peers.approved, samples),
            ],
        ),
        (
            "Whose data",
            [
                *wording.source(Cohort.of(site.folder, offer)),
                wording.size(schema, catalogue.mapping(offer), rows),
                *wording.columns(schema, layout),
                *wording.mapping(catalogue.mapping(offer)),
            ],
        ),
        *_doubts(releases, offer),
        (
            "What would leave",
            [
                sample,
                *wording.what_leaves(modes, samples, policy),
                *filter(None, [expected_traffic(layout, settings, len(peers))]),
            ],
        ),
        ("What it costs", costs),
        ("What rho does not cover", wording.outside_rho(modes, samples)),
    ]


def _rows(releases: Releases, offer: Offer) -> int:
    """A study that has its summary is about the data as it was then, which may be gone."""
    terms = releases.terms
    if stored := releases.site.ledger.releases(terms.study).get(SUMMARY):
        summary = read_summary(unpack(stored), releases.layout, terms.settings)
        return (summary.follow_up or summary).rows
    return releases.catalogue.open(offer).dataset.rows


def _doubts(releases: Releases, offer: Offer) -> Page:
    """Only a person can be told these. A refusal that followed from them would tell others of the rows."""
    if SUMMARY in releases.site.ledger.steps(releases.terms.study):
        return []
    dataset = releases.catalogue.open(offer).dataset
    points = list(dataset.warnings)
    if dataset.altered_share > releases.site.config.policy.max_altered_share:
        points.insert(0, f"{percent(dataset.altered_share)} OF A COLUMN LIES OUTSIDE THE SCHEMA'S BOUNDS.")
    return [("Check in the data before you agree", points)] if points else []


def _purpose(terms: Terms) -> list[str]:
    return [
        f'Its purpose, in the operator\'s words: "{terms.purpose}"'
        if terms.purpose
        else "It states no purpose.",
        f"The coordinator deletes its results {terms.keep_days:g} days after it ends."
        if terms.keep_days
        else "It states no period, so the coordinator keeps its results until this site withdraws.",
    ]
