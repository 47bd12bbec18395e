"""Confidence bounds on the means of variables in [0, 1], and the radii that follow from them.

Axis letters: `M` samples, `A` actions. The proofs are in docs/certification-proofs.md.
"""

import math
from typing import Literal

import numpy as np
from numba import njit
from scipy.special import ndtri

from parl_apps.envs.contract import Array

Bound = Literal["betting", "hoeffding"]

_BETS = (0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9, 0.99)
"""Shares of wealth staked on each sample. They must be fixed before any sample is seen."""
_BINS = 512
_LUCK = 2.0
"""Standard errors by which the samples still to come are hoped to help."""

RADIUS_GRID = 5.0 * 1.01 ** np.arange(-1299, 1)
"""In units of sigma. Rounding radii down to it is what lets one bank of noise certify a whole LoRe curve."""


def hoeffding_margin(samples: int, delta: float) -> float:
    return math.sqrt(math.log(1 / delta) / (2 * samples))


def mean_bounds(x_MA: Array, delta: float, bound: Bound) -> tuple[Array, Array]:
    """Lower and upper bounds on each column's true mean. Each one fails with chance at most `delta`."""
    return score_bounds(x_MA, x_MA, delta, bound)


def score_bounds(
    least_MA: Array, most_MA: Array, delta: float, bound: Bound, planned: int | None = None
) -> tuple[Array, Array]:
    """The same where each sample is only known to lie between two values.

    They may be the first of `planned` samples. `delta` then covers every count of them at once.
    """
    how = delta, bound, len(least_MA), planned or len(least_MA)
    return _lower_bounds(least_MA, *how), 1 - _lower_bounds(1 - most_MA, *how)


def foreseen_bounds(
    least_MA: Array, most_MA: Array, delta: float, bound: Bound, planned: int
) -> tuple[Array, Array]:
    """What all `planned` samples would give, with some luck. It is a guess, and proves nothing."""
    luck_A = _LUCK * least_MA.std(axis=0) * math.sqrt(1 / len(least_MA) - 1 / planned)
    lower_A, rest_A = (_lower_bounds(x, delta, bound, planned, planned) for x in (least_MA, 1 - most_MA))
    return np.minimum(lower_A + luck_A, 1), np.maximum(1 - rest_A - luck_A, 0)


def _lower_bounds(x_MA: Array, delta: float, bound: Bound, samples: int, planned: int) -> Array:
    """From `samples` that are spread as `x_MA` is."""
    if not (x_MA.min() >= 0 and x_MA.max() <= 1):
        raise ValueError("samples must lie in [0, 1]")
    if bound == "hoeffding":
        margin = hoeffding_margin(planned, delta) * (1 + planned / samples) / 2
        return np.maximum(x_MA.mean(0, dtype=np.float64) - margin, 0)
    tallies = _tally(np.ascontiguousarray(x_MA, np.float64)) * (samples / len(x_MA))
    return np.array([_betting_lower_bound(tally, math.log(len(_BETS) / delta)) for tally in tallies])


@njit(cache=True, nogil=True)
def _tally(x_MA: Array) -> Array:
    """Splits each sample between its two nearest bin edges, keeping its mean. Log-wealth is concave in a
    sample, so this can only lower it: the bound stays valid and costs one term a bin, not one a sample."""
    tallies = np.zeros((x_MA.shape[1], _BINS + 1))
    for sample in range(x_MA.shape[0]):
        for action in range(x_MA.shape[1]):
            position = x_MA[sample, action] * _BINS
            edge = min(int(position), _BINS - 1)
            tallies[action, edge] += edge + 1 - position
            tallies[action, edge + 1] += position - edge
    return tallies


@njit(cache=True, nogil=True)
def _betting_lower_bound(tally: Array, goal: float) -> float:
    """The largest mean refuted by bettors whose summed wealth reaches `exp(goal)` against it."""
    refuted, standing, edges = 0.0, 1.0, np.flatnonzero(tally)
    for _ in range(24):
        mean = (refuted + standing) / 2
        wealth = 0.0
        for bet in _BETS:
            log_wealth = 0.0
            for edge in edges:
                log_wealth += tally[edge] * math.log(1 - bet + bet * edge / (_BINS * mean))
            wealth += math.exp(min(log_wealth - goal, 0.0))
            if wealth >= 1:
                break
        if wealth >= 1:
            refuted = mean
        else:
            standing = mean
    return refuted


def _radius(lower: Array, upper: Array, sigma: float) -> Array:
    """How far a mean of at least `lower` is sure to stay above one of at most `upper`."""
    with np.errstate(invalid="ignore"):
        return np.where(lower > upper, sigma / 2 * (ndtri(lower) - ndtri(upper)), 0.0)


def exclusion_radii(lower_A: Array, upper_A: Array, sigma: float) -> Array:
    """For each action: no smaller perturbation makes the smoothed policy choose it."""
    rival_A = np.where(np.eye(len(lower_A), dtype=bool), 0.0, lower_A).max(axis=1)
    return _radius(rival_A, upper_A, sigma)


def action_radius(lower_A: Array, upper_A: Array, action: int, sigma: float) -> float:
    """Under any smaller perturbation the smoothed policy chooses `action`. Zero is an abstention."""
    return float(_radius(lower_A[action], np.delete(upper_A, action).max(), sigma))


def largest_radius(samples: int, delta: float, bound: Bound, sigma: float) -> float:
    """What perfectly separated actions would be given."""
    return action_radius(*mean_bounds(np.tile([1.0, 0.0], (samples, 1)), delta, bound), 0, sigma)


def round_down(radius_A: Array, sigma: float) -> Array:
    grid = np.concatenate([[0.0], sigma * RADIUS_GRID])
    return grid[np.searchsorted(grid, radius_A, side="right") - 1]
