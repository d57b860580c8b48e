"""A site's part in scoring one pair."""

import asyncio

import numpy as np

from kinscore.arrays import expect
from kinscore.decision.columns import column_view
from kinscore.errors import RefusedError
from kinscore.metric.sample import Sample
from kinscore.privacy.gradient import ForecastRelease
from kinscore.privacy.release import FRAME_ROUNDS, ColumnRelease
from kinscore.smpc.party import Role
from kinscore.smpc.shape import PairShape
from kinscore.study import disclosures
from kinscore.study.modes import MODES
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
    sample = Sample(**unpack(releases.stored(SAMPLE, task.frame_digest)))
    role, names, rows = Role.A, (site.name, task.peer), (len(sample.unit), step.peer_rows)
    if not step.first:
        role, names, rows = Role.B, (task.peer, site.name), (step.peer_rows, len(sample.unit))
    sizes = (*rows, len(layout.features), len(layout.classes))

    await exchange.link("pair", *names, repr(sizes))
    mode = MODES[settings.mode]
    if settings.sample == "real":
        policy = site.config.policy
        site.ledger.open_result(terms.study, task.peer, settings.effort, policy, blind=mode.reruns_open_more)
    done = await _compare_columns(releases, task, exchange, names)
    await _swap_forecasts(releases, task, exchange)

    async def send(to: Role, kind: str, payload: bytes) -> None:
        entry = disclosures.carried_by(
            kind, settings.mode, settings.sample, sealed=to is not Role.COORDINATOR
        )
        await exchange.send(entry, payload, kind)

    exchange.channel.limit = pair_limit(*sizes)
    await drive(
        mode.site(role, PairShape(*sizes), sample, layout, settings),
        send,
        lambda sender, kind: exchange.receive(kind, from_peer=sender is not Role.COORDINATOR),
        inline=mode.is_light(PairShape(*sizes)),
    )
    return done


async def _swap_forecasts(releases: Releases, task: Task, exchange: Exchange) -> None:
    """Each site keeps its peer's noised release, for its own view of the forecast."""
    if ours := releases.forecast_arrays(task.frame_digest):
        await exchange.send(disclosures.FORECAST, pack(ours))
        theirs = await exchange.receive("forecast statistics", from_peer=True)
        ForecastRelease.from_arrays(unpack(theirs), releases.layout)
        releases.site.ledger.keep(releases.terms.study, "forecast", task.peer, theirs)


async def _compare_columns(
    releases: Releases, task: Task, exchange: Exchange, names: tuple[str, str]
) -> Done:
    """Both sites keep the column view. The first seals it for the operator, if both allow that."""
    site, terms, layout = releases.site, releases.terms, releases.layout
    ours = unpack(releases.stored(COLUMNS, task.frame_digest))
    allowed = _may_show_columns(releases)
    message = ours | {"show": np.array([allowed], np.uint8)}
    await exchange.send(disclosures.COLUMN_MOMENTS, pack(message))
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
    exchange.note(disclosures.COLUMN_VIEW, sealed)
    return Done(columns=sealed)


def _may_show_columns(releases: Releases) -> bool:
    try:
        releases.site.peers.check(releases.terms.operator, "operator")
    except RefusedError:
        return False
    return releases.site.config.policy.show_columns
