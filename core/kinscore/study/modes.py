"""The two private ways to score a pair, each as one object."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from kinscore.rows import Layout
from kinscore.score.sample import Sample
from kinscore.score.weights import solves
from kinscore.settings import Settings
from kinscore.smpc import masked
from kinscore.smpc.blind import protocol as blind
from kinscore.smpc.party import Party, Role
from kinscore.smpc.shape import PairShape
from kinscore.transport.problem import Costs, Transport
from kinscore.transport.solve import solve

Solution = list[Transport] | Callable[[], list[Transport]]
"""A pair's transports, or the work that will give them, which any process can do."""


@dataclass(frozen=True)
class PrivateMode:
    site: Callable[[Role, PairShape, Sample, Layout, Settings], Party[None]]
    coordinator: Callable[[PairShape, Costs, Settings], Party[Solution]]
    is_light: Callable[[PairShape], bool]
    """Whether no party computes for more than a few milliseconds between two messages."""
    memory: int
    """What a pair takes at the coordinator, in masked pairs of the same size."""
    reruns_open_more: bool
    """Whether the coordinator gives secret inputs, with which a second run could open new numbers."""
    traffic: Callable[[Layout, Settings, int], str]
    """A sentence on what so many pairs will move, where that is enough to need saying."""


def _masked_coordinator(shape: PairShape, costs: Costs, settings: Settings) -> Party[Solution]:
    return partial(_unmask_and_solve, (yield from masked.collect(shape)), costs, settings)


def _unmask_and_solve(shares: masked.Shares, costs: Costs, settings: Settings) -> list[Transport]:
    return solve(*shares.unmask(), costs, regularisation=settings.regularisation, solver=settings.solver)


def _blind_traffic(layout: Layout, settings: Settings, pairs: int) -> str:
    """An upper bound, as a site may have fewer rows than the sample asks for."""
    shape = PairShape(settings.rows, settings.rows, len(layout.features), len(layout.classes))
    each = blind.traffic(shape, solves(layout, settings), settings.effort)
    return (
        f"Blind mode moves up to {each.bytes / 1e6:,.0f} MB a pair, in {each.round_trips:,} round trips: "
        f"{pairs * each.bytes / 1e9:,.2f} GB for {pairs} {'pair' if pairs == 1 else 'pairs'}."
    )


MODES = {
    "masked": PrivateMode(
        site=lambda role, shape, sample, *_: masked.site(role, shape, sample.unit, sample.classes),
        coordinator=_masked_coordinator,
        is_light=masked.is_light,
        memory=1,
        reruns_open_more=False,
        traffic=lambda *_: "",
    ),
    "blind": PrivateMode(
        site=lambda role, shape, sample, layout, settings: blind.site(
            role, shape, sample.unit, sample.classes, solves(layout, settings), settings.effort
        ),
        coordinator=lambda shape, costs, settings: blind.coordinator(shape, costs, settings.effort),
        is_light=lambda _: False,
        memory=2,
        reruns_open_more=True,
        traffic=_blind_traffic,
    ),
}


def expected_traffic(layout: Layout, settings: Settings, pairs: int) -> str:
    """Empty where there is nothing to say."""
    return MODES[settings.mode].traffic(layout, settings, pairs) if pairs else ""
