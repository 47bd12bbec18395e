"""The actor: one round of play, and of evaluation if asked. The same class runs in process and on xparl."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, BatchEnv, Floats, Seeds, Snapshot, Step
from parl_apps.envs.lookup import make_env
from parl_apps.replay.trajectory import Trajectory
from parl_apps.rollout.collector import Collector, Games
from parl_apps.rollout.episodes import Episode, play_episodes, slots_for, with_noise
from parl_apps.tasks.lookup import find_task
from parl_apps.tasks.weights import load_weights


@dataclass(frozen=True)
class RoundRequest:
    """All that a round depends on, so that a replacement actor gives the very same result."""

    weights: Snapshot
    entropy: tuple[int, ...]
    n_rows: int
    exploration: float
    games: Games | None
    test_seeds: Seeds


@dataclass(frozen=True)
class RoundResult:
    trajectory: Trajectory | None
    episodes: list[Episode]
    games: Games | None
    crashes: int
    test_episodes: list[Episode]


class Actor:
    def __init__(self, task: str, settings: Any) -> None:
        self._settings = settings
        self._env = make_env(settings, settings.envs_per_actor, training=True)
        self._agent = find_task(task).make_agent(settings, self._env.spec)
        self._collector = Collector(self._env, settings.envs_per_actor, self._agent.memory_size)
        self._test_env: BatchEnv | None = None

    def __call__(self, request: RoundRequest) -> RoundResult:
        rng = np.random.default_rng(request.entropy)
        load_weights(self._agent.acting_model, request.weights)

        def explore(step: Step, memory_ENM: Floats) -> tuple[Array, Floats]:
            seen = with_noise(step, self._settings.obs_noise, rng)
            return self._agent.sample(seen, memory_ENM, rng, request.exploration)

        if request.n_rows == 0:
            return RoundResult(None, [], request.games, 0, self._test(request.test_seeds, rng))
        if request.games is not None:
            self._collector.restore(request.games)
        crashes_before = self._collector.crashes
        trajectory, episodes = self._collector.collect(explore, request.n_rows, rng)
        crashes = self._collector.crashes - crashes_before
        return RoundResult(
            trajectory, episodes, self._collector.snapshot(), crashes, self._test(request.test_seeds, rng)
        )

    def _test(self, seeds: Seeds, rng: np.random.Generator) -> list[Episode]:
        if len(seeds) == 0:
            return []
        n_envs = slots_for(self._env.spec, len(seeds))
        self._test_env = self._test_env or make_env(self._settings, n_envs)
        return play_episodes(self._test_env, self._agent, seeds, rng, n_envs=n_envs)

    def close(self) -> None:
        self._env.close()
        if self._test_env:
            self._test_env.close()
