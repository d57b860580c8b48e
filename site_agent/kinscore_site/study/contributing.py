"""All that a site's pairs need of it, sent once: its summary, its profile, and its half of the Du rounds.

The hub is the reference of those rounds. Its basis and the group key derive from its study key, so they end
with that key.
"""

import hashlib

from kinscore.errors import RefusedError
from kinscore.smpc import reference
from kinscore.study import disclosures
from kinscore_site.policy.participation import check_releases, count_results
from kinscore_site.study import profiles
from kinscore_site.study.correspondence import Correspondence, blaming
from kinscore_site.study.releases import SAMPLE, Releases
from kinscore_wire.codec import pack, unpack
from kinscore_wire.letters.keys import StudyKey
from kinscore_wire.v1.letters_pb2 import Reply, Request

MOST_PRODUCTS = 100
"""For one sample, over all hubs, resumptions and repeats."""


def brief(releases: Releases, post: Correspondence, request: Request) -> Reply:
    """As the hub."""
    reader, tenure = post.reader(request.brief.card), post.tenure(request)
    if reader.name not in request.circle:
        raise RefusedError(f"{reader.name} is not among the sites that this tenure is for.")
    letters = [
        post.write("group key", tenure, post.key.derive("group", tenure), reader, disclosures.GROUP_KEY)
    ]
    if post.terms.settings.mode == "masked":
        basis = reference.masked_basis(
            _basis(post, request), request.brief.seed, len(releases.layout.features)
        )
        letters.append(post.write("masked basis", tenure, pack(basis), reader, disclosures.MASKED_BASIS))
    return Reply(letters=letters)


def contribute(releases: Releases, post: Correspondence, request: Request) -> Reply:
    site, terms, step, tenure = post.site, post.terms, request.contribute, post.tenure(request)
    hub, is_masked = post.reader(request.hub), terms.settings.mode == "masked"
    # The hub's letters are opened first, so that the site does not pay and then find one of them bad.
    group = StudyKey(post.read(step.group_key, "group key", tenure, sender=hub.name))
    basis = post.read(step.masked_basis, "masked basis", tenure, sender=hub.name) if is_masked else b""
    check_releases(site, terms, summarised=request.summarised)
    site.ledger.check(releases.cost(), site.config.policy)
    summary = releases.summary(request.frame_digest)
    count_results(site, terms)
    dated = site.ledger.snapshot(str(site.entry(terms.study).snapshot)).dated
    reply = Reply(
        summary=post.tell(disclosures.SUMMARY, summary),
        snapshot=post.tell(disclosures.DATA_DATE, dated.encode()).decode(),
        shows_class_mix=site.config.policy.show_class_mix,
        shows_columns=profiles.shows_columns(site, terms),
        letters=[profiles.write(releases, post, tenure, request.frame_digest, group)],
    )
    if not is_masked:
        return reply
    stored = releases.stored(SAMPLE, request.frame_digest)
    _count_product(post, stored, post.key.derive("masks", step.seed, basis))
    sample = unpack(stored)
    with blaming(step.masked_basis):
        rows, share = reference.site_step(
            post.key.derive("masks"), step.seed, unpack(basis), sample["unit"], sample["classes"]
        )
    entry = disclosures.carried_by("site's share", "masked", terms.settings.sample, sealed=False)
    reply.site_share = post.tell(entry, pack(share))
    if hub.name == site.name:
        reply.hub_share = _hub_share(releases, post, request, step.hub_seed, pack(rows))
    else:
        reply.letters.append(post.write("masked rows", tenure, pack(rows), hub, disclosures.MASKED_ROWS))
    return reply


def share(releases: Releases, post: Correspondence, request: Request) -> Reply:
    """As the hub."""
    rows = post.read(request.share.masked_rows, "masked rows", post.tenure(request))
    with blaming(request.share.masked_rows):
        return Reply(hub_share=_hub_share(releases, post, request, request.share.seed, rows))


def _count_product(post: Correspondence, sample: bytes, inputs: bytes) -> None:
    """Each set of inputs rounds the rows anew, and very many roundings would show the axes of the basis."""
    ledger, study, name = post.site.ledger, post.terms.frame_study, hashlib.sha256(sample).hexdigest()
    made, this = (
        (ledger.kept(study, "products", name) or b"").split(),
        hashlib.sha256(inputs).hexdigest().encode(),
    )
    if this not in made:
        if len(made) >= MOST_PRODUCTS:
            raise RefusedError(
                f"This site has sent its sample under {MOST_PRODUCTS} different masks, and sends it no more. "
                "`kinscore study again --new-frame` asks for a new study, which costs rho again."
            )
        ledger.keep(study, "products", name, b" ".join([*made, this]))


def _hub_share(releases: Releases, post: Correspondence, request: Request, seed: bytes, rows: bytes) -> bytes:
    half = reference.reference_step(_basis(post, request), seed, unpack(rows), len(releases.layout.features))
    return post.tell(disclosures.HUB_SHARE, pack(half))


def _basis(post: Correspondence, request: Request) -> bytes:
    return post.key.derive("basis", post.tenure(request))
