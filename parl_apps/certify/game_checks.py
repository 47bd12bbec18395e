"""Tests of someone else's game, made before any sampling."""

import random
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_apps.certify.limits import ScoreLimits, false_reward_range
from parl_apps.envs.contract import Array, BatchEnv, EnvSpec, Policy, Seeds, Step
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.policies.opponents import open_game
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


@contextmanager
def _global_generators_seeded(seed: int) -> Iterator[None]:
    before = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])


@dataclass(frozen=True)
class Rehearsal:
    """Episodes that only the game can make differ, since a seed decides the policy's noise too."""

    game: GameSettings
    policy: Policy
    seeds_globals: bool
    """It also decides what `random` and `np.random` draw, which would hide all else that differs."""

    def play(self, seeds: Sequence[int], steps: float = np.inf) -> list[int]:
        """A checksum of each episode, on a fresh copy. No episode is begun after `steps`."""
        checksums: list[int] = []
        with closing(open_game(self.game, 1)) as env:
            for seed in seeds:
                if steps <= 0 and len(checksums) >= _LEAST_EPISODES:
                    break
                with _global_generators_seeded(seed) if self.seeds_globals else nullcontext():
                    checksum, length = self._episode(env, seed)
                checksums.append(checksum)
                steps -= length
        return checksums

    def _episode(self, env: BatchEnv, seed: int) -> tuple[int, int]:
        checksum = 0

        def watch(step: Step) -> None:
            nonlocal checksum
            for part in (step.obs_ENO, step.mask_ENA, step.reward_EN):
                checksum = zlib.crc32(part.tobytes(), checksum)

        rng = np.random.default_rng(seed)
        (episode,) = play_episodes(env, self.policy, [seed], rng, n_envs=1, watch=watch)
        return checksum, episode.length


def check_order(
    game: GameSettings, spec: EnvSpec, policy: Policy, episodes: int, seed: tuple[int, ...]
) -> None:
    """Refuses a game whose episodes depend on the order in which their seeds are played."""
    count = min(max(episodes, _LEAST_EPISODES), _MOST_EPISODES)
    drawn = draw_seeds(Purpose.SCORING, count, np.random.default_rng(seed)).tolist()
    for seeds_globals in (False, True):
        rehearsal = Rehearsal(game, policy, seeds_globals)
        first = rehearsal.play(drawn, _REHEARSED_STEPS)
        seeds = drawn[: len(first)]
        reordered = seeds[::-1] + seeds[:1]
        if (second := rehearsal.play(reordered)) == first[::-1] + first[:1]:
            return
        if all(
            rehearsal.play(seeds) == first and rehearsal.play(reordered) == second
            for _ in range(_CONFIRMATIONS)
        ):
            raise dependent(
                spec, "the same seed gives another episode each time, and fresh copies repeat them all"
            )


def check_start(game: GameSettings, seed_E: Seeds) -> None:
    """A tree certificate is about the start that a seed gives, so there must be just one."""

    def start() -> dict[str, bytes]:
        env: Any = open_game(game, 1)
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
    with closing(open_game(game, 1)) as env:
        for played in range(_MOST_EPISODES):
            if steps >= _EXPLORED_STEPS and played >= _LEAST_EPISODES:
                break
            seeds = draw_seeds(Purpose.SCORING, 1, rng)
            (episode,) = play_episodes(env, RandomPolicy(spec), seeds, rng, n_envs=1, watch=watch)
            steps += episode.length
            if limits and not (limits.of_whole_episodes and episode.length == spec.max_steps):
                limits.check(episode.scores[measure])
