"""The pages that people sign off: one for joining the federation, and one for each study."""

import math
from collections.abc import Collection
from pathlib import Path

from cryptography import x509

from kinscore.data.schema import Schema
from kinscore.errors import InputError, ProtocolError
from kinscore.privacy import accounting
from kinscore.report import disclosure
from kinscore.rows import Layout
from kinscore.study.disclosures import leaving
from kinscore.study.modes import expected_traffic
from kinscore_site.catalogue import Catalogue
from kinscore_site.config import Policy, SiteConfig
from kinscore_site.ledger import Entry, Ledger
from kinscore_site.peers import Peers
from kinscore_site.releases import Releases
from kinscore_site.site import Site
from kinscore_wire import certificates, files, identity
from kinscore_wire.authority import Request
from kinscore_wire.identity import Identity
from kinscore_wire.roster import Member, Roster

Page = list[tuple[str, list[str]]]
"""Headings, each with its points."""


def budget(rho: float) -> str:
    if math.isinf(rho):
        return "rho inf (no noise, and no privacy)"
    if rho == 0:
        return "rho 0"
    epsilon = disclosure.rounded_up(accounting.epsilon(rho))
    return f"rho {rho:g} (epsilon {epsilon} at delta {accounting.DELTA:g})"


def describe(member: Member) -> str:
    run_by = f", run by {member.run_by}" if member.run_by else ""
    return f"{member.name} ({member.role}{run_by}), key {member.key[:16]}"


def joining_page(folder: Path, roster_file: Path | None = None) -> Page:
    """Needs no network, reads no row, and approves nothing."""
    roster, authority = _roster(folder, roster_file)
    config, request = SiteConfig.load(folder), Request.load(folder / identity.REQUEST)
    policy, catalogue = config.policy, Catalogue(folder, request.name)
    ledger = Ledger(folder)
    allowed = ledger.allowed(policy)
    ledger.close()
    target = config.proxy.rpartition("@")[2].removeprefix("http://") if config.proxy else config.coordinator
    data = [
        f'Data set "{name}". {point}'
        for name, offer in config.datasets.items()
        for point in _columns(catalogue.schema(offer), catalogue.layout(offer))
    ]
    return [
        (f"Privacy review of {request.name}", [f"Its key is {certificates.fingerprint(request.key)[:16]}."]),
        ("Columns", data or ["No data set is on offer yet."]),
        ("Recipients", _recipients(request.name, roster, authority)),
        ("Who runs the coordinator", _coordinator(roster)),
        ("What leaves", _what_leaves(policy.modes, policy.samples, policy)),
        (
            "Budget",
            [
                f"At most {budget(policy.max_rho_per_study)} a study, and {budget(allowed.rho)} in all.",
                f"At most {allowed.rows:,} rows ever enter a sample, "
                f"and {allowed.results:,} results are opened.",
                "A person approves each study."
                if policy.approval == "manual"
                else "Studies within these limits run with no person's approval.",
                *(
                    ["THE POLICY ALLOWS STUDIES WITH NO NOISE: simulation = true."]
                    if policy.simulation
                    else []
                ),
            ],
        ),
        ("What rho does not cover", _outside_rho(policy.modes, policy.samples)),
        (
            "What is kept",
            [
                "At this site: the ledger, with each study's release and encoded sample rows, "
                "and the audit log.",
                "At the coordinator: this site's summary and results, until it withdraws, "
                "and an audit log of "
                "names, sizes and digests. It stores no cosine, share or frame. "
                "Any cluster that solves for it sees the cosines too.",
                "At other sites: the frame, and their pair's result and column view. "
                "Withdrawing does not recall them.",
            ],
        ),
        (
            "Firewall",
            [f"Allow outbound TCP to {target}. Open no inbound port. Do not inspect the TLS: it is mutual."],
        ),
        (
            "Approval",
            ["Privacy officer: ____________________   Date: __________   Signature: ____________________"],
        ),
    ]


def study_page(site: Site, entry: Entry) -> Page:
    """Reads the data, to count what the study would cost."""
    terms, policy = site.terms(entry), site.config.policy
    catalogue = Catalogue(site.folder, site.name)
    offer, settings = catalogue.find(site.config, terms), terms.settings
    layout, peers = catalogue.layout(offer), terms.peers(site.name)
    cost, spent, allowed = (
        Releases(site, catalogue, terms).cost(),
        site.ledger.spent(),
        site.ledger.allowed(policy),
    )
    return [
        (
            f"Study {terms.study}",
            [
                f"Asked on {entry.asked} by {terms.operator.name}, "
                f"in {settings.mode} mode, on {settings.sample} rows.",
                f"Its sites: {', '.join(terms.sites)}. This site is scored against {', '.join(peers)}.",
                *_coordinator(site.peers.approved),
            ],
        ),
        ("Columns", _columns(catalogue.schema(offer), layout)),
        (
            "What would leave",
            [
                f"Statistics use all rows. The sample has at most {settings.rows:,} {settings.sample} rows.",
                *_what_leaves([settings.mode], [settings.sample], policy),
                *filter(None, [expected_traffic(layout, settings, len(peers))]),
            ],
        ),
        (
            "What it costs",
            [
                f"Budget: {budget(cost.rho)}, of rho {allowed.rho - spent.rho:g} left.",
                f"Rows newly exposed: {cost.rows:,}, of {allowed.rows - spent.rows:,} left.",
                f"Results opened: {cost.results:,}, of {allowed.results - spent.results:,} left.",
            ],
        ),
        ("What rho does not cover", _outside_rho([settings.mode], [settings.sample])),
    ]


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


def _columns(schema: Schema, layout: Layout) -> list[str]:
    columns = list(dict.fromkeys(feature.column for feature in layout.features))
    label = (
        f"The label is {schema.label_name}, in {len(layout.classes)} classes."
        if layout.labelled
        else "No label."
    )
    if layout.horizon:
        label = f"The label is whether {schema.label_name} came by {layout.horizon:g} in {schema.time_name}."
    person = (
        f"One row is kept for each {schema.identifier}, which itself never leaves."
        if schema.identifier
        else "The schema names no identifier, so the guarantee is for one row, not for a person with several."
    )
    return [f"Schema {schema.digest()[:12]} uses: {', '.join(columns)}.", label, person]


def _recipients(name: str, roster: Roster | None, authority: x509.Certificate | None) -> list[str]:
    if roster is None:
        return ["Not known yet. Ask the authority for its roster.json, and give it with --roster."]
    signed = (
        f"signed by the authority {certificates.fingerprint(certificates.p256(authority.public_key()))[:16]}"
        if authority
        else "not verified, as this site has no credential yet"
    )
    return [
        f"Roster {roster.serial} of {roster.federation}, {signed}. "
        "Anyone added later needs this site's approval.",
        *(describe(member) for member in roster.members if member.name != name),
    ]


def _coordinator(roster: Roster | None) -> list[str]:
    points = [
        f"The coordinator {member.name} is run by {member.run_by or 'a party that the roster does not name'}."
        + (" THAT IS A MEMBER SITE." if member.run_by in roster.names("site") else "")
        for member in (roster.members if roster else ())
        if roster and member.role == "coordinator"
    ]
    return [
        *(points or ["The coordinator is not on a roster yet."]),
        "A member that also runs the coordinator can recover the sample of each site that it is paired with, "
        "in either mode.",
    ]


def _outside_rho(modes: Collection[str], samples: Collection[str]) -> list[str]:
    return list(disclosure.real_row_limits(modes)) if "real" in samples else [disclosure.PUBLIC_FACTS]


def _what_leaves(modes: Collection[str], samples: Collection[str], policy: Policy) -> list[str]:
    def allowed(flag: bool) -> str:
        return "may" if flag else "may not"

    return [
        *(f"To {who}: {'; '.join(what)}." for who, what in disclosure.by_reader(leaving(modes, samples))),
        f"The operator sees the results. It {allowed(policy.show_columns)} see which columns differ, and "
        f"{allowed(policy.show_class_mix)} see this site's class mix.",
    ]
