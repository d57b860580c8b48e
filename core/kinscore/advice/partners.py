"""The search for the partners with whom a member gains most. It does not try all subsets."""

import numpy as np

from kinscore.advice.forecast import Forecaster, Outlook, Sets
from kinscore.arrays import Floats

LEAST_GAIN = 0.0006
LEAST_CHANCE = 0.6
"""Nothing is advised for a smaller gain, or a smaller chance of one."""
_AS_GOOD = 0.002
"""The plan's partners are kept unless others promise this much more."""
_SIZES, _MOVES = 8, 8


def gains(loss: Outlook) -> Sets:
    return (loss.mean <= -LEAST_GAIN) & (loss.chance_below() >= LEAST_CHANCE)


def best_set(forecaster: Forecaster, member: int, singly: Outlook, eligible: Sets, planned: Sets) -> Sets:
    """The member and its partners. `singly` is its loss with each site.

    It tries the best one, the best two and so on, and then adds or drops a site near the edge.
    """
    own, members = forecaster.each[member], np.array([member])
    order = np.flatnonzero(eligible & ~own)
    if not len(order):
        return np.asarray(own)
    order = order[np.argsort(singly.mean[order], kind="stable")]
    moves = forecaster.each[order]

    def values(sets: Sets) -> Floats:
        loss = forecaster.changes(sets, members).loss
        return np.where(gains(loss), loss.mean - _AS_GOOD * (sets == planned).all(axis=1), 0.0)

    sizes = np.unique(np.geomspace(1, len(order), _SIZES).round().astype(np.int64))
    sets = own | np.logical_or.accumulate(moves)[sizes - 1]
    if not (planned & ~eligible & ~own).any():
        sets = np.vstack([sets, planned])
    found = values(sets)
    best, least = sets[found.argmin()], found.min()
    edge = np.argsort(np.abs(np.arange(len(order)) - best.sum() + 1.5), kind="stable")[:_MOVES]
    for _ in range(2):
        sets = best ^ moves[edge]
        found = values(sets)
        if found.min() >= least:
            break
        best, least = sets[found.argmin()], found.min()
    return np.asarray(best if least < 0 else own)
