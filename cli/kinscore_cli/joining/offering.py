"""How a site comes to offer its data under the federation's schema: on joining, and when it changes."""

import difflib
from pathlib import Path

from kinscore.data.mapping import SiteMapping
from kinscore.data.match.proposal import propose_mapping
from kinscore.data.schema import Schema
from kinscore.errors import InputError
from kinscore_cli.joining.applying import send_request
from kinscore_cli.joining.completing import complete_new, settle_all
from kinscore_cli.output import from_options, say
from kinscore_cli.site_views import SIGN, Confirm, check_data
from kinscore_site import site as sites
from kinscore_site.config import CONFIG, Offer, Policy, SiteConfig
from kinscore_site.policy.catalogue import Catalogue
from kinscore_site.policy.schemas import add_offer, keep_schema
from kinscore_site.site import Site
from kinscore_wire.joining import applying
from kinscore_wire.joining.invitation import Invitation
from kinscore_wire.pki import identity
from kinscore_wire.pki.signed import PublishedSchema
from kinscore_wire.program import files

_NAME = "this site"


def join_site(
    folder: Path,
    invitation: Invitation,
    source: dict[str, object],
    mapping: Path | None,
    automatic: bool,
    proxy: str | None,
    by_folder: bool,
) -> None:
    """`source` is as `offered_source` gives it. While a question of the mapping is open, this fails."""
    published = PublishedSchema.verified(invitation.signed_schema.encode(), invitation.authority_key)
    applying.check_open(folder, invitation)
    if not (folder / identity.KEY).exists():
        if mapping and not source:
            raise InputError("--mapping needs --data or --query.")
        policy = Policy(approval="automatic" if automatic else "manual")
        config = from_options(
            SiteConfig,
            format=1,
            coordinator=invitation.coordinator,
            proxy=proxy,
            by_folder=by_folder,
            policy=policy,
        )
        sites.create(folder, invitation.name, config)
    config = SiteConfig.load(folder)
    if by_folder and not config.by_folder:
        raise InputError(f"{folder / CONFIG} exists, and is never overwritten. Set by_folder = true there.")
    if (proxy and proxy != config.proxy) or (automatic and config.policy.approval != "automatic"):
        raise InputError(f"{folder / CONFIG} exists, and is never overwritten. Set proxy and approval there.")
    send_request(folder, invitation, None if config.by_folder else config.coordinator, config.proxy)
    if not config.datasets:
        schema = keep_schema(folder, published)
        if not source:
            raise InputError(
                f"Run this again with --data or --query, or add a data set under {schema} "
                f"to {folder / CONFIG}."
            )
        offer = from_options(Offer, schema=schema, **source, mapping=mapping and mapping.absolute())
        if not mapping:
            offer = _draft_mapping(folder, offer, published.serial, SiteMapping())
        add_offer(folder, "default", offer)
        if mapping:
            complete_new(folder)
    elif source and not any(_offers(folder, offer, source, mapping) for offer in config.datasets.values()):
        raise InputError(f"{folder / CONFIG} already offers other data, or another mapping. Change it there.")
    say(f"The policy is in {folder / CONFIG}. `kinscore site review` prints it for your privacy officer.")
    _settle_and_check(folder)


def _settle_and_check(folder: Path) -> None:
    settle_all(folder)
    check_data(folder)


def _offers(folder: Path, offer: Offer, source: dict[str, object], mapping: Path | None) -> bool:
    def plain(value: object) -> object:
        return (folder / value).resolve() if isinstance(value, Path) else value

    wanted = source | ({"mapping": mapping.absolute()} if mapping else {})
    return all(plain(getattr(offer, key)) == plain(given) for key, given in wanted.items())


def _draft_mapping(folder: Path, offer: Offer, serial: int, reading: SiteMapping) -> Offer:
    """The offer with a mapping. A file that exists is kept."""
    path = folder / f"mapping-{serial}.toml"
    if not path.exists():
        catalogue = Catalogue(folder, _NAME)
        proposal = propose_mapping(_NAME, catalogue.source(offer), catalogue.schema(offer), reading)
        files.write_private(path, proposal.to_toml().encode())
        say(f"Drafted {path}, which maps your columns to the schema. It never leaves the site.")
    return offer.model_copy(update={"mapping": Path(path.name)})


def _carried_over(folder: Path, offer: Offer, old: Schema, new: Schema) -> SiteMapping:
    mapping = SiteMapping.load(folder / offer.mapping) if offer.mapping else SiteMapping()
    dropped = set(old.names) - set(new.names)
    kept = {name: entry for name, entry in mapping.columns.items() if name not in dropped}
    return mapping.model_copy(update={"columns": kept})


def decide_schema(site: Site, dataset: str | None, decline: bool, confirm: Confirm) -> None:
    config = site.config
    published = site.schemas.waiting(config)
    if published is None:
        say("No schema waits for approval.")
        return
    if decline:
        if confirm(f"Decline schema {published.serial}?"):
            site.decide_schema(published, None)
            say(f"Declined schema {published.serial}.")
        return
    earlier = dataset or next(reversed(config.datasets), "")
    if earlier not in config.datasets:
        known = ", ".join(config.datasets) or "none"
        raise InputError(f"A new schema needs a data set of {site.folder / CONFIG}, which has: {known}.")
    offer = config.datasets[earlier]
    say(f"The authority asks you to offer the data set {earlier} under a new schema too. Its changes:")
    old = Schema.load(site.folder / offer.schema_path)
    before = old.to_toml()
    for line in list(difflib.unified_diff(before.splitlines(), published.toml.splitlines(), lineterm=""))[2:]:
        say("  ..." if line.startswith("@@") else f"  {line}")
    if confirm(f"Approve schema {published.serial}?"):
        reading = _carried_over(site.folder, offer, old, published.parsed())
        offer = offer.model_copy(update={"schema_path": keep_schema(site.folder, published)})
        name = f"schema-{published.serial}"
        offer = _draft_mapping(site.folder, offer, published.serial, reading)
        site.decide_schema(published, (name, offer))
        where = f"as the data set {name} of {site.folder / CONFIG}"
        if site.unapproved_changes():
            say(f"Added schema {published.serial}, {where}. It needs your officer's signature.")
            say(f"Every study waits at this site until {SIGN} has recorded that.")
        else:
            say(f"Approved schema {published.serial}, {where}.")
        _settle_and_check(site.folder)
