"""A site's part in scoring one blind pair, for which both sites are online."""

from kinscore.errors import RefusedError
from kinscore.score.weights import solves
from kinscore.smpc.blind import protocol as blind
from kinscore.smpc.party import Role
from kinscore.smpc.shape import PairShape
from kinscore.study import disclosures
from kinscore_site.study.exchange import Exchange
from kinscore_site.study.releases import SAMPLE, Releases
from kinscore_wire.codec import unpack
from kinscore_wire.link.channel import pair_limit
from kinscore_wire.link.driver import drive
from kinscore_wire.v1.site_pb2 import Task


async def score_pair(releases: Releases, task: Task, exchange: Exchange) -> None:
    site, terms, layout = releases.site, releases.terms, releases.layout
    settings, step = terms.settings, task.pair
    if settings.mode != "blind" or task.peer not in terms.peers(site.name):
        raise RefusedError("The study has no blind pair of this site and that peer.")
    if not 1 <= step.peer_rows <= settings.rows:
        raise RefusedError("The pair's sizes pass the study's terms.")
    sample = unpack(releases.stored(SAMPLE, task.frame_digest))
    unit, classes = sample["unit"], sample["classes"]
    role, names, rows = Role.A, (site.name, task.peer), (len(unit), step.peer_rows)
    if not step.first:
        role, names, rows = Role.B, (task.peer, site.name), (step.peer_rows, len(unit))
    sizes = (*rows, len(layout.features), len(layout.classes))

    await exchange.link("pair", *names, repr(sizes))
    if settings.sample == "real":
        site.ledger.open_result(terms.study, task.peer, settings.effort, site.config.policy, blind=True)

    async def send(to: Role, kind: str, payload: bytes) -> None:
        entry = disclosures.carried_by(kind, "blind", settings.sample, sealed=to is not Role.COORDINATOR)
        await exchange.send(entry, kind, payload)

    exchange.channel.limit = pair_limit(*sizes)
    await drive(
        blind.site(role, PairShape(*sizes), unit, classes, solves(layout, settings), settings.effort),
        send,
        lambda sender, kind: exchange.receive(kind, from_peer=sender is not Role.COORDINATOR),
    )
