"""How many of a site's columns the masked coordinator can tell apart, though it knows none of the rows."""

import os
import warnings

import numpy as np
from sklearn.decomposition import FastICA

from kinscore.settings import Settings
from kinscore.study.local import prepare
from tests.parties import du_rounds

FOUND = 0.9
"""A column counts as found if some direction has this correlation with it."""


def shares_found(datasets, rows, sample):
    """Of the first site's encoded columns: by the product's own axes, and by its independent components."""
    unit = prepare(datasets, Settings(rows=rows, sample=sample, seed=0))[0].sample.unit
    product = du_rounds(os.urandom(32), unit, np.arange(len(unit))).product
    turned = product.rows.astype(float)
    with warnings.catch_warnings(action="ignore"):
        components = FastICA(np.linalg.matrix_rank(turned, tol=0.01), max_iter=1000).fit_transform(turned)
    return [_share(attempt, unit[product.classes]) for attempt in (turned, components)]


def _share(attempt, truth):
    truth = truth[:, truth.std(axis=0) > 0]
    correlations = np.corrcoef(truth.T, attempt.T)[: truth.shape[1], truth.shape[1] :]
    return float(np.mean(np.abs(correlations).max(axis=1) >= FOUND))
