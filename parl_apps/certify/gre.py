"""GRe and Policy Smoothing: bounds on the score of any policy that sees its observations through noise."""

import math
from collections.abc import Iterator

import numpy as np

from parl_apps.certify.job import Draws, Job
from parl_apps.certify.plan import EARLY_STOP_SHARE, ProofPlan
from parl_apps.certify.return_bounds import SHIFTS, cdf_bound, expectation_bound, median_bound, rate_bound
from parl_apps.certify.sampler import PlayNoisy
from parl_apps.envs.contract import Array
from parl_apps.errors import UserError
from parl_apps.rollout.episodes import slots_for
from parl_apps.runs.certificate import AttackPoint, Point, Result

_ATTACKED_SHIFTS = (0.5, 1.0, 2.0, 4.0)


def _answers(job: Job, requests: list[PlayNoisy], note: str) -> Iterator[list[float]]:
    """In the requests' order, however many actors there are."""
    total = sum(request.episodes for request in requests)
    for first in range(0, len(requests), job.pool.size):
        job.report(first * requests[0].episodes, total, note)
        job.pool.submit(requests[first : first + job.pool.size])
        yield from job.pool.gather()


def usable_sample(planned: int, played: int) -> tuple[int, float]:
    """How many episodes count, and the share of the failure chance that they may spend.

    When the clock stops a run depends on how its episodes went, so only sizes fixed beforehand are safe.
    """
    if played >= planned:
        return planned, 1 - EARLY_STOP_SHARE
    sizes = [planned >> halvings for halvings in range(1, planned.bit_length() + 1)]
    return next(size for size in sizes if size <= played), EARLY_STOP_SHARE / len(sizes)


def prove(job: Job) -> Result:
    plan = job.plan
    # Refilling slots keeps a fast batch busy; slow games report after each few episodes instead.
    block = slots_for(plan.spec, plan.episodes) * (1 if plan.spec.pixels or plan.spec.external else 4)
    requests = [
        PlayNoisy(job.seed(Draws.PROOF, first), job.sigma, min(block, plan.episodes - first), plan.measure)
        for first in range(0, plan.episodes, block)
    ]
    scores: list[float] = []
    with job.budget():
        for answer in _answers(job, requests, "noisy episodes"):
            scores += _within_range(plan, answer)
    samples, share = usable_sample(plan.episodes, len(scores))
    score_M = np.array(scores[:samples])
    epsilons = SHIFTS * job.sigma / math.sqrt(plan.horizon)
    curves = {
        name: [Point(epsilon=epsilon, value=value) for epsilon, value in zip(epsilons, values, strict=True)]
        for name, values in (_bounds(plan, score_M, share * plan.delta) if samples else {}).items()
    }
    return Result(
        sigma=job.sigma,
        samples=samples,
        curves=curves or {"cdf_mean": []},
        unattacked=float(score_M.mean()) if samples else None,
        stopped_by=job.stopped_by,
    )


def _bounds(plan: ProofPlan, score_M: Array, delta: float) -> dict[str, Array]:
    if plan.is_win_rate:
        return {"cdf_mean": rate_bound(score_M, SHIFTS, delta)}
    return {
        "cdf_mean": cdf_bound(score_M, plan.score_range, SHIFTS, delta),
        "expectation_mean": expectation_bound(score_M, plan.score_range, SHIFTS, delta, plan.settings.bound),
        "percentile_median": median_bound(score_M, plan.score_range, SHIFTS, delta),
    }


def _within_range(plan: ProofPlan, scores: list[float]) -> list[float]:
    """Float32 rewards may add up to a hair beyond a limit; anything more shows the limits to be false."""
    low, high = plan.score_range
    slack = 1e-6 * (high - low)
    for score in scores:
        if not low - slack <= score <= high + slack:
            raise UserError(
                f"an episode scored {score:g}, outside the range {low:g} to {high:g}; "
                "give the rules' true limits as --score-range LOW HIGH"
            )
    return np.clip(scores, low, high).tolist()


def attack(job: Job, result: Result) -> Iterator[AttackPoint]:
    plan = job.plan
    episodes = slots_for(plan.spec, plan.episodes) if not plan.spec.external else min(plan.episodes, 8)
    unit = job.sigma / math.sqrt(plan.horizon)
    requests = [
        PlayNoisy(job.seed(Draws.ATTACK), job.sigma, episodes, plan.measure, 0.999 * shift * unit)
        for shift in _ATTACKED_SHIFTS
    ]
    for request, scores in zip(requests, _answers(job, requests, "attacked episodes"), strict=True):
        error = float(np.std(scores, ddof=1)) / math.sqrt(episodes) if episodes > 1 else None
        yield AttackPoint(epsilon=request.epsilon, value=float(np.mean(scores)), standard_error=error)
