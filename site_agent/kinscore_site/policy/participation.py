"""Whether the site takes part in a study: at the invitation, and again before every task."""

from kinscore.errors import KinscoreError, RefusedError
from kinscore_site.policy.catalogue import Catalogue
from kinscore_site.policy.terms import Terms
from kinscore_site.site import Site
from kinscore_site.spending.ledger import LOST_RELEASES, Amounts, State
from kinscore_site.study.releases import SUMMARY, Releases
from kinscore_wire.letters.letter import DECLINED
from kinscore_wire.program.service import check_disk
from kinscore_wire.v1.letters_pb2 import Request

_MOST_PENDING = 100


def _check_standing(site: Site, terms: Terms) -> None:
    if site.withdrawn:
        raise RefusedError("The site has withdrawn from the federation.")
    if site.name not in terms.sites:
        raise RefusedError("The study does not name this site.")
    terms.check(site.config.policy)


def consider(site: Site, catalogue: Catalogue, invite: Request.Invite, *, summarised: bool = False) -> State:
    """Answer an invitation, which the coordinator may send any number of times. Nothing is spent here.

    No data is read while the answer is "pending", so nobody learns whether it passes before a person agrees.
    """
    terms = Terms.read(invite.terms, site.trust)
    _check_standing(site, terms)
    entry, policy = site.ledger.entry(terms.study), site.config.policy
    if entry and entry.state == "declined":
        raise RefusedError(DECLINED)
    # A study that a person has agreed to outlives its operator's certificate.
    if entry is None:
        site.trust.check(terms.operator, "operator")
    agreed = entry is not None and entry.state == "approved"
    # The coordinator with any one member could recover this site's sample, so every member needs approval.
    has_newcomers = site.peers.await_approval(None if agreed else terms.operator, terms.sites)
    if entry is None and invite.schema and not _is_offered(site, catalogue, terms):
        site.schemas.ask_for(invite.schema)
    published = site.schemas.waiting(site.config) if entry is None else None
    if published and terms.is_under(published.parsed()):
        # It has no cost to show until a person has approved its schema.
        return "pending"
    if site.unapproved_changes():
        return "pending"
    asks_more = entry is None or terms.asks_more_than(site.terms(entry))
    state: State = "approved"
    if has_newcomers or (policy.approval == "manual" and (asks_more or not agreed)):
        state = "pending"
    content = invite.terms.SerializeToString(deterministic=True)
    is_known = entry is not None and (entry.terms, entry.state) == (content, state)
    if is_known and state == "pending":
        return state
    if state == "pending" and (entry is None or entry.state == "closed"):
        waiting = sum(other.state == "pending" for other in site.ledger.entries())
        if waiting >= _MOST_PENDING:
            raise RefusedError(f"{waiting} studies already wait for approval at this site.")
    if state == "pending":
        catalogue.expect_change(catalogue.find(site.config, terms))
        site.ledger.check(_least_cost(site, terms), policy)
    else:
        # Refuse now what the site would refuse later, when its partners have paid.
        check_releases(site, terms, summarised=summarised)
        check_disk(site.folder)
        cost = Releases(site, catalogue, terms).cost(refresh=not is_known)
        site.ledger.check(cost, policy)
        _check_promises(site, cost, set(invite.others) - {terms.study})
    if is_known:
        return state
    site.audit.record(
        "study asked",
        study=terms.study,
        operator=terms.operator.name,
        sites=terms.sites,
        purpose=terms.purpose,
        keep_days=terms.keep_days,
        settings=terms.settings.model_dump_json(),
        policy=policy.model_dump_json(),
        state=state,
    )
    site.ledger.enter(terms.study, content, state)
    return state


def _least_cost(site: Site, terms: Terms) -> Amounts:
    """Whatever the data is. A repeat is free where the data has not changed."""
    must_pay = terms.frame_study == terms.study and not site.ledger.steps(terms.study)
    return Amounts(terms.settings.rho if must_pay else 0.0)


def _is_offered(site: Site, catalogue: Catalogue, terms: Terms) -> bool:
    try:
        catalogue.find(site.config, terms)
    except RefusedError:
        return False
    return True


def _check_promises(site: Site, cost: Amounts, running: set[str]) -> None:
    """The site holds a key for each study that it has accepted, whose other sites pay on its word."""
    accepted = filter(None, map(site.ledger.entry, sorted(running & site.keys.studies())))
    promised = {entry.study: rho for entry in accepted if (rho := _least_cost(site, site.terms(entry)).rho)}
    try:
        if cost.rho and promised:
            site.ledger.check(Amounts(cost.rho + sum(promised.values())), site.config.policy)
    except RefusedError:
        raise RefusedError(
            "What is left of the budget of rho is kept for studies that this site has accepted already."
        ) from None


def check_releases(site: Site, terms: Terms, *, summarised: bool) -> None:
    """Whether the site has the summary that the coordinator holds of it, or can still make one."""
    if SUMMARY not in site.ledger.steps(terms.study) and (summarised or site.ledger.is_sealed(terms.study)):
        raise RefusedError(LOST_RELEASES)


def count_results(site: Site, terms: Terms) -> bool:
    """A masked pair asks nothing of its sites, so the results on real rows count as the sample leaves."""
    settings = terms.settings
    counts = (settings.mode, settings.sample) == ("masked", "real")
    for peer in terms.peers(site.name) if counts else ():
        site.ledger.open_result(terms.study, peer, settings.effort, site.config.policy)
    return counts


def agreed_terms(site: Site, study: str) -> Terms:
    """The terms under which a task runs come from the ledger, never from the task."""
    entry = site.ledger.entry(study)
    if entry is None:
        raise RefusedError("This site has not agreed to the study.")
    if entry.state == "declined":
        raise RefusedError(DECLINED)
    if entry.state != "approved":
        raise KinscoreError("The study still waits for approval at this site.")
    terms = site.terms(entry)
    _check_standing(site, terms)
    if site.unapproved_changes():
        raise RefusedError(
            "The site's policy, cohort or mapping has changed, and waits for its officer's approval."
        )
    return terms
