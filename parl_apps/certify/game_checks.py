"""Tests of someone else's game, made before any sampling."""

import zlib
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from parl_apps.certify.limits import ScoreLimits, false_reward_range
from parl_apps.envs.contract import Array, BatchEnv, EnvSpec, Policy, Seeds, Step
from parl_apps.envs.lookup import make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.rollout.episodes import RandomPolicy, play_episodes
from parl_apps.rollout.seeds import Purpose, draw_seeds

_MOST_EPISODES, _LEAST_EPISODES = 200, 3
_REHEARSED_STEPS, _EXPLORED_STEPS = 1500, 6000
_CONFIRMATIONS = 3
"""Fresh chance may repeat itself once by luck, but not this often."""
_ONLY_SLOT = np.ones(1, bool)


def dependent(spec: EnvSpec, evidence: str) -> UserError:
    return UserError(
        f"the episodes of {spec.name} are not independent: {evidence}. Something seeds itself, or carries "
        "state across resets; draw the game's chance from the seed that reset() is given, and clear all there"
    )


class _Bystander:
    """Another copy, played meanwhile. It disturbs a game whose copies share a generator or other state."""

    def __init__(self, env: BatchEnv) -> None:
        self._env, self._policy, self._rng = env, RandomPolicy(env.spec), np.random.default_rng(0)
        self._step: Step | None = None

    def move(self) -> None:
        if self._step is None or self._step.done_E[0]:
            self._step = self._env.reset(_ONLY_SLOT, draw_seeds(Purpose.SCORING, 1, self._rng))
        else:
            memory_ENM = np.zeros((1, self._env.spec.n_agents, 0), np.float32)
            self._step = self._env.step(self._policy.act(self._step, memory_ENM, self._rng)[0])


@dataclass(frozen=True)
class Rehearsal:
    """Episodes that only the game can make differ, since a seed decides the policy's noise too."""

    game: GameSettings
    policy: Policy

    def play(self, seeds: Sequence[int], *, watched: bool = False, steps: float = np.inf) -> list[int]:
        """A checksum of each episode, on a fresh copy. No episode is begun after `steps`."""
        checksums: list[int] = []
        with ExitStack() as copies:
            env = copies.enter_context(closing(make_env(self.game, 1)))
            other = _Bystander(copies.enter_context(closing(make_env(self.game, 1)))) if watched else None
            for seed in seeds:
                if steps <= 0 and len(checksums) >= _LEAST_EPISODES:
                    break
                checksum, length = self._episode(env, seed, other)
                checksums.append(checksum)
                steps -= length
        return checksums

    def _episode(self, env: BatchEnv, seed: int, other: _Bystander | None = None) -> tuple[int, int]:
        checksum = 0

        def watch(step: Step) -> None:
            nonlocal checksum
            for part in (step.obs_ENO, step.mask_ENA, step.reward_EN):
                checksum = zlib.crc32(part.tobytes(), checksum)
            if other:
                other.move()

        rng = np.random.default_rng(seed)
        (episode,) = play_episodes(env, self.policy, [seed], rng, n_envs=1, watch=watch)
        return checksum, episode.length

    def leaves_traces(self, seed: int) -> bool:
        """Whether the game's own attributes differ after the same episode is played once more."""
        env: Any = make_env(self.game, 1)
        with closing(env):
            states = []
            for _ in range(2):
                self._episode(env, seed)
                try:
                    states.append(cloudpickle.dumps(env.games[0].env))
                except Exception:  # what cannot be looked into is judged by its play alone
                    return False
        return states[0] != states[1]


def rehearsal_seeds(seed: tuple[int, ...], episodes: int) -> list[int]:
    count = min(max(episodes, _LEAST_EPISODES), _MOST_EPISODES)
    return draw_seeds(Purpose.SCORING, count, np.random.default_rng(seed)).tolist()


def may_be_copied(rehearsal: Rehearsal, spec: EnvSpec, seeds: list[int]) -> bool:
    """Refuses dependence that it can show. False where copies might repeat or disturb each other."""
    first = rehearsal.play(seeds, steps=_REHEARSED_STEPS)
    seeds = seeds[: len(first)]
    reordered, expected = seeds[::-1] + seeds[:1], first[::-1] + first[:1]
    if rehearsal.play(reordered, watched=True) == expected:
        # A generator of its own may decide something too rare to have shown.
        return not rehearsal.leaves_traces(seeds[0])
    if (second := rehearsal.play(reordered)) == expected:
        return False
    if all(
        rehearsal.play(seeds) == first and rehearsal.play(reordered) == second for _ in range(_CONFIRMATIONS)
    ):
        raise dependent(
            spec, "the same seed gives another episode each time, and fresh copies repeat them all"
        )
    return True


def own_chance(rehearsal: Rehearsal, seeds: list[int]) -> list[list[int]]:
    """The same episodes on one fresh copy after another, for `check_processes`."""
    first = rehearsal.play(seeds, steps=_REHEARSED_STEPS / _CONFIRMATIONS)
    return [first, *(rehearsal.play(seeds[: len(first)]) for _ in range(2 * _CONFIRMATIONS))]


def check_processes(spec: EnvSpec, by_actor: list[list[list[int]]]) -> None:
    """A generator that is seeded on import looks fresh within a process, and repeats itself in the next."""
    for runs in by_actor:
        if len(set(map(tuple, runs))) > 2 and by_actor.count(runs) > 1:
            raise dependent(spec, "it ignores its seed, and two actors drew the same chance")


def check_start(game: GameSettings, seed_E: Seeds) -> None:
    """A tree certificate is about the start that a seed gives, so there must be just one."""

    def start() -> dict[str, bytes]:
        env: Any = make_env(game, 1)
        with closing(env):
            env.reset(_ONLY_SLOT, seed_E)
            return {name: array.tobytes() for name, array in env.snapshot().items()}

    first = start()
    if any(start() != first for _ in range(15)):
        raise UserError(
            f"{game.env} starts differently from the same seed, so lore's one start would be no one's; "
            "draw its chance from the seed that reset() is given, or use --method gre"
        )


def check_ranges(
    game: GameSettings, spec: EnvSpec, measure: str, limits: ScoreLimits | None, seed: tuple[int, ...]
) -> None:
    """Random play takes paths that a good policy's samples never do, and that an attacker may force."""
    least, most = np.array(spec.reward_range or (-np.inf, np.inf), np.float32)

    def watch(step: Step) -> None:
        # A slot that stands still shows a reward of 0, and so does a reset.
        paid: Array = step.reward_EN[step.reward_EN != 0]
        if len(outside := paid[(paid < least) | (paid > most)]):
            raise false_reward_range(spec, outside[0])

    rng, steps = np.random.default_rng(seed), 0
    with closing(make_env(game, 1)) as env:
        for played in range(_MOST_EPISODES):
            if steps >= _EXPLORED_STEPS and played >= _LEAST_EPISODES:
                break
            seeds = draw_seeds(Purpose.SCORING, 1, rng)
            (episode,) = play_episodes(env, RandomPolicy(spec), seeds, rng, n_envs=1, watch=watch)
            steps += episode.length
            if limits and not (limits.of_whole_episodes and episode.length == spec.max_steps):
                limits.check(episode.scores[measure])
