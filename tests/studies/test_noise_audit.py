import math

import numpy as np
import pytest
from scipy.stats import norm

from kinscore.privacy import noise
from kinscore.privacy.queries import COUNT, MEANS, QUERIES
from studies.noise_audit import CHANGES, RHO, audit, halved_noise, least_rho, neighbours


@pytest.mark.parametrize("query", QUERIES, ids=lambda query: query.name)
def test_the_audit_passes_each_query_and_catches_half_its_noise(query):
    pairs = neighbours(query)
    for change in CHANGES[: 2 if query is COUNT else 3]:
        before, after = pairs[change]
        assert 0.7 < np.linalg.norm(after.sums - before.sums) / before.sensitivity <= 1 + 1e-9
        with noise.rehearsal(0):
            assert audit(before, after, 400) < RHO
            with halved_noise():
                assert audit(before, after, 1000) > RHO


def test_the_same_holds_for_opendps_sampler():
    # Each fails by chance in under one run in 10,000: its counts would be off by over 4 standard deviations.
    before, after = neighbours(MEANS)["replaced"]
    assert audit(before, after, 100) < RHO
    with halved_noise():
        assert audit(before, after, 500) > RHO


@pytest.mark.parametrize("shift", [0.5, 1.0, 2.0])
def test_the_bound_on_a_gaussian_mechanism_is_below_its_rho_but_near(shift):
    runs, rho = 10**7, shift**2 / 2
    bound = least_rho(math.floor(runs * norm.cdf(shift / 2)), math.ceil(runs * norm.cdf(-shift / 2)), runs)
    assert 0.5 * rho < bound < rho
