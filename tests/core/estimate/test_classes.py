from dataclasses import replace

import numpy as np
import pytest

from kinscore.estimate.classes import RIDGE, ClassPrior, with_gaps
from kinscore.privacy import noise
from kinscore.rows import Feature, Layout
from kinscore.score.gaussians import Gaussians, class_distances
from kinscore.settings import Settings
from kinscore.study import local
from tests.generated_sites import OPEN, Site, site

MEANS, COVARIANCES = np.array([[1.0, 0.0], [-2.0, 1.0]]), np.array([0.5 * np.eye(2), np.zeros((2, 2))])
PRIOR = ClassPrior(np.zeros((2, 2)), np.eye(2), np.eye(2))


def gaussians(counts, deviation):
    gaps = (MEANS, COVARIANCES + MEANS[:, :, None] * MEANS[:, None, :] - np.eye(2))
    return Gaussians(*with_gaps(PRIOR, np.array(counts, float), gaps, (deviation,) * 3).moments())


def test_large_classes_without_noise_keep_their_estimates():
    exact = gaussians([1e7, 1e7], 0.0)
    assert exact.means == pytest.approx(MEANS, abs=1e-5)
    assert exact.covariances == pytest.approx(COVARIANCES + RIDGE * np.eye(2), abs=1e-5)


def test_an_absent_class_takes_its_sites_gaussian():
    found = gaussians([1e7, 0], 0.0)
    assert class_distances(found, found).max() < 1e-9


def test_without_noise_class_statistics_are_the_plain_ones_in_batches_of_any_size():
    sites = [site(0, 400), replace(site(1, 200, shift=2), batch=7)]
    made = local.prepare(sites, OPEN.model_copy(update={"rows": 10}))[1]
    found, points = made.summary.classes, made.frame.winsorise(sites[1].x) @ made.frame.basis
    for label in range(3):
        members = points[sites[1].y == label]
        assert found.counts[label] == len(members)
        assert found.means[label] @ found.axes == pytest.approx(members.mean(axis=0))
        assert found.axes @ found.covariances[label] @ found.axes == pytest.approx(
            np.cov(members.T, bias=True)
        )


def test_clipping_does_not_take_away_the_variance_of_a_rare_value():
    rng = np.random.default_rng(0)
    layout = Layout(tuple(Feature(f"x{i}", f"x{i}", "number") for i in range(5)), ("no", "yes"))
    x = np.column_stack([rng.random(600) < 0.06, rng.random((600, 4))])
    dataset, found = Site("a", x, rng.integers(2, size=600), layout), []
    for seed in range(8):
        with noise.rehearsal(seed):
            (made,) = local.prepare([dataset], Settings(rows=10))
        back, classes = np.linalg.inv(made.frame.basis)[:, 0], made.summary.classes
        variance = back @ classes.axes @ classes.covariances.mean(axis=0) @ classes.axes @ back
        found.append(variance / made.frame.winsorise(x)[:, 0].var())
    # The rare value lies 4 deviations out, and the ball reaches 2.6: that alone would leave under half.
    assert 0.7 < np.mean(found) < 1.1
