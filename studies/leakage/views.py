"""Run a pair's real protocol, and turn each party's view into its best estimates of rows and cosines."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from unittest.mock import patch

import numpy as np
from scipy.linalg import orthogonal_procrustes

from kinscore.smpc import reference
from kinscore.smpc.blind import operations
from kinscore.smpc.blind import protocol as blind
from kinscore.smpc.blind.schedule import Schedule
from kinscore.smpc.party import Role
from kinscore.smpc.ring64 import signed
from kinscore.smpc.shape import PairShape
from kinscore.transport.solve import solve
from tests import in_process
from tests.parties import du_rounds

A, B, COORDINATOR = Role


@dataclass
class View:
    """Everything that the party knows has been taken off. The target is site B, or A where B is the party."""

    rows: list = field(default_factory=list)
    """Arrays that would be multiples of the target's rows, but for a mask."""
    cosines: list = field(default_factory=list)
    """Arrays that would be the cosines of A's rows with B's, but for a mask."""
    turned: list = field(default_factory=list)
    """Arrays that are the target's rows, but for a rotation."""


class NoMasks:
    """The control, which shows that the same attempts succeed when there is something to find."""

    def __init__(self, seed):
        pass

    def draw(self, shape, word):
        return np.zeros(shape, word)


def record(mode, a, b, costs, *, masks=True):
    """Each party's view, and the transports, for two `Sample`s with no more rows in `a` than in `b`."""
    shape = PairShape(len(a.unit), len(b.unit), a.unit.shape[1], costs.labels.shape[1])
    with ExitStack() as patches:
        if not masks:
            patches.enter_context(patch.object(operations, "Stream", NoMasks))
            patches.enter_context(
                patch.object(reference, "_mask", lambda _, *size: np.zeros(size, np.uint32))
            )
        return (_masked if mode == "masked" else _blind)(shape, a, b, costs)


def _masked(shape, a, b, costs):
    """A is the hub. B is sent the basis under a mask, and the coordinator ends with both sites' products."""
    basis, views = os.urandom(32), {role: View() for role in Role}
    first, second = (du_rounds(basis, site.unit, site.classes) for site in (a, b))
    views[A].rows.append(second.masked_rows["rows"].view(np.int32).astype(float))
    cosines = first.product.cosines(second.product)
    views[COORDINATOR].cosines.append(cosines.astype(float))
    views[COORDINATOR].turned.append(second.product.rows.astype(float))
    return views, solve(cosines, first.product.classes, second.product.classes, costs)


def beyond_a_rotation(sample):
    """How far a site's product is from its rows turned by a rotation, and from the rows themselves.

    The first figure is the largest entry that the best rotation leaves unexplained: all else that the
    coordinator holds of the site. The second is the mean cosine of a row with its own turned self.
    """
    product = du_rounds(os.urandom(32), sample.unit, np.arange(len(sample.unit))).product
    turned = product.rows[np.argsort(product.classes)].astype(float)
    left = sample.unit @ orthogonal_procrustes(sample.unit, turned)[0] - turned
    return float(np.abs(left).max()), float(np.mean(np.sum(sample.unit * turned, axis=1)))


def _blind(shape, a, b, costs):
    """A holder's best estimate of a secret is the sum of its own two parts. B receives nothing to work on."""
    views = {role: View() for role in Role}
    share, rescale = operations.Evaluator.share, operations.Evaluator.rescale

    cost_format, cost_blocks = Schedule(shape, 1, 1).cost, {A: [], COORDINATOR: []}

    def estimate(value):
        return signed(value.parts[0] + value.parts[1], value.ring) / 2.0**value.fraction

    def watched_share(holder, owner, *arguments):
        value = yield from share(holder, owner, *arguments)
        if owner is B:
            views[holder.role].rows.append(estimate(value)[:, : shape.features])
        return value

    def watched_rescale(holder, summand, form):
        value = yield from rescale(holder, summand, form)
        # The costs come in blocks of rows. Every later matrix is a function of them.
        if form == cost_format:
            cost_blocks[holder.role].append(estimate(value))
        return value

    def observe(message):
        assert message.receiver is not B

    solves = len(costs.labels)
    parties = {role: blind.site(role, shape, s.unit, s.classes, solves, 1) for role, s in ((A, a), (B, b))}
    with patch.multiple(operations.Evaluator, share=watched_share, rescale=watched_rescale):
        outcomes = in_process.run(parties | {COORDINATOR: blind.coordinator(shape, costs, 1)}, observe)
    for role, blocks in cost_blocks.items():
        views[role].cosines.append(1 - np.vstack(blocks)[: shape.rows_a] / costs.feature_share)
    return views, outcomes[COORDINATOR]
