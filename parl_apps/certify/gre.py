"""GRe and Policy Smoothing: bounds on the score of any policy that sees its observations through noise."""

import math
from collections.abc import Iterator

import numpy as np

from parl_apps.certify.job import Job
from parl_apps.certify.plan import CURVE_SHARES, EARLY_STOP_SHARE, ProofPlan
from parl_apps.certify.return_bounds import (
    SHIFTS,
    cdf_bound,
    expectation_bound,
    level_bound,
    median_bound,
    rate_bound,
)
from parl_apps.certify.sample_checks import check_independence
from parl_apps.certify.sampler import FindTactics, Played, PlayNoisy
from parl_apps.certify.spending import Tactic
from parl_apps.envs.contract import Array
from parl_apps.errors import UserError
from parl_apps.policies.certified import Draws
from parl_apps.runs.certificate import AttackPoint, Point, Result

_ATTACKED_SHIFTS = (0.5, 1.0, 2.0, 4.0)
_STEPS_PER_SLOT, _LEAST_ATTACKED, _MOST_ATTACKED = 800, 8, 2048
"""The steps, and the limits on the episodes, that measure each point of an attack."""
_FINALISTS = 3


def _answers(job: Job, requests: list[PlayNoisy], note: str) -> Iterator[Played]:
    """In the requests' order, however many actors there are."""
    total = sum(request.episodes for request in requests)
    for first in range(0, len(requests), job.pool.size):
        job.report(first * requests[0].episodes, total, note)
        job.pool.submit(requests[first : first + job.pool.size])
        yield from job.pool.gather()


def _scores(plan: ProofPlan, played: Played) -> Array:
    """An episode that outlasts the horizon, where only whole ones have limits, counts as the lowest."""
    score_M = np.where(played.length_M > plan.horizon, plan.limits.low, played.score_M)
    plan.limits.check(score_M.min())
    plan.limits.check(score_M.max())
    return score_M.clip(plan.limits.low, plan.limits.high)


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
    block = job.slots if plan.spec.pixels or plan.spec.external else max(4 * job.slots, 32)
    requests = [
        PlayNoisy(job.seed(Draws.PROOF, first), job.sigma, min(block, plan.episodes - first), plan.measure)
        for first in range(0, plan.episodes, block)
    ]
    scores: list[float] = []
    copies: list[tuple[int, int]] = []
    outlasted = 0
    with job.budget():
        for index, played in enumerate(_answers(job, requests, "noisy episodes")):
            copies += [(index % job.pool.size, slot) for slot in played.slot_M]
            scores += _scores(plan, played).tolist()
            outlasted += int(np.sum(played.length_M > plan.horizon))
            if 2 * outlasted > len(scores):
                raise UserError(
                    f"the return_range of {plan.spec.name} is for whole episodes, and most outlast "
                    f"{plan.horizon} steps; raise --horizon, or give the limits at this horizon as "
                    "--score-range LOW HIGH"
                )
    if plan.needs_independence_test:
        check_independence(plan.spec, np.array(scores), copies[: len(scores)])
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
    bound, sample = plan.settings.bound, (score_M, (plan.limits.low, plan.limits.high), SHIFTS)
    deltas = {name: share * delta for name, share in CURVE_SHARES.items()}
    return {
        "cdf_mean": (cdf_bound if bound == "hoeffding" else level_bound)(*sample, deltas["cdf_mean"]),
        "expectation_mean": expectation_bound(*sample, deltas["expectation_mean"], bound),
        "percentile_median": median_bound(*sample, deltas["percentile_median"]),
    }


def _most_harmful(job: Job, tactics: list[Tactic], episodes: int) -> Tactic:
    """All are tried at the largest budget, where harm shows soonest, and the best few again at the next."""
    for heat, (shift, kept) in enumerate([(_ATTACKED_SHIFTS[-1], _FINALISTS), (_ATTACKED_SHIFTS[-2], 1)], 1):
        each = max(1, episodes // 4) if kept > 1 else episodes
        seed = job.seed(Draws.TACTICS, heat)
        requests = [
            PlayNoisy(seed, job.sigma, each, job.plan.measure, one, shift * job.sigma) for one in tactics
        ]
        means = [_scores(job.plan, played).mean() for played in _answers(job, requests, "choosing an attack")]
        tactics = [tactics[index] for index in np.argsort(means, kind="stable")[:kept]]
    return tactics[0]


def attack(job: Job, result: Result) -> Iterator[AttackPoint]:
    """The tactic is chosen on other episodes than those that measure it, or its luck would count as harm."""
    plan = job.plan
    slow = plan.spec.external or plan.spec.pixels
    job.pool.submit([FindTactics(job.seed(Draws.TACTICS), job.sigma)])
    ((aimless, *tactics),) = job.pool.gather()
    affordable = 0 if slow else job.slots * max(1, _STEPS_PER_SLOT // aimless.steps)
    episodes = min(plan.episodes, _MOST_ATTACKED, max(_LEAST_ATTACKED, affordable))
    tactic = tactics[0] if slow else _most_harmful(job, tactics, episodes)
    for shift in _ATTACKED_SHIFTS:
        budget = 0.999 * shift * job.sigma
        requests = [
            PlayNoisy(job.seed(Draws.ATTACK), job.sigma, episodes, plan.measure, one, budget)
            for one in (tactic, aimless)
        ]
        score_M, random_M = (_scores(plan, played) for played in _answers(job, requests, "attacked episodes"))
        yield AttackPoint(
            epsilon=budget / math.sqrt(plan.horizon),
            value=score_M.mean(),
            standard_error=score_M.std(ddof=1) / math.sqrt(episodes) if episodes > 1 else None,
            random_value=random_M.mean(),
            tactic=str(tactic),
        )
