"""A site's part in scoring one pair."""

import asyncio

import numpy as np

from kinscore.arrays import expect
from kinscore.decision.columns import column_view
from kinscore.errors import RefusedError
from kinscore.metric.weights import solves
from kinscore.privacy.release import FRAME_ROUNDS, ColumnRelease
from kinscore.smpc import masked
from kinscore.smpc.blind import protocol as blind
from kinscore.smpc.party import Role
from kinscore.smpc.shape import PairShape
from kinscore_site.exchange import Exchange
from kinscore_site.releases import COLUMNS, SAMPLE, Releases
from kinscore_wire.channel import pair_limit
from kinscore_wire.codec import pack, unpack
from kinscore_wire.driver import drive
from kinscore_wire.sealing import seal_columns
from kinscore_wire.v1.site_pb2 import Done, Task


async def score_pair(releases: Releases, task: Task, exchange: Exchange) -> Done:
    site, terms, layout = releases.site, releases.terms, releases.layout
    settings, step = terms.settings, task.pair
    if task.peer not in terms.peers(site.name):
        raise RefusedError("The study does not score this site against that peer.")
    if not 1 <= step.peer_rows <= settings.rows:
        raise RefusedError("The pair's sizes pass the study's terms.")
    sample = unpack(releases.stored(SAMPLE, task.frame_digest))
    unit, classes = sample["unit"], sample["classes"]
    role, names, rows = Role.A, (site.name, task.peer), (len(unit), step.peer_rows)
    if not step.first:
        role, names, rows = Role.B, (task.peer, site.name), (step.peer_rows, len(unit))
    sizes = (*rows, len(layout.features), len(layout.classes))

    await exchange.link("pair", *names, repr(sizes))
    is_blind = settings.mode == "blind"
    site.ledger.open_result(terms.study, task.peer, settings.effort, site.config.policy, blind=is_blind)
    done = await _compare_columns(releases, task, exchange, names)

    exchange.channel.limit = pair_limit(*sizes)
    if is_blind:
        party = blind.site(role, PairShape(*sizes), unit, classes, solves(layout, settings), settings.effort)
    else:
        party = masked.site(role, PairShape(*sizes), unit, classes)
    await drive(
        party,
        lambda to, kind, payload: exchange.send(kind, payload, to_peer=to is not Role.COORDINATOR),
        lambda sender, kind: exchange.receive(kind, from_peer=sender is not Role.COORDINATOR),
    )
    return done


async def _compare_columns(
    releases: Releases, task: Task, exchange: Exchange, names: tuple[str, str]
) -> Done:
    """Both sites keep the column view. The first seals it for the operator, if both allow that."""
    site, terms, layout = releases.site, releases.terms, releases.layout
    ours = unpack(releases.stored(COLUMNS, task.frame_digest))
    allowed = _may_show_columns(releases)
    message = ours | {"show": np.array([allowed], np.uint8)}
    await exchange.send("column moments", pack(message), to_peer=True)
    theirs = unpack(await exchange.receive("column moments", from_peer=True))
    consent = {name: theirs.pop(name) for name in ("show",) if name in theirs}
    both_allow = allowed and expect(consent, {"show": (np.uint8, (1,))}, "The peer's consent")["show"][0] == 1

    def view() -> bytes:
        a, b = (
            ColumnRelease.from_arrays(side, layout)
            for side in ((ours, theirs) if task.pair.first else (theirs, ours))
        )
        frame = releases.frame(FRAME_ROUNDS, task.frame_digest)
        return site.keep_columns(terms.study, task.peer, column_view(layout, frame, names[0], a, names[1], b))

    content = await asyncio.to_thread(view)
    if not (both_allow and task.pair.first):
        return Done()
    # Padded, so that its length tells the coordinator nothing of which columns it names.
    sealed = seal_columns(terms.operator, terms.study, *names, content.ljust(-(-len(content) // 4096) * 4096))
    exchange.outflow.note("column view", terms.operator.name, sealed, sealed=True)
    return Done(columns=sealed)


def _may_show_columns(releases: Releases) -> bool:
    try:
        releases.site.peers.check(releases.terms.operator, "operator")
    except RefusedError:
        return False
    return releases.site.config.policy.show_columns
