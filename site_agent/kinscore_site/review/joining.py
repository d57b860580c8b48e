"""The page that a privacy officer signs: plain words first, and then a technical annex."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509

from kinscore.data.schema import Schema
from kinscore.errors import InputError, KinscoreError, ProtocolError
from kinscore.limits import MAX_SAMPLE_ROWS
from kinscore.settings import Settings
from kinscore_site.config import Offer, Policy, SiteConfig
from kinscore_site.policy.approval import Approval, Scope
from kinscore_site.policy.catalogue import Catalogue, Opened
from kinscore_site.policy.peers import Peers
from kinscore_site.review import wording
from kinscore_site.review.wording import ANNEX, Page, budget, describe, odds
from kinscore_site.spending.ledger import Amounts, Ledger
from kinscore_wire.pki import certificates, identity
from kinscore_wire.pki.authority import Request
from kinscore_wire.pki.identity import Identity
from kinscore_wire.pki.roster import Roster
from kinscore_wire.program import files

_ABOUT = (
    "kinscore measures how alike this site's data and each partner's are, and advises with whom to train a "
    "model. A program at this site reads the data below, and sends only what this page lists.",
    "An operator asks for a study, and may state its purpose and how long its results are kept. A "
    "coordinator passes the messages between the sites and works out the scores.",
)
_KEPT = (
    "At the coordinator: this site's summary and its results, until the period that the study states has "
    "passed or this site withdraws. A study that states no period is never deleted. The coordinator's audit "
    "log of names, sizes and digests stays, and so do this site's totals. This site cannot check a deletion.",
    "At other sites and at the operator: the results and the noised statistics that they were sent. Neither "
    "a study's period nor a withdrawal recalls them.",
)


@dataclass(frozen=True)
class _Budgets:
    spent: Amounts
    allowed: Amounts
    """With the grants that wait, since signing this page makes them count."""
    waiting: Amounts

    @property
    def lifetime_rho(self) -> float:
        """A total that was lowered does not take back what is spent."""
        return max(self.allowed.rho, self.spent.rho)


def joining_page(folder: Path, roster_file: Path | None = None) -> Page:
    """Reads the data, to count it. Sends nothing, and approves nothing."""
    roster, authority = _roster(folder, roster_file)
    config, request = SiteConfig.load(folder), Request.load(folder / identity.REQUEST)
    policy, catalogue = config.policy, Catalogue(folder, request.name)
    with closing(Ledger(folder)) as ledger:
        scope, approval = Scope.of(folder, config, ledger), Approval.latest(ledger)
        budgets = _Budgets(ledger.spent(), ledger.allowed(policy, once_signed=True), ledger.waiting_grants())
    cohorts, digests = [], []
    for name, offer in config.datasets.items():
        cohort, data, schema = scope.cohorts[name], _opened(catalogue, offer), catalogue.schema(offer)
        points = [
            *wording.source(cohort),
            wording.size(schema, catalogue.mapping(offer), data.dataset.rows)
            if data
            else "ITS SIZE IS UNKNOWN, as it cannot be read. `kinscore site check` says why.",
            *wording.columns(schema, catalogue.layout(offer)),
            *wording.outcomes(schema),
            *wording.mapping(catalogue.mapping(offer)),
        ]
        if data and "real" in policy.samples:
            points.append(_real_sample(schema, data.dataset.rows, budgets.allowed.rows))
        cohorts.append((f'Whose data: the data set "{name}"', points))
        content = f", and its data is now {data.snapshot[:12]}" if data else ""
        digests.append(f'The data set "{name}" has the schema {cohort.schema_digest[:12]}{content}.')
    target = config.proxy.rpartition("@")[2].removeprefix("http://") if config.proxy else config.coordinator
    return [
        (f"Privacy review of {request.name}", list(_ABOUT)),
        ("Can anyone tell that a person was a patient or customer here?", _protection(policy, budgets)),
        *(cohorts or [("Whose data", ["No data set is on offer yet."])]),
        ("Who takes part", [*_members(request.name, roster), *wording.coordinator(roster, policy.samples)]),
        ("What leaves", wording.what_leaves(policy.modes, policy.samples, policy)),
        ("What is kept", [_kept_here(policy, budgets), *_KEPT]),
        ("Approval", _approval(scope, approval, budgets.waiting)),
        (ANNEX, [f"This site's key is {certificates.fingerprint(request.key)[:16]}.", *digests]),
        ("Budget", _budget(policy, budgets)),
        ("What rho does not cover", wording.outside_rho(policy.modes, policy.samples)),
        ("What limits each thing that leaves", wording.limits_of_each(policy.modes, policy.samples)),
        ("Policy", ["; ".join(f"{name} = {json.dumps(value)}" for name, value in policy)]),
        ("Recipients", _recipients(request.name, roster, authority)),
        (
            "Firewall",
            ["None: the site's letters travel in a folder, sealed. Whoever carries it can read none of them."]
            if config.by_folder
            else [
                f"Allow outbound TCP to {target}. Open no inbound port. Do not inspect the TLS: it is mutual."
            ],
        ),
    ]


def _opened(catalogue: Catalogue, offer: Offer) -> Opened | None:
    """The cause of a failure may quote a cell, and this page is passed around."""
    try:
        return catalogue.open(offer)
    except KinscoreError:
        return None


def _real_sample(schema: Schema, rows: int, allowed: int) -> str:
    most, usual = min(rows, allowed, MAX_SAMPLE_ROWS), Settings().rows
    by_default = f" By default it takes {wording.share(schema, usual, rows)}." if usual < most else ""
    return f"A study on real rows can sample at most {wording.share(schema, most, rows)}.{by_default}"


def _protection(policy: Policy, budgets: _Budgets) -> list[str]:
    real = "real" in policy.samples
    points = [
        "THE POLICY ALLOWS STUDIES WITH NO NOISE, WHICH PROTECT NOBODY: simulation = true."
    ] * policy.simulation
    one_study = min(policy.max_rho_per_study, budgets.lifetime_rho)
    points += [
        f"From the noised statistics of one study, {odds(one_study)}.",
        f"From those of all the studies that this site's budget allows, {odds(budgets.lifetime_rho)}.",
        "The same limits hold for what a person's row says.",
    ]
    if "stand-in" in policy.samples:
        points.append(
            "A study on stand-in rows sends no real row, and no exact count of rows. The site adds random "
            "noise to its statistics, and makes up the rows that are compared from those. The noise does not "
            'cover what is marked "exact" below, such as the date of the data.'
        )
    if real:
        alone = " In masked mode, it can recover part of them alone, and nearly all if it knows a few."
        points.append(
            "THIS POLICY ACCEPTS STUDIES ON REAL ROWS, and the odds above do not hold for those. The "
            "coordinator together with one other site can recover the sampled rows."
            f'{alone if "masked" in policy.modes else ""} To refuse such studies, set samples = ["stand-in"].'
        )
    if budgets.spent.rows:
        points.append(f"Earlier studies have put {budgets.spent.rows:,} real rows into a sample.")
    return [
        *points,
        "A person at this site approves each study, and is shown its purpose and its cost."
        if policy.approval == "manual"
        else "Studies within these limits run with no person's approval, whatever their purpose.",
    ]


def _members(name: str, roster: Roster | None) -> list[str]:
    if roster is None:
        return ["Not known yet. Ask the authority for its roster.json, and give it with --roster."]
    sites, operators = [site for site in roster.names("site") if site != name], roster.names("operator")
    return [
        f"The federation is {roster.federation}. Its other sites: {', '.join(sites) or 'none yet'}. "
        f"Its operators: {', '.join(operators) or 'none yet'}. Anyone added later needs this site's approval."
    ]


def _kept_here(policy: Policy, budgets: _Budgets) -> str:
    rows = ", with the sampled real rows" * ("real" in policy.samples or budgets.spent.rows > 0)
    return f"At this site: a ledger of what each study cost and released{rows}, and an audit log."


def _approval(scope: Scope, approval: Approval | None, waiting: Amounts) -> list[str]:
    recorded = "No approval is recorded yet."
    if approval:
        beyond = []
        if changes := scope.beyond(approval.scope):
            beyond.append(f"THE AGENT IS STOPPED UNTIL THESE CHANGES ARE APPROVED: {'; '.join(changes)}.")
        if waiting != Amounts():
            beyond.append(f"A GRANT OF {waiting} GOES BEYOND THAT, and counts only once it is approved.")
        recorded = f"{approval.officer} approved {approval.digest[:16]} on {approval.time[:10]}. " + (
            " ".join(beyond) or "Nothing goes beyond that."
        )
    return [
        "The policy, the grants, and each data set's schema, source, query and mapping have the digest "
        f"{scope.digest()[:16]}. {recorded}",
        "`kinscore site approve --policy --officer NAME` records an approval. From then on, a looser policy "
        "or another schema, source, query or mapping stops the agent until it is approved again, and a grant "
        "waits for that too. New rows in the same source do not.",
        "Privacy officer: ____________________   Date: __________   Signature: ____________________",
    ]


def _budget(policy: Policy, budgets: _Budgets) -> list[str]:
    spent, allowed = budgets.spent, budgets.allowed
    points = [
        f"Under zero-concentrated differential privacy, at most {budget(policy.max_rho_per_study)} a study, "
        f"and {budget(allowed.rho)} in all. Spent so far: {budget(spent.rho)}."
    ]
    if "real" in policy.samples:
        points.append(
            f"At most {allowed.rows:,} real rows ever enter a sample, and {allowed.results:,} results are "
            f"opened on them. So far: {spent.rows:,} and {spent.results:,}."
        )
    return points


def _roster(folder: Path, given: Path | None) -> tuple[Roster | None, x509.Certificate | None]:
    """The given roster or else the site's own, and the authority that it was verified against."""
    content = given and files.read(given)
    try:
        if not (folder / identity.CREDENTIAL).exists():
            return Roster.unverified(content) if content else None, None
        me = Identity.load(folder, "site")
        peers = Peers(folder, me.trust)
        if not content and peers.exists:
            return peers.approved, me.trust.authority
        return me.trust.verify_roster(content or me.credential.roster.encode()), me.trust.authority
    except ProtocolError as error:
        raise InputError(f"{given}: {error}") from None


def _recipients(name: str, roster: Roster | None, authority: x509.Certificate | None) -> list[str]:
    if roster is None:
        return ["Not known yet."]
    signed = (
        f"signed by the authority {certificates.fingerprint(certificates.p256(authority.public_key()))[:16]}"
        if authority
        else "not verified, as this site has no credential yet"
    )
    return [
        f"Roster {roster.serial} of {roster.federation}, {signed}.",
        *(describe(member) for member in roster.members if member.name != name),
    ]
