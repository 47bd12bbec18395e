"""LoAct: at each step of some episodes, the perturbation that the chosen action is sure to withstand."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

import numpy as np

from parl_apps.certify.bounds import action_radius, score_bounds
from parl_apps.certify.job import Job, observation, start_of
from parl_apps.envs.contract import Step
from parl_apps.errors import RunError
from parl_apps.policies.certified import Draws
from parl_apps.policies.opponents import open_game
from parl_apps.runs.certificate import AttackPoint, PlayedEpisode, Point, Result

_ATTACKED_QUANTILES = (0.25, 0.5, 0.75, 1.0)


def _play(job: Job, seed: int, choose: Callable[[Step], int | None]) -> float:
    """One episode's return. `choose` may end it with None."""
    total = 0.0
    with closing(open_game(job.plan.game, 1)) as env:
        step = env.reset(np.ones(1, bool), start_of(seed))
        while not step.done_E[0] and (action := choose(step)) is not None:
            step = env.step(np.array([[action]]))
            total += float(step.reward_EN[0, 0])
        if step.crashed_E[0]:
            raise RunError(f"{env.spec.name} crashed")
    return total


def prove(job: Job) -> Result:
    """The pilot chooses the actions, so neither they nor the states depend on the certifying noise."""
    plan, pilot, prover = job.plan, job.pilot, job.prover
    played: list[list[tuple[int, float]]] = []
    returns = []

    def choose(step: Step) -> int:
        done = (len(played) - 1) * plan.horizon + len(played[-1])
        job.report(done, plan.episodes * plan.horizon, f"episode {len(played)} of {plan.episodes}")
        obs_O = observation(step)
        action = pilot.predict(obs_O)
        lower_A, upper_A = score_bounds(*prover.sample(obs_O), plan.delta, plan.settings.bound)
        played[-1].append((action, action_radius(lower_A, upper_A, action, job.sigma)))
        return action

    with job.budget():
        for episode in range(plan.episodes):
            played.append([])
            returns.append(_play(job, plan.settings.seed + episode, choose))

    episodes = [
        PlayedEpisode(
            seed=seed,
            actions=[pair[0] for pair in steps],
            radii=[pair[1] for pair in steps],
            certified_steps=len(steps),
        )
        for seed, steps in enumerate(played, plan.settings.seed)
    ]
    radii = np.sort([radius for episode in episodes for radius in episode.radii])
    ends, n_smaller = np.unique(radii, return_index=True)
    shares = (len(radii) - n_smaller) / max(len(radii), 1)
    return Result(
        sigma=job.sigma,
        samples=plan.settings.m,
        curves={
            "certified_share": [Point(epsilon=e, value=v) for e, v in zip(ends, shares, strict=True) if e]
        },
        unattacked=float(np.mean(returns)) if returns else None,
        stopped_by=job.stopped_by,
        q_range=prover.q_range,
        clipped_share=prover.clipped_share,
        steps=len(radii),
        abstentions=int((radii == 0).sum()),
        mean_radius=float(radii.mean()) if len(radii) else None,
        episodes=episodes,
    )


def attack(job: Job, result: Result) -> Iterator[AttackPoint]:
    """Replays the certified steps, attacks each on its own, and counts the actions that survive."""
    ends = [point.epsilon or 0 for point in result.curve] or [job.sigma]
    epsilon_E = 0.999 * np.unique(np.quantile(ends, _ATTACKED_QUANTILES))
    rng = np.random.default_rng(job.seed(Draws.ATTACK))
    survived: list[list[bool]] = []

    def choose(actions: Iterator[int], step: Step) -> int | None:
        if (action := next(actions, None)) is not None:
            job.report(len(survived), result.steps or 0, "attacking")
            attacked_ENO = job.attacker.perturb(step.obs_ENO.repeat(len(epsilon_E), 0), epsilon_E, rng)
            survived.append([job.pilot.predict(obs_NO[0]) == action for obs_NO in attacked_ENO])
        return action

    for episode in result.episodes:
        _play(job, episode.seed, partial(choose, iter(episode.actions)))
    if survived:
        for epsilon, share in zip(epsilon_E, np.mean(survived, axis=0), strict=True):
            yield AttackPoint(epsilon=epsilon, value=share)
