"""Whether the site takes part in a study: at the invitation, and again before every task."""

from kinscore.errors import KinscoreError, RefusedError
from kinscore_site.policy.catalogue import Catalogue
from kinscore_site.policy.terms import Terms
from kinscore_site.site import Site
from kinscore_site.spending.ledger import LOST_RELEASES, Amounts, State
from kinscore_site.study.releases import SUMMARY, Releases
from kinscore_wire.program.service import check_disk
from kinscore_wire.v1 import study_pb2
from kinscore_wire.v1.site_pb2 import Done, Task

_DECLINED = "The site's administrator declined the study."
_MOST_PENDING = 100


def _check_standing(site: Site, terms: Terms) -> None:
    if site.withdrawn:
        raise RefusedError("The site has withdrawn from the federation.")
    if site.name not in terms.sites:
        raise RefusedError("The study does not name this site.")
    terms.check(site.config.policy)


def consider(site: Site, catalogue: Catalogue, message: study_pb2.Terms) -> State:
    """Answer an invitation, which the coordinator may send any number of times. Nothing is spent here.

    No data is read while the answer is "pending", so nobody learns whether it passes before a person agrees.
    """
    terms = Terms.read(message, site.trust)
    _check_standing(site, terms)
    entry, policy = site.ledger.entry(terms.study), site.config.policy
    if entry and entry.state == "declined":
        raise RefusedError(_DECLINED)
    # A study that a person has agreed to outlives its operator's certificate.
    if entry is None:
        site.trust.check(terms.operator, "operator")
    agreed = entry is not None and entry.state == "approved"
    # The coordinator with any one member could recover this site's sample, so every member needs approval.
    has_newcomers = site.peers.await_approval(None if agreed else terms.operator, terms.sites)
    published = site.schemas.waiting(site.config)
    if entry is None and published and terms.is_under(published.parsed()):
        # It has no cost to show until a person has approved its schema.
        return "pending"
    if site.unapproved_changes():
        return "pending"
    asks_more = entry is None or terms.asks_more_than(site.terms(entry))
    state: State = "approved"
    if has_newcomers or (policy.approval == "manual" and (asks_more or not agreed)):
        state = "pending"
    content = message.SerializeToString(deterministic=True)
    if entry and (entry.terms, entry.state) == (content, state):
        return state
    if state == "pending" and (entry is None or entry.state == "closed"):
        waiting = sum(other.state == "pending" for other in site.ledger.entries())
        if waiting >= _MOST_PENDING:
            raise RefusedError(f"{waiting} studies already wait for approval at this site.")
    if state == "pending":
        catalogue.expect_change(catalogue.find(site.config, terms))
        site.ledger.check(_least_cost(site, terms), policy)
    else:
        site.ledger.check(Releases(site, catalogue, terms).cost(refresh=True), policy)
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


def confirm(site: Site, catalogue: Catalogue, task: Task) -> Done:
    """Refuse now what the site would refuse later, when its partners have paid. Nothing is spent here."""
    terms, ledger = agreed_terms(site, task.study), site.ledger
    if SUMMARY not in ledger.steps(terms.study) and (
        task.confirm.summarised or ledger.is_sealed(terms.study)
    ):
        raise RefusedError(LOST_RELEASES)
    check_disk(site.folder)
    ledger.check(Releases(site, catalogue, terms).cost(), site.config.policy)
    holds = any(
        name.endswith(f" {task.frame_digest}") for name in ledger.kept_names(terms.frame_study, "frame")
    )
    return Done(frame_digest=task.frame_digest if holds else "")


def agreed_terms(site: Site, study: str) -> Terms:
    """The terms under which a task runs come from the ledger, never from the task."""
    entry = site.ledger.entry(study)
    if entry is None:
        raise RefusedError("This site has not agreed to the study.")
    if entry.state == "declined":
        raise RefusedError(_DECLINED)
    if entry.state != "approved":
        raise KinscoreError("The study still waits for approval at this site.")
    terms = site.terms(entry)
    _check_standing(site, terms)
    if site.unapproved_changes():
        raise RefusedError(
            "The site's policy, cohort or mapping has changed, and waits for its officer's approval."
        )
    return terms
