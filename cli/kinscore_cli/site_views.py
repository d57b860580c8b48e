"""What the site commands print and ask."""

import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from kinscore.data.check import checkup, further_outcomes, unsettled_repeats
from kinscore.data.dataset import examine
from kinscore.data.form.guessing import naming_completion
from kinscore.data.questions import refuse_open
from kinscore.errors import InputError, KinscoreError
from kinscore_cli.output import remark, say, show_json, show_page, show_table
from kinscore_site.config import CONFIG, SiteConfig
from kinscore_site.policy.catalogue import Catalogue
from kinscore_site.policy.terms import Terms
from kinscore_site.review import budget, describe, joining_page, study_page
from kinscore_site.site import Site
from kinscore_site.spending import recovery, standing
from kinscore_site.spending.ledger import Amounts
from kinscore_site.spending.marks import Mark

Confirm = Callable[[str], bool]
SIGN = "`kinscore site approve --policy --officer NAME`"


def check_data(folder: Path) -> None:
    config, catalogue = SiteConfig.load(folder), Catalogue(folder, "this site")
    if not config.datasets:
        raise InputError(f"{folder / CONFIG} offers no data set. Add a [datasets.NAME] section.")
    faults = []
    for name, offer in config.datasets.items():
        try:
            schema, mapping = catalogue.schema(offer), catalogue.mapping(offer)
            refuse_open(str(folder / (offer.mapping or "")), mapping.questions)
            with naming_completion("this site", catalogue.source(offer), schema, mapping):
                dataset, findings = examine("this site", catalogue.source(offer), schema, mapping)
                findings.raise_problems()
            faults += unsettled_repeats(name, catalogue.source(offer), schema, mapping)
            found = checkup(dataset, findings)
            say(f"{name}: {dataset.rows:,} rows under the schema {schema.digest()[:12]}.")
            if schema.cohort:
                say(f"  They are those where {schema.cohort_in_words}.")
            others = further_outcomes("this site", catalogue.source(offer), schema, mapping)
            for line in (*(f"Fix: {fix}" for fix in found.fixes), *found.warnings, *others):
                say(f"  {line}")
            config.policy.check_data(dataset)
        except KinscoreError as error:
            faults.append(f"{name}: {error}")
    if faults:
        raise InputError("\n".join(faults))


def show_status(site: Site, as_json: bool) -> None:
    spent, allowed = site.ledger.spent(), site.ledger.allowed(site.config.policy)
    left = Amounts(
        max(0.0, round(allowed.rho - spent.rho, 9)) if math.isfinite(allowed.rho) else math.inf,
        max(0, allowed.rows - spent.rows),
        max(0, allowed.results - spent.results),
    )
    studies = [
        {
            "study": entry.study,
            "asked": entry.asked,
            "operator": site.terms(entry).operator.name,
            "state": entry.state,
            "rho": _finite(entry.rho),
            "snapshot": entry.snapshot and site.ledger.snapshot(entry.snapshot).dated,
        }
        for entry in site.ledger.entries()
    ]
    holder, peers = (
        site.identity.holder,
        [name for name in site.peers.approved.names("site") if name != site.name],
    )
    roster_changed = any(site.peers.changes(site.trust.roster))
    approval, unapproved, waiting = site.approval, site.unapproved_changes(), site.ledger.waiting_grants()
    grants = [f"a grant of {waiting}"] * (waiting != Amounts())
    remark(holder.expiry_warning())
    remark(recovery.warning(site))
    if as_json:
        amounts = {
            name: asdict(amount) | {"rho": _finite(amount.rho)}
            for name, amount in (("spent", spent), ("allowed", allowed), ("left", left))
        }
        facts = {"expires": holder.expires.date().isoformat(), "withdrawn": site.withdrawn, "peers": peers}
        signed = approval and approval.model_dump(exclude={"scope"}) | {"changes_since": unapproved + grants}
        show_json(
            name=site.name,
            approval=signed,
            **facts,
            roster_changed=roster_changed,
            **amounts,
            studies=studies,
        )
        return
    say(f"{site.name}{' (withdrawn)' if site.withdrawn else ''}, certified until {holder.expires:%Y-%m-%d}.")
    say(f"Approved peers: {', '.join(peers) or 'none'}.")
    _say_what_else_waits(site)
    if approval:
        say(f"{approval.officer} approved the policy {approval.digest[:16]} on {approval.time[:10]}.")
    if unapproved:
        say(f"The agent takes no task until these changes are approved: {'; '.join(unapproved)}.")
    for grant in grants:
        say(f"The approval does not cover {grant}, which counts only after {SIGN}.")
    say(f"Spent in its lifetime: {budget(spent.rho)}.{' That does not cover real rows.' * bool(spent.rows)}")
    print()
    rows = zip(
        ("rho", "rows exposed", "results opened"),
        *(asdict(x).values() for x in (spent, allowed, left)),
        strict=True,
    )
    show_table(
        ("", "spent", "allowed", "left"), ((name, *(f"{x:.10g}" for x in values)) for name, *values in rows)
    )
    if studies:
        print()
        show_table(tuple(studies[0]), (["" if x is None else x for x in study.values()] for study in studies))


def _finite(rho: float) -> float | str:
    """JSON has no infinity."""
    return rho if math.isfinite(rho) else "inf"


def decide_studies(site: Site, study: str | None, decline: bool, confirm: Confirm) -> None:
    entries = [site.entry(study)] if study else [e for e in site.ledger.entries() if e.state == "pending"]
    if not entries:
        say("No study waits for approval.")
        _say_what_else_waits(site)
    if not decline:
        site.check_approval()
    for entry in entries:
        signed, terms, also = site.trust.signed_roster, site.terms(entry), ""
        if not decline:
            site.check_open(entry)
            show_page(study_page(site, entry))
            if _names_a_newcomer(site, terms):
                also = f" and roster {_show_changes(site, signed)}"
        if confirm(f"{'Decline' if decline else 'Approve'} {entry.study}{also}?"):
            if also:
                site.approve_roster(signed)
            site.decide(entry, "declined" if decline else "approved")
            say(f"{'Declined' if decline else 'Approved'} {entry.study}{also}.")
            if entry.study in site.stopped_studies():
                _tell_of_decline(site)


def _tell_of_decline(site: Site) -> None:
    until = "The coordinator can score what has left this site already, until it hears of this"
    if site.config.by_folder:
        say(f"{until}: run `kinscore site exchange FOLDER`, and have the folder carried.")
        return
    try:
        standing.decline(site)
    except KinscoreError as error:
        remark(f"{error} {until}, which is when the agent next connects.")
    else:
        say("The coordinator scores no further pair of this site in it. Those that are scored stay.")


def approve_policy(site: Site, officer: str, confirm: Confirm) -> None:
    scope = site.scope
    show_page(joining_page(site.folder))
    for change in site.unapproved_changes():
        say(f"Since the last approval: {change}.")
    if confirm(f"Record that {officer} approves {scope.digest()[:16]}?"):
        site.approve_policy(scope, officer)
        say("Recorded. A looser policy, another cohort or mapping, or a grant now needs a new approval.")


def reconcile_ledger(folder: Path, stated: Amounts | None) -> None:
    SiteConfig.load(folder)
    recovery.replace_missing_ledger(folder)
    site, held = Site(folder), None
    try:
        held = None if site.config.by_folder else standing.ask(site)
    except KinscoreError as error:
        remark(str(error))
    lost = recovery.reconcile(site, held, stated)
    if lost != Mark():
        say(f"The ledger had forgotten {recovery.describe_loss(lost)}. That now counts as spent.")
    recovery.check_confirmed(site)
    if lost == Mark():
        witness = "the coordinator's mark" if held else "your figures" if stated else "its own audit log"
        say(f"The ledger is not behind {witness}.")
    if site.withdrawn:
        say("The site has withdrawn, and stays so until `kinscore site rejoin`.")
    say("A restore loses the grants, policy edits and decisions since the backup. Make them again.")
    show_status(site, as_json=False)


def approve_roster(site: Site, confirm: Confirm) -> None:
    signed = site.trust.signed_roster
    roster = site.trust.verify_roster(signed)
    if not any(site.peers.changes(roster)):
        say(f"Roster {roster.serial} holds no change to approve.")
    elif confirm(f"Approve roster {_show_changes(site, signed)}?"):
        site.approve_roster(signed)
        say(f"Approved roster {roster.serial}.")


def _names_a_newcomer(site: Site, terms: Terms) -> bool:
    joining, _ = site.peers.changes(site.trust.roster)
    return any(member.name in (terms.operator.name, *terms.sites) for member in joining)


def _show_changes(site: Site, signed: bytes) -> int:
    """Print who joins and who leaves with a roster, and return its serial."""
    roster = site.trust.verify_roster(signed)
    joining, leaving = site.peers.changes(roster)
    for verb, members in (("Joins", joining), ("Leaves", leaving)):
        for member in members:
            say(f"{verb}: {describe(member)}")
    if joining:
        say("Together with the coordinator, any member site could recover this site's sample.")
    return roster.serial


def _say_what_else_waits(site: Site) -> None:
    if any(site.peers.changes(site.trust.roster)):
        say("The roster has changed. Review it with `kinscore site approve --roster`.")
    if site.schemas.waiting(site.config):
        say("The authority has published a new schema. Review it with `kinscore site approve --schema`.")
