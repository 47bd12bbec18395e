"""Lower bounds on an attacked policy's score, from the scores of `M` unattacked noisy episodes.

`shift` is the attacker's whole budget in units of the noise: epsilon * sqrt(horizon) / sigma.
`limits` are the lowest and highest score that the rules allow. Each bound fails with chance at most `delta`.
"""

import math
from bisect import bisect_right

import numpy as np
from scipy.special import bdtr, betaincinv, ndtr, ndtri

from parl_apps.certify.bounds import Bound, hoeffding_margin, mean_bounds
from parl_apps.envs.contract import Array

Limits = tuple[float, float]

SHIFTS = np.arange(81) / 20
"""Where the curves are reported."""


def expectation_bound(score_M: Array, limits: Limits, shift: Array, delta: float, bound: Bound) -> Array:
    """CROP's Lipschitz bound on the mean, for all shifts at once."""
    low, high = limits
    (mean,), _ = mean_bounds(((score_M - low) / (high - low))[:, None], delta, bound)
    return low + (high - low) * np.maximum(0, mean - math.sqrt(2 / math.pi) * shift)


def percentile_rank(samples: int, quantile: float, shift: float, delta: float) -> int:
    """The largest k for which the k-th lowest score bounds the attacked quantile; 0 if there is none."""
    shifted = ndtr(ndtri(quantile) - shift)
    return bisect_right(range(samples), delta, key=lambda below: bdtr(below, samples, shifted))


def median_bound(score_M: Array, limits: Limits, shift: Array, delta: float) -> Array:
    """CROP's percentile bound. It holds shift by shift, so `delta` is split among them."""
    ranks = [percentile_rank(len(score_M), 0.5, one, delta / len(shift)) for one in shift]
    return np.concatenate([[limits[0]], np.sort(score_M)])[ranks]


def cdf_bound(score_M: Array, limits: Limits, shift: Array, delta: float) -> Array:
    """Policy Smoothing's bound on the mean (Kumar, Levine and Feizi, 2022), for all shifts at once."""
    samples = len(score_M)
    rise_M = np.diff(np.sort(score_M), prepend=limits[0])
    reached_M = np.maximum(0, np.arange(samples, 0, -1) / samples - hoeffding_margin(samples, delta / 2))
    probit_M = ndtri(reached_M)
    return limits[0] + np.array([rise_M @ ndtr(probit_M - one) for one in shift])


def rate_bound(won_M: Array, shift: Array, delta: float) -> Array:
    """The same bound where a score can only be 0 or 1, so that Clopper and Pearson's interval applies."""
    wins = int(np.count_nonzero(won_M == 1))
    rate = betaincinv(wins, len(won_M) - wins + 1, delta) if wins else 0.0
    return ndtr(ndtri(rate) - shift)
