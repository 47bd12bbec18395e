"""Statistics over runs, after Agarwal et al., "Deep RL at the Edge of the Statistical Precipice" (2021).

A sample is one array of runs' scores for each game. Axes: `B` bootstrap draws, `R` runs, `X` curve points.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.policies.evaluate import interval_95

BOOTSTRAP_DRAWS = 10_000
MAX_CURVE_POINTS = 500
NOTICEABLY_LONGER = 1.05
"""Runs with the same budget still end a few steps apart."""
Sample = Sequence[Array]
Curve = tuple[Array, Array]


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Sequence[float] | None = None
    """At 95%, or for a median its quartiles; None where one run leaves the spread unknown."""
    is_rate: bool = False
    note: str = ""
    deviation: float | None = None
    """The runs' standard deviation, where it stands in place of an interval."""
    is_best: bool = False

    def written(self, number: float) -> str:
        return format(number, ".1%" if self.is_rate else ",.1f" if abs(self.value) >= 100 else ".3f")

    def __str__(self) -> str:
        span = f" ({' to '.join(map(self.written, self.interval))})" if self.interval else ""
        span += "" if self.deviation is None else f" ± {self.written(self.deviation)}"
        return self.written(self.value) + span + f"; {self.note}" * bool(self.note)


def mean(score_R: Array, *, is_rate: bool = False) -> Estimate:
    """With Student's interval, even for a rate: a run's score is a mean already, not one win or loss."""
    interval = interval_95(score_R)
    if interval and is_rate:
        interval = np.clip(interval, 0, 1).tolist()
    return Estimate(float(score_R.mean()), interval, is_rate)


def mean_and_deviation(score_R: Array, *, is_rate: bool = False) -> Estimate:
    """The sample's standard deviation, which divides by one less than the number of runs."""
    deviation = float(score_R.std(ddof=1)) if len(score_R) > 1 else None
    return Estimate(float(score_R.mean()), is_rate=is_rate, deviation=deviation)


def median(score_R: Array, *, is_rate: bool = False) -> Estimate:
    """With the quartiles, as SMAC's papers give it."""
    low, middle, high = np.percentile(score_R, (25, 50, 75)).tolist()
    return Estimate(middle, [low, high] if len(score_R) > 1 else None, is_rate)


def _interquartile_mean(sample: Sample) -> Array:
    score_BR = np.concatenate(sample, axis=1)
    n_runs = score_BR.shape[1]
    # Each game weighs the same, however many runs it has.
    weight_R = np.concatenate([np.full(game.shape[1], 1 / game.shape[1] / len(sample)) for game in sample])
    cut = n_runs // 4 / n_runs  # whole runs, as in rliable
    order_BR = score_BR.argsort(axis=1)
    kept_BR = np.diff(weight_R[order_BR].cumsum(axis=1).clip(cut, 1 - cut), axis=1, prepend=cut)
    return np.average(np.take_along_axis(score_BR, order_BR, axis=1), axis=1, weights=kept_BR)


def _chance_of_beating(ours: Sample, theirs: Sample) -> Array:
    def in_one_game(our_BR: Array, their_BR: Array) -> Array:
        lead_B = np.mean([np.sign(our_B[:, None] - their_BR).mean(axis=1) for our_B in our_BR.T], axis=0)
        return (1 + lead_B) / 2

    return np.mean([in_one_game(*pair) for pair in zip(ours, theirs, strict=True)], axis=0)


def _bootstrap(statistic: Callable[..., Array], *samples: Sample, is_rate: bool) -> Estimate:
    """Runs are drawn again within each game. Sorting and a fixed seed make the same runs agree every time."""
    value = float(statistic(*([game[None] for game in sample] for sample in samples))[0])
    if any(len(game) < 2 for sample in samples for game in sample):
        return Estimate(value, None, is_rate)
    rng = np.random.default_rng(0)
    drawn = [
        [rng.choice(np.sort(game), (BOOTSTRAP_DRAWS, len(game))) for game in sample] for sample in samples
    ]
    return Estimate(value, np.percentile(statistic(*drawn), (2.5, 97.5)).tolist(), is_rate)


def interquartile_mean(sample: Sample, *, is_rate: bool = False) -> Estimate:
    """The mean of the middle half of all runs."""
    return _bootstrap(_interquartile_mean, sample, is_rate=is_rate)


def probability_of_improvement(ours: Sample, theirs: Sample) -> Estimate:
    """The chance that a run of ours beats one of theirs on a game picked at random; a tie counts half."""
    return _bootstrap(_chance_of_beating, ours, theirs, is_rate=True)


def shared_points(curves_x: Sequence[Array]) -> Array:
    """Where curves can be averaged: inside the span that all cover, so that nothing is extrapolated."""
    start, shortest = max(x[0] for x in curves_x), min(curves_x, key=lambda x: x[-1])
    if start > shortest[-1]:
        return np.empty(0)
    x_X = np.unique([start, *shortest[shortest > start]])
    return x_X[np.linspace(0, len(x_X) - 1, min(len(x_X), MAX_CURVE_POINTS)).round().astype(int)]


def average_curve(
    curves: Sequence[Curve], average: Callable[..., Estimate] = mean, *, is_rate: bool
) -> tuple[Array, list[Estimate]]:
    """Runs are evaluated at slightly different points, so each is read off its own straight lines."""
    if not curves:
        return np.empty(0), []
    x_X = shared_points([x for x, _ in curves])
    score_XR = np.stack([np.interp(x_X, x, y) for x, y in curves], axis=1)
    return x_X, [average(score_R, is_rate=is_rate) for score_R in score_XR]
