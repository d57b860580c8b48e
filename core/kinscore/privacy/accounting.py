"""What rho means for one person, who may be added, removed or replaced.

Every measurement is Gaussian, so all of them together hide a person as well as one Gaussian does whose mean
moves by mu = sqrt(2 rho) standard deviations (Dong, Roth and Su, 2022). These figures are exact for that.
"""

import math
from functools import cache
from statistics import NormalDist

from kinscore.privacy.queries import is_forecast as is_forecast

DELTA = 1e-6


@cache
def epsilon(rho: float, delta: float = DELTA) -> float:
    """The least epsilon with Phi(mu / 2 - epsilon / mu) - e^epsilon Phi(-mu / 2 - epsilon / mu) <= delta."""
    if math.isinf(rho):
        return math.inf
    from scipy.optimize import brentq
    from scipy.special import log_ndtr

    mu = math.sqrt(2 * rho)

    def excess(guess: float) -> float:
        found, allowed = log_ndtr(mu / 2 - guess / mu), guess + log_ndtr(-mu / 2 - guess / mu)
        return math.exp(found) - math.exp(allowed) - delta

    if not mu or excess(0.0) <= 0:
        return 0.0
    return float(brentq(excess, 0.0, rho + mu * math.sqrt(-2 * math.log(delta))))


def best_guess(rho: float) -> float:
    """How often an attacker who knows all other rows guesses rightly, at even odds, if a person is there."""
    return NormalDist().cdf(math.sqrt(2 * rho) / 2)


def members_found(rho: float, false_alarms: float = 0.01) -> float:
    """The share of members that such an attacker finds, while it wrongly names this share of the others."""
    return NormalDist().cdf(math.sqrt(2 * rho) + NormalDist().inv_cdf(false_alarms))
