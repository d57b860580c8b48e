"""Ways to rebuild a site's unit rows from a view, and how near they come."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orthogonal_procrustes
from scipy.optimize import linear_sum_assignment
from scipy.stats import mannwhitneyu

from kinscore.score.sample import unit_rows

CLOSE = 0.05
"""Unrelated unit rows lie about 1.4 apart."""
_SAME_COSINE = 1e-4


@dataclass(frozen=True)
class Success:
    distance: float
    """The median, over the target's rows, of the distance to the nearest guess."""
    rebuilt: float
    """The share of those rows with a guess within `CLOSE`."""
    membership: float
    """The AUC of that distance, as a test between sampled rows and the same site's other rows."""


def success(guesses, members, others):
    guesses = unit_rows(guesses)
    inside, outside = (
        np.sqrt(np.maximum(2 - 2 * (rows @ guesses.T).max(axis=1), 0)) for rows in (members, others)
    )
    auc = mannwhitneyu(outside, inside).statistic / (len(inside) * len(outside))
    return Success(float(np.median(inside)), float(np.mean(inside < CLOSE)), float(auc))


def from_own_rows(cosines, own):
    """A site knows the rows on one side of the matrix. Its classes absorb any label cost."""
    known = np.hstack([own.unit, np.eye(own.classes.max() + 1)[own.classes]])
    return np.linalg.lstsq(known, cosines, rcond=1e-6)[0][: own.unit.shape[1]].T


def from_known_rows(cosines, known_a, known_b):
    """Find A's known rows in the shuffled matrix by their cosines with B's, and solve for all of B's rows."""
    wanted = known_a @ known_b.T
    hits = np.empty((len(known_a), len(cosines)))
    for place, row in enumerate(np.sort(cosines, axis=1)):
        below, above = (np.searchsorted(row, wanted + side * _SAME_COSINE) for side in (-1, 1))
        hits[:, place] = (above > below).sum(axis=1)
    return np.linalg.lstsq(known_a, cosines[hits.argmax(axis=1)], rcond=1e-4)[0].T


def from_similar_rows(cosines, reference):
    """Know no row of either site: factor the matrix, and turn the factor to fit other sites' rows."""
    _, strengths, directions = np.linalg.svd(cosines, full_matrices=False)
    width = reference.shape[1]
    return _turned_to_fit(directions[:width].T * np.sqrt(strengths[:width]), reference)


def from_turned_rows(turned, reference):
    """Know no row: lay the rotated rows' own axes on those of other sites' rows, and turn them to fit."""
    return _turned_to_fit(turned @ np.linalg.svd(turned, full_matrices=False)[2].T, reference)


def _turned_to_fit(factor, reference):
    axes = np.linalg.svd(reference, full_matrices=False)[2]
    signs = np.sign((factor**3).sum(axis=0) * ((reference @ axes.T) ** 3).sum(axis=0))
    guesses = factor @ (signs[:, None] * axes)
    for _ in range(30):
        mine, theirs = linear_sum_assignment(guesses @ reference.T, maximize=True)
        guesses = factor @ orthogonal_procrustes(factor[mine], reference[theirs])[0]
    return guesses
