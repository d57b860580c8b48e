"""A site's part in scoring one pair."""

import asyncio

import numpy as np

from kinscore.arrays import expect
from kinscore.errors import RefusedError
from kinscore.estimate.regression import Regression
from kinscore.privacy.release import FRAME_ROUNDS, ColumnRelease
from kinscore.score.columns import column_view
from kinscore.score.sample import Sample
from kinscore.smpc.party import Role
from kinscore.smpc.shape import PairShape
from kinscore.study import disclosures
from kinscore.study.modes import MODES
from kinscore_site.spending.ledger import Received
from kinscore_site.study.exchange import Exchange
from kinscore_site.study.releases import COLUMNS, SAMPLE, Releases
from kinscore_wire.codec import COLUMN_VIEW, pack, unpack
from kinscore_wire.link.channel import pair_limit
from kinscore_wire.link.driver import drive
from kinscore_wire.link.sealing import seal_columns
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

    await exchange.link("pair", *names, repr(sizes), answering=not step.first)
    mode, shape = MODES[settings.mode], PairShape(*sizes)
    is_light = mode.is_light(shape)
    if settings.sample == "real":
        policy = site.config.policy
        site.ledger.open_result(terms.study, task.peer, settings.effort, policy, blind=mode.reruns_open_more)
    done = await _swap_releases(releases, task, exchange, names, is_light)

    async def send(to: Role, kind: str, payload: bytes) -> None:
        entry = disclosures.carried_by(
            kind, settings.mode, settings.sample, sealed=to is not Role.COORDINATOR
        )
        exchange.put(entry, payload, kind)
        if not is_light:
            await exchange.flush()

    exchange.channel.limit = pair_limit(*sizes)
    await drive(
        mode.site(role, shape, sample, layout, settings),
        send,
        lambda sender, kind: exchange.receive(kind, from_peer=sender is not Role.COORDINATOR),
        inline=is_light,
    )
    return done


async def _swap_releases(
    releases: Releases, task: Task, exchange: Exchange, names: tuple[str, str], is_light: bool
) -> Done:
    """Each site keeps the column view, and its peer's release for its own view of the forecast.

    The first seals the column view for the operator, if both allow that.
    """
    site, terms, layout = releases.site, releases.terms, releases.layout
    ours = unpack(releases.stored(COLUMNS, task.frame_digest))
    allowed = _may_show_columns(releases)
    exchange.put(disclosures.COLUMN_MOMENTS, pack(ours | {"show": np.array([allowed], np.uint8)}))
    if forecast := releases.forecast_arrays(task.frame_digest):
        exchange.put(disclosures.FORECAST, pack(forecast))

    theirs = unpack(await exchange.receive("column moments", from_peer=True))
    consent = {name: theirs.pop(name) for name in ("show",) if name in theirs}
    both_allow = allowed and expect(consent, {"show": (np.uint8, (1,))}, "The peer's consent")["show"][0] == 1
    kept: dict[Received, bytes] = {}
    if forecast:
        kept["forecast"] = await exchange.receive("forecast statistics", from_peer=True)

    def keep() -> None:
        if forecast:
            Regression.from_arrays(unpack(kept["forecast"]), layout)
        a, b = (
            ColumnRelease.from_arrays(side, layout)
            for side in ((ours, theirs) if task.pair.first else (theirs, ours))
        )
        frame = releases.frame(FRAME_ROUNDS, task.frame_digest)
        kept["columns"] = COLUMN_VIEW.dump_json(column_view(layout, frame, names[0], a, names[1], b))
        site.ledger.keep_each(terms.study, task.peer, kept)

    if is_light:
        keep()
    else:
        await asyncio.to_thread(keep)
    if not (both_allow and task.pair.first):
        return Done()
    # Padded, so that its length tells the coordinator nothing of which columns it names.
    content = kept["columns"].ljust(-(-len(kept["columns"]) // 4096) * 4096)
    sealed = seal_columns(terms.operator, terms.study, *names, content)
    exchange.note(disclosures.COLUMN_VIEW, sealed)
    return Done(columns=sealed)


def _may_show_columns(releases: Releases) -> bool:
    try:
        releases.site.peers.check(releases.terms.operator, "operator")
    except RefusedError:
        return False
    return releases.site.config.policy.show_columns
