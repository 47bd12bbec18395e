"""Gymnasium games of several agents, such as lbforaging, whose spaces are tuples with an entry per agent."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from parl_apps.envs.adapters import pettingzoo
from parl_apps.envs.adapters.constructor import Constructor
from parl_apps.envs.adapters.slots import Slots


def is_one(env: gymnasium.Env) -> bool:
    seen, done = env.observation_space, env.action_space
    return isinstance(seen, spaces.Tuple) and isinstance(done, spaces.Tuple) and len(seen) == len(done)


class _AsParallel(ParallelEnv):
    def __init__(self, env: Any) -> None:
        self._env, self.metadata, self.render_mode = env, env.metadata, env.render_mode
        self.possible_agents = self.agents = list(range(len(env.action_space)))

    def observation_space(self, agent: int) -> spaces.Space:
        return self._env.observation_space[agent]

    def action_space(self, agent: int) -> spaces.Space:
        return self._env.action_space[agent]

    def _each(self, value: Any) -> dict[int, Any]:
        return dict(enumerate(np.broadcast_to(value, len(self.agents))))

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        return dict(enumerate(self._env.reset(seed=seed)[0])), {}

    def step(self, actions: dict[int, Any]) -> tuple[dict, dict, dict, dict, dict]:
        obs, reward, terminated, truncated, _ = self._env.step(tuple(actions.values()))
        # The game wants an action from every agent until all are done.
        ending = self._each(np.all(terminated)), self._each(np.all(truncated))
        return dict(enumerate(obs)), self._each(reward), *ending, {}

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()


def open_slots(
    constructor: Constructor, sample: gymnasium.Env, n_envs: int, max_steps: int, training: bool
) -> Slots:
    parallel = replace(constructor, build=lambda **arguments: _AsParallel(constructor.build(**arguments)))
    return pettingzoo.open_slots(parallel, _AsParallel(sample), n_envs, max_steps, training)
