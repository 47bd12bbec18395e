"""gre's last net: no bound may lie above what the smoothed policy scores when `eval` plays it."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import bdtr

from parl_apps.certify.bounds import mean_bounds
from parl_apps.certify.job import OutOfBudget
from parl_apps.certify.plan import ProofPlan
from parl_apps.envs.contract import Array
from parl_apps.errors import UserError
from parl_apps.policies.evaluate import evaluation
from parl_apps.runs.certificate import Result

_EPISODES, _EPISODES_ON_TRUST = 1000, 100
_SHARE_OF_TIME = 0.1
_FALSE_ALARMS = 1e-3
"""The most that the chance can be of refusing one sigma's bounds, if they are true."""


def fresh_scores(plan: ProofPlan, sigma: float) -> Array:
    """Of the episodes that `eval` would play with this seed, on a new game and with a new policy."""
    episodes = min(plan.episodes, _EPISODES if plan.one_copy else _EPISODES_ON_TRUST)
    deadline = time.monotonic() + _SHARE_OF_TIME * plan.max_seconds

    def watch_the_clock(done: float, total: float, note: str) -> None:
        if time.monotonic() > deadline:
            raise OutOfBudget("time")

    recipe, scores, lengths = replace(plan.recipe, game=plan.game), [], []
    with suppress(OutOfBudget):
        for episode in evaluation(recipe, episodes, plan.settings.seed, sigma, watch_the_clock):
            scores.append(episode.scores[plan.measure])
            lengths.append(episode.length)
    return plan.counted(np.array(scores), np.array(lengths)) if scores else np.zeros(0)


def check_bounds(plan: ProofPlan, result: Result, fresh_M: Array) -> None:
    """The first half, quarter and so on are tested too, since a game may be at its hardest when it is new."""
    sizes = [len(fresh_M) >> halvings for halvings in range(len(fresh_M).bit_length())]
    low, high = plan.limits.low, plan.limits.high
    for size in sizes:
        score_M, delta = fresh_M[:size], _FALSE_ALARMS / (2 * len(sizes))
        _, (most,) = mean_bounds(((score_M - low) / (high - low))[:, None], delta, "betting")
        for name, curve in result.curves.items():
            bound = max((point.value for point in curve), default=low)
            if name == "percentile_median":
                statistic, measured = "median", np.median(score_M)
                is_refuted = bdtr(np.sum(score_M >= bound), size, 0.5) < delta
            else:
                statistic, measured = "mean", score_M.mean()
                is_refuted = (bound - low) / (high - low) > most
            if is_refuted:
                raise UserError(
                    f"the samples would certify a {statistic} of {bound:.4g} at sigma {result.sigma:g}, but "
                    f"{size} fresh episodes of {plan.spec.name}, played as `eval` plays them, have "
                    f"{measured:.4g}. The game or the policy changes as it is played; clear all that "
                    "they keep in their reset()"
                )
