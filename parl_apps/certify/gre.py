"""GRe and Policy Smoothing: bounds on the score of any policy that sees its observations through noise."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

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
from parl_apps.certify.sampler import Played, PlayNoisy, Sampler
from parl_apps.certify.tactics import Tactic, lures
from parl_apps.envs.contract import Array
from parl_apps.errors import UserError
from parl_apps.policies.certified import Draws
from parl_apps.runs.certificate import AttackPoint, Point, Result

_ATTACKED_SHIFTS = (0.5, 1.0, 2.0, 4.0)
_STEPS_PER_SLOT, _LEAST_ATTACKED, _MOST_ATTACKED = 800, 8, 2048
"""The steps, and the limits on the episodes, that measure each point of an attack."""
_FINALISTS, _EPISODES_PER_LURE = 3, 8
_LEAST_BLOCK = 32
"""Episodes that even one copy of a fast game plays at a time."""


def _answers(job: Job, requests: list[PlayNoisy], note: str) -> Iterator[Played]:
    """In the requests' order, however many actors there are."""
    total = sum(request.episodes for request in requests)
    for first in range(0, len(requests), job.pool.size):
        job.report(first * requests[0].episodes, total, note)
        batch = requests[first : first + job.pool.size]
        job.pool.submit([partial(Sampler.play, request=request) for request in batch])
        yield from job.pool.gather()


def _scores(plan: ProofPlan, played: Played) -> Array:
    return plan.counted(played.score_M, played.length_M)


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
    block = job.slots if plan.spec.pixels or plan.spec.external else max(4 * job.slots, _LEAST_BLOCK)
    requests = [
        PlayNoisy(job.seed(Draws.PROOF, first), job.sigma, min(block, plan.episodes - first), plan.measure)
        for first in range(0, plan.episodes, block)
    ]
    scores: list[float] = []
    outlasted = 0
    with job.budget():
        for played in _answers(job, requests, "noisy episodes"):
            scores += _scores(plan, played).tolist()
            outlasted += int(np.sum(played.length_M > plan.horizon))
            if 2 * outlasted > len(scores):
                raise UserError(
                    f"the return_range of {plan.spec.name} is for whole episodes, and most outlast "
                    f"{plan.horizon} steps; raise --horizon, or give the limits at this horizon as "
                    "--score-range LOW HIGH"
                )
    if plan.one_copy:
        check_independence(plan.spec, np.array(scores))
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


class _Race:
    """Tactics are tried side by side, and the more harmful go on to longer trials."""

    def __init__(self, job: Job, episodes: int) -> None:
        self._job, self._episodes, self._heats = job, episodes, 0
        self._scores: dict[tuple[Tactic, float], list[float]] = defaultdict(list)

    def heat(self, tactics: list[Tactic], budget: float) -> list[Tactic]:
        """The most harmful first, by all that they have done with this budget."""
        job, requests = self._job, []
        n_groups = math.ceil(len(tactics) / job.slots)
        for group in (tuple(tactics[first::n_groups]) for first in range(n_groups)):
            self._heats += 1
            seed, episodes = job.seed(Draws.TACTICS, self._heats), max(len(group), self._episodes // n_groups)
            requests.append(PlayNoisy(seed, job.sigma, episodes, job.plan.measure, group, budget))
        for request, played in zip(requests, _answers(job, requests, "choosing an attack"), strict=True):
            for slot, score in zip(played.slot_M, _scores(job.plan, played), strict=True):
                self._scores[request.tactics[slot % len(request.tactics)], budget].append(score)
        return sorted(tactics, key=lambda tactic: np.mean(self._scores[tactic, budget] or math.inf))

    def narrowed(self, tactics: list[Tactic], budget: float, most: int) -> list[Tactic]:
        while len(tactics) > most:
            tactics = self.heat(tactics, budget)[: max(most, len(tactics) // 3)]
        return tactics


def attack(job: Job, result: Result) -> Iterator[AttackPoint]:
    """Tactics are chosen on other episodes than those that measure them, or luck would count as harm."""
    plan = job.plan
    slow = plan.spec.external or plan.spec.pixels
    job.pool.submit([partial(Sampler.find_tactics, seed=job.seed(Draws.TACTICS), sigma=job.sigma)])
    ((aimless, *tactics),) = job.pool.gather()
    affordable = 0 if slow else max(_LEAST_BLOCK, job.slots * max(1, _STEPS_PER_SLOT // aimless.steps))
    episodes = min(plan.episodes, _MOST_ATTACKED, max(_LEAST_ATTACKED, affordable))
    budgets, race = [0.999 * shift * job.sigma for shift in _ATTACKED_SHIFTS], _Race(job, 2 * episodes)
    finalists = tactics[:1]
    if not slow:  # Harm shows soonest at the largest budget.
        rng = np.random.default_rng(job.seed(Draws.TACTICS))
        many = lures(plan.spec, aimless.steps, episodes // _EPISODES_PER_LURE, rng)
        tactics += race.narrowed(many, budgets[-1], len(tactics))
        finalists = race.narrowed(tactics, budgets[-1], _FINALISTS)
    for budget in budgets:
        (tactic,) = race.narrowed(finalists, budget, 1)
        requests = [
            PlayNoisy(job.seed(Draws.ATTACK), job.sigma, episodes, plan.measure, (one,), budget)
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
