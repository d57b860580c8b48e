import math

import pytest
from scipy.stats import norm

from studies.noise_audit import ADDED, RHO, audit, halved_noise, least_rho


def test_the_real_release_stays_under_its_rho():
    assert audit("everything", runs=80, rehearsals=25) < RHO


def test_the_audit_passes_the_real_noise_and_catches_half_of_it():
    assert audit("round 0", runs=250, rehearsals=80) < RHO
    with halved_noise():
        assert audit("round 0", runs=800, rehearsals=80) > RHO


@pytest.mark.parametrize("name", ADDED)
def test_the_audit_passes_each_release_of_stand_ins_and_catches_too_little_noise(name):
    assert audit(name, runs=60, rehearsals=25) < RHO
    with halved_noise(), halved_noise(), halved_noise():
        assert audit(name, runs=60, rehearsals=25) > RHO


@pytest.mark.parametrize("shift", [0.5, 1.0, 2.0])
def test_the_bound_on_a_gaussian_mechanism_is_below_its_rho_but_near(shift):
    runs, rho = 10**7, shift**2 / 2
    bound = least_rho(math.floor(runs * norm.cdf(shift / 2)), math.ceil(runs * norm.cdf(-shift / 2)), runs)
    assert 0.5 * rho < bound < rho
