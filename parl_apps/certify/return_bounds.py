"""Lower bounds on an attacked policy's score, from the scores of `M` unattacked noisy episodes.

`shift` is the attacker's whole budget in units of the noise: epsilon * sqrt(horizon) / sigma.
`limits` are the lowest and highest score that the rules allow. Each bound fails with chance at most `delta`.
"""

import math
from bisect import bisect_right

import numpy as np
from scipy.special import bdtr, betaincinv, ndtr, ndtri, zeta

from parl_apps.certify.bounds import Bound, hoeffding_margin, mean_bounds
from parl_apps.envs.contract import Array

Limits = tuple[float, float]

SHIFTS = np.arange(81) / 20 * (1 + 1e-9)
"""Where the curves are reported: a hair beyond round budgets, which thus fall under their own points."""
_BY_LEVEL, _BY_COUNT, _BY_DKW = 0.4, 0.5, 0.1
"""Shares of the failure chance. Each of the three is paid for, so the best may be taken at every score."""
_COUNT_DECAY = 1.5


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


def clopper_pearson(reached: Array, samples: int, delta: float | Array) -> Array:
    """A lower bound on a chance that came true so many times."""
    return np.where(reached > 0, betaincinv(np.maximum(reached, 1), samples - reached + 1, delta), 0.0)


def _dkw(reached: Array, samples: int, delta: float) -> Array:
    return np.maximum(0, reached / samples - hoeffding_margin(samples, delta / 2))


def _levels(score_M: Array) -> tuple[Array, Array]:
    """The `L` different scores, rising, and how many episodes reached each."""
    level_L, below_L = np.unique(np.sort(score_M), return_index=True)
    return level_L, len(score_M) - below_L


def _attacked_mean(low: float, level_L: Array, chance_L: Array, shift: Array) -> Array:
    """A mean is the sum, over levels, of the chance to reach each; an attack lowers each chance's probit."""
    rise_L, probit_L = np.diff(level_L, prepend=low), ndtri(chance_L)
    return low + np.array([rise_L @ ndtr(probit_L - one) for one in shift])


def cdf_bound(score_M: Array, limits: Limits, shift: Array, delta: float) -> Array:
    """Policy Smoothing's bound on the mean (Kumar, Levine and Feizi, 2022), for all shifts at once."""
    level_L, reached_L = _levels(score_M)
    return _attacked_mean(limits[0], level_L, _dkw(reached_L, len(score_M), delta), shift)


def level_bound(score_M: Array, limits: Limits, shift: Array, delta: float) -> Array:
    """The same with Clopper and Pearson's bound at each level, which is far tighter where few fall short.

    The failure chance is split over the whole numbers within the limits, and again over how many episodes
    may fall short of a level, which serves any scores.
    """
    samples, (level_L, reached_L) = len(score_M), _levels(score_M)
    whole_levels = max(1, math.floor(limits[1]) - math.floor(limits[0]))
    weight_L = (samples - reached_L + 1.0) ** -_COUNT_DECAY / zeta(_COUNT_DECAY)
    delta_L = delta * np.maximum(_BY_COUNT * weight_L, _BY_LEVEL / float(whole_levels) * (level_L % 1 == 0))
    chance_L = np.maximum(
        clopper_pearson(reached_L, samples, delta_L), _dkw(reached_L, samples, _BY_DKW * delta)
    )
    return _attacked_mean(limits[0], level_L, chance_L, shift)


def rate_bound(won_M: Array, shift: Array, delta: float) -> Array:
    """The same where a score can only be 0 or 1, so that one level has all of the failure chance."""
    return ndtr(ndtri(clopper_pearson(np.sum(won_M == 1), len(won_M), delta)) - shift)
