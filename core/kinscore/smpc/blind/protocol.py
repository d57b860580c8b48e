"""Blind mode: the parties solve the transport on shares, and only three numbers a solve are opened.

The cost of rows i and j is one dot product, plus a constant:

    feature_share + [-feature_share * a_i, labels[class of i]] . [b_j, one-hot class of j]

The label costs enter as the coordinator's secret input, so no site learns them.
"""

import math

import numpy as np

from kinscore.arrays import Floats, Ints
from kinscore.errors import InputError, ProtocolError, SolverError
from kinscore.smpc.blind import sinkhorn
from kinscore.smpc.blind.batching import Subprotocol, in_parallel
from kinscore.smpc.blind.operations import set_up
from kinscore.smpc.blind.schedule import INPUT_FRACTION, INPUT_RING, MAX_EFFORT, Schedule
from kinscore.smpc.blind.traffic import Traffic, traffic
from kinscore.smpc.party import Party, Receive, Role, Send
from kinscore.smpc.shape import PairShape
from kinscore.transport.problem import Costs, Transport

__all__ = ["Traffic", "coordinator", "site", "tolerance", "traffic"]

_USUAL_ERROR = 0.002


def site(role: Role, shape: PairShape, unit: Floats, classes: Ints, solves: int, effort: int) -> Party[None]:
    """Site A solves with the coordinator. Site B deals. Neither is sent the result here."""
    schedule = Schedule(shape, solves, effort)
    shape.check_sample(role, unit, classes)
    one_hot = np.eye(shape.classes)[classes]
    if role is Role.B:
        yield from _run(role, shape, schedule, {"right": np.hstack([unit, one_hot])})
        return
    message = yield Receive(Role.COORDINATOR, "feature weight", {"share": (np.float64, (1,))})
    share = float(message["share"][0])
    if not 0 <= share <= 0.5:
        raise ProtocolError(f"The features' share of the cost must lie between 0 and 0.5, not {share:g}.")
    yield from _run(role, shape, schedule, {"features": -share * unit, "one_hot": one_hot}, share)


def coordinator(shape: PairShape, costs: Costs, effort: int) -> Party[list[Transport]]:
    schedule = Schedule(shape, len(costs.labels), effort)
    share, labels = costs.feature_share, costs.labels
    if labels.shape[1:] != (shape.classes, shape.classes):
        raise InputError(
            f"Each label cost must be {shape.classes} by {shape.classes}, not {labels.shape[1:]}."
        )
    if not (share >= 0 and labels.min() >= -1e-9 and 2 * share + labels.max() <= 1 + 1e-9):
        raise InputError("Every cost must lie between 0 and 1. Check the weights.")
    yield Send(Role.A, "feature weight", {"share": np.array([share], np.float64)})
    opened = yield from _run(Role.COORDINATOR, shape, schedule, {"labels": labels}, share)
    assert opened is not None

    opened[:, :2] *= 2**schedule.result_halvings / schedule.columns
    transports = []
    for (total, label_total, error), label_costs in zip(opened.tolist(), labels, strict=True):
        limit = tolerance(share, label_costs)
        if not abs(error) <= limit:
            way_out = (
                f"Run it again with --effort {effort + 1}." if effort < MAX_EFFORT else "Use masked mode."
            )
            raise SolverError(
                f"The blind solver did not converge at --effort {effort}: its marginal error is {error:.4f}, "
                f"and at most {limit:.4f} is accepted. {way_out}"
            )
        cost = min(max(share + total, 0.0), 1.0)
        transports.append(Transport(cost, max(error, 0.0), min(max(label_total, 0.0), cost)))
    return transports


def tolerance(feature_share: float, label_costs: Floats) -> float:
    """The largest marginal error that is accepted.

    Half of the marginal error is mass that failed to cross from one group of rows to another, and the cost is
    off by that mass times the gap in cost between the groups. The gap taken here, which combines rows at
    right angles with the two most different classes, gives `_USUAL_ERROR`. The widest gap there can be,
    between opposite rows of those classes, is at most sqrt(5) times as wide, and gives 0.0045.
    """
    gap = max(math.hypot(feature_share, np.ptp(label_costs)), 0.1)
    return 2 * _USUAL_ERROR / gap


def _run(
    role: Role, shape: PairShape, schedule: Schedule, inputs: dict[str, Floats], share: float = 0
) -> Party[Floats | None]:
    (opened,) = yield from in_parallel([_subprotocol(role, shape, schedule, inputs, share)])
    return opened


def _subprotocol(
    role: Role, shape: PairShape, schedule: Schedule, inputs: dict[str, Floats], share: float
) -> Subprotocol[Floats | None]:
    runtime, solves = (yield from set_up(role, schedule.dealt_size)), schedule.solves
    rows_a, rows_b, features, classes = shape.rows_a, shape.rows_b, shape.features, shape.classes
    shared = {}
    for name, owner, size, fraction in (
        ("labels", Role.COORDINATOR, (solves, classes, classes), INPUT_FRACTION),
        ("one_hot", Role.A, (rows_a, classes), 0),
        ("features", Role.A, (rows_a, features), INPUT_FRACTION),
        ("right", Role.B, (rows_b, features + classes), INPUT_FRACTION),
    ):
        shared[name] = yield from runtime.share(owner, inputs.pop(name, None), size, fraction, INPUT_RING)
    label_rows = yield from runtime.rescale(
        shared["one_hot"].product(shared["labels"], np.matmul), schedule.label_rows
    )
    a = shared.pop("features").repeated(solves).joined(label_rows)
    b = shared.pop("right").repeated(solves)
    left, right = (a, b) if rows_a <= rows_b else (b, a)
    return (
        yield from runtime.reveal((yield from sinkhorn.solve(runtime, schedule, left, right, share, classes)))
    )
