"""The built-in games as ordinary Gymnasium and PettingZoo environments."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.utils import seeding
from pettingzoo import ParallelEnv

from parl_apps.envs.contract import Array, Drawable, Step
from parl_apps.envs.lookup import make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError

_BUILT_IN = ("paddle", "tennis", "battle")
_OBS_BOUND = 100.0
"""No value that a built-in game shows comes near this; the largest is a racket's speed, about 30."""


def _vector_space(size: int) -> spaces.Box:
    return spaces.Box(-_OBS_BOUND, _OBS_BOUND, (size,), np.float32)


class _OneSlot:
    """One slot of a built-in game, with the checks that both libraries' users expect."""

    def __init__(self, env: str, render_mode: str | None, options: dict[str, Any]) -> None:
        if env.partition(":")[0].strip().lower() not in _BUILT_IN:
            raise UserError(f"{env!r} is not a built-in game; those are paddle, tennis and battle:MAP")
        if render_mode not in (None, "rgb_array"):
            raise UserError(f"render_mode must be 'rgb_array' or None (got {render_mode!r})")
        self._env = make_env(GameSettings.parse({"env": env, **options}), 1)
        self._renders = render_mode is not None
        self._step: Step | None = None
        self.spec = self._env.spec
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": round(self.spec.steps_per_second)}

    def action_space(self) -> spaces.Space:
        if self.spec.action_bounds is None:
            return spaces.Discrete(self.spec.n_actions)
        low_A, high_A = np.array(self.spec.action_bounds, np.float32)
        return spaces.Box(low_A, high_A)

    @property
    def now(self) -> Step:
        if self._step is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self._step

    def reset(self, rng: np.random.Generator) -> None:
        self._step = self._env.reset(np.ones(1, np.bool_), rng.integers(2**64, size=1, dtype=np.uint64))

    def step(self, action_N: list[Any]) -> Step:
        if self.now.done_E[0]:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset()")
        action_EN = np.array([action_N])
        if not (
            np.isin(action_EN, range(self.spec.n_actions)) if self.spec.discrete else np.isfinite(action_EN)
        ).all():
            raise ValueError(f"{action_N} are not actions in {self.action_space()}")
        self._step = self._env.step(action_EN)
        return self._step

    def measures(self) -> dict[str, float]:
        """The game's own measures, once an episode has ended."""
        return {name: float(value_E[0]) for name, value_E in self.now.measures.items() if self.now.done_E[0]}

    def render(self) -> Any:
        return self._env.draw(0) if self._renders and isinstance(self._env, Drawable) else None


class GymnasiumEnv(gymnasium.Env):
    """A built-in game of one agent. `options` are the game's flags, such as `max_episode_steps`."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012 (Gymnasium reads it from the class)

    def __init__(self, env: str = "paddle", render_mode: str | None = None, **options: Any) -> None:
        self._game = game = _OneSlot(env, render_mode, options)
        if game.spec.n_agents > 1:
            raise UserError(f"{env} has {game.spec.n_agents} agents; open it with PettingZooEnv")
        self.metadata, self.render_mode = game.metadata, render_mode
        self.observation_space, self.action_space = _vector_space(*game.spec.obs_shape), game.action_space()
        arguments = {"env": env, "render_mode": render_mode, **options}
        self.spec = Registration("parl_apps/BuiltIn-v0", f"{__name__}:GymnasiumEnv", kwargs=arguments)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._game.reset(self.np_random)
        return self._game.now.obs_ENO[0, 0].copy(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        now = self._game.step([action])
        ending = bool(now.terminated_E[0]), bool(now.truncated_E[0])
        return now.obs_ENO[0, 0].copy(), float(now.reward_EN[0, 0]), *ending, self._game.measures()

    def render(self) -> Any:
        return self._game.render()


class PettingZooEnv(ParallelEnv):
    """A built-in game as a parallel environment. All agents stay until the episode ends, dead units too.

    Where actions are discrete, an observation is a dict of `observation` and `action_mask`.
    """

    def __init__(self, env: str = "tennis", render_mode: str | None = None, **options: Any) -> None:
        self._game = game = _OneSlot(env, render_mode, options)
        self._rng = seeding.np_random()[0]
        self.metadata, self.render_mode = game.metadata | {"name": game.spec.name}, render_mode
        self.possible_agents = [f"agent_{index}" for index in range(game.spec.n_agents)]
        self.agents: list[str] = []
        self.observation_spaces = {agent: self._observation_space() for agent in self.possible_agents}
        self.action_spaces = {agent: game.action_space() for agent in self.possible_agents}
        self.state_space = _vector_space(game.spec.state_size or game.spec.n_agents * game.spec.obs_shape[0])

    def _observation_space(self) -> spaces.Space:
        spec = self._game.spec
        vector = _vector_space(*spec.obs_shape)
        if not spec.discrete:
            return vector
        return spaces.Dict(observation=vector, action_mask=spaces.Box(0, 1, (spec.n_actions,), np.int8))

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def _by_agent(self, value_N: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, value_N, strict=True))

    def _observations(self) -> dict[str, Any]:
        obs_NO, mask_NA = self._game.now.obs_ENO[0].copy(), self._game.now.mask_ENA[0].astype(np.int8)
        if not self._game.spec.discrete:
            return self._by_agent(obs_NO)
        pairs = zip(obs_NO, mask_NA, strict=True)
        return self._by_agent({"observation": obs_O, "action_mask": mask_A} for obs_O, mask_A in pairs)

    def _infos(self) -> dict[str, Any]:
        return {agent: self._game.measures() for agent in self.possible_agents}

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        if seed is not None:
            self._rng = seeding.np_random(seed)[0]
        self._game.reset(self._rng)
        self.agents = list(self.possible_agents)
        return self._observations(), self._infos()

    def _available(self, action_N: list[Any]) -> list[Any]:
        """Most libraries sample without masks, so an unavailable action becomes the first available one:
        stop for a living unit, no-op for a dead one."""
        if not self._game.spec.discrete:
            return action_N
        return [
            mask_A.argmax() if action in np.flatnonzero(~mask_A) else action
            for action, mask_A in zip(action_N, self._game.now.mask_ENA[0], strict=True)
        ]

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        now = self._game.step(self._available([actions[agent] for agent in self.possible_agents]))
        terminated = dict.fromkeys(self.agents, bool(now.terminated_E[0]))
        truncated = dict.fromkeys(self.agents, bool(now.truncated_E[0]))
        if now.done_E[0]:
            self.agents = []
        rewards = self._by_agent(now.reward_EN[0].tolist())
        return self._observations(), rewards, terminated, truncated, self._infos()

    def state(self) -> Array:
        """The game's global state, or all agents' observations joined where it has none."""
        now = self._game.now
        return (now.state_ES if self._game.spec.state_size else now.obs_ENO).flatten()

    def render(self) -> Any:
        return self._game.render()
