"""The built-in games as ordinary Gymnasium and PettingZoo environments."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.utils import seeding
from pettingzoo import ParallelEnv

from parl_apps.envs.contract import Array, BatchEnv, Drawable, EnvSpec, Step
from parl_apps.errors import UserError, unknown_name
from parl_apps.wrappers import built_in


class _OneSlot:
    """One slot of a built-in game, with the checks that both libraries' users expect."""

    def __init__(self, env: str, render_mode: str | None, options: dict[str, Any]) -> None:
        game: Any = built_in.open_built_in(env, 1, render_mode, options)
        self.env = game
        self._renders = render_mode is not None
        self._step: Step | None = None
        self.spec: EnvSpec = self.env.spec
        self.team_specs: Sequence[EnvSpec] = self.env.battles.specs if self.spec.side_N else [self.spec]
        self.terminated = self.truncated = False

    @property
    def teams(self) -> Sequence[Step]:
        """Each side's own view."""
        if self._step is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self.env.battles.steps if self.spec.side_N else [self._step]

    def reset(self, rng: np.random.Generator) -> None:
        self._step = self.env.reset(np.ones(1, np.bool_), rng.integers(2**64, size=1, dtype=np.uint64))
        self.terminated = self.truncated = False

    def step(self, action_N: list[Any]) -> None:
        """Most libraries sample without masks, so an unavailable action becomes the first available one:
        stop for a living unit, no-op for a dead one."""
        teams = self.teams
        if self.terminated or self.truncated:
            raise gymnasium.error.ResetNeeded("the episode is over; call reset()")
        if self.spec.discrete:
            masks = [mask_A for team in teams for mask_A in team.mask_ENA[0].tolist()]
            action_N = list(map(self._available, np.asarray(action_N).reshape(len(masks)).tolist(), masks))
        elif not np.isfinite(action_N).all():
            raise ValueError(f"{action_N} are not actions in {built_in.action_space(self.spec)}")
        self._step = step = self.env.step(np.array([action_N]))
        self.terminated, self.truncated = step.terminated_E.item(), step.truncated_E.item()

    @staticmethod
    def _available(action: Any, mask_A: list[bool]) -> Any:
        if action not in range(len(mask_A)):
            raise ValueError(f"{action!r} is not an action in {spaces.Discrete(len(mask_A))}")
        return action if mask_A[int(action)] else mask_A.index(True)

    def measures(self, team: Step) -> dict[str, Any]:
        """The game's own measures once an episode has ended, and the opponent that it drew from a mix."""
        if not (self.terminated or self.truncated):
            return {}
        drawn = {"opponent": team.opponent_E[0]} if team.opponent_E else {}
        return {name: float(value_E[0]) for name, value_E in team.measures.items()} | drawn

    def render(self) -> Any:
        return self.env.draw(0) if self._renders and isinstance(self.env, Drawable) else None


class GymnasiumEnv(gymnasium.Env):
    """A built-in game of one agent. `options` are the game's flags, such as `max_episode_steps`."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012 (Gymnasium reads it from the class)

    def __init__(self, env: str = "paddle", render_mode: str | None = None, **options: Any) -> None:
        self._game = game = _OneSlot(env, render_mode, options)
        if game.spec.n_agents > 1:
            raise UserError(f"{env} has {game.spec.n_agents} agents; open it with PettingZooEnv")
        self.metadata, self.render_mode = built_in.metadata_of(game.spec), render_mode
        self.observation_space = built_in.float_space(*game.spec.obs_shape)
        self.action_space = built_in.action_space(game.spec)
        arguments = {"env": env, "render_mode": render_mode, **options}
        self.spec = Registration("parl_apps/BuiltIn-v0", f"{__name__}:GymnasiumEnv", kwargs=arguments)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._game.reset(self.np_random)
        return self._game.teams[0].obs_ENO[0, 0].copy(), {}

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        game = self._game
        game.step([action])
        now = game.teams[0]
        return (
            now.obs_ENO[0, 0].copy(),
            now.reward_EN.item(),
            game.terminated,
            game.truncated,
            game.measures(now),
        )

    @property
    def batch_env(self) -> BatchEnv:
        """For `load_policy`, whose baselines read the game."""
        return self._game.env

    def render(self) -> Any:
        return self._game.render()


def _observation_space(spec: EnvSpec) -> spaces.Space:
    vector = built_in.float_space(*spec.obs_shape)
    if not spec.discrete:
        return vector
    return spaces.Dict(observation=vector, action_mask=spaces.Box(0, 1, (spec.n_actions,), np.int8))


class PettingZooEnv(ParallelEnv):
    """A built-in game as a parallel environment. All agents stay until the episode ends, dead units too.

    Where actions are discrete, an observation is a dict of `observation` and `action_mask`.
    """

    def __init__(self, env: str = "tennis", render_mode: str | None = None, **options: Any) -> None:
        self._game = game = _OneSlot(env, render_mode, options)
        self._rng = seeding.np_random()[0]
        self.metadata, self.render_mode = (
            built_in.metadata_of(game.spec) | {"name": game.spec.name},
            render_mode,
        )
        specs = dict(zip(dict.fromkeys(game.spec.side_N or ["agent"]), game.team_specs, strict=True))
        self.sides = {side: [f"{side}_{n}" for n in range(spec.n_agents)] for side, spec in specs.items()}
        spec_of = {agent: specs[side] for side, agents in self.sides.items() for agent in agents}
        self.possible_agents = list(spec_of)
        self.agents: list[str] = []
        self.observation_spaces = {agent: _observation_space(spec) for agent, spec in spec_of.items()}
        self.action_spaces = {agent: built_in.action_space(spec) for agent, spec in spec_of.items()}
        self.state_spaces = {side: built_in.state_space(spec) for side, spec in specs.items()}
        self.state_space = built_in.float_space(sum(space.shape[0] for space in self.state_spaces.values()))

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def _seen(self) -> tuple[dict[str, Any], dict[str, float], dict[str, Any]]:
        """Each agent's observation, reward and info."""
        game, observations, rewards, infos = self._game, {}, {}, {}
        for agents, team in zip(self.sides.values(), game.teams, strict=True):
            obs_NO, mask_NA = team.obs_ENO[0].copy(), team.mask_ENA[0].astype(np.int8)
            for n, (agent, reward) in enumerate(zip(agents, team.reward_EN[0].tolist(), strict=True)):
                with_mask = {"observation": obs_NO[n], "action_mask": mask_NA[n]}
                observations[agent] = with_mask if game.spec.discrete else obs_NO[n]
                rewards[agent], infos[agent] = reward, game.measures(team)
        return observations, rewards, infos

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict[str, Any], dict[str, Any]]:
        if seed is not None:
            self._rng = seeding.np_random(seed)[0]
        self._game.reset(self._rng)
        self.agents = list(self.possible_agents)
        observations, _, infos = self._seen()
        return observations, infos

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        game = self._game
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise ValueError(f"{missing[0]} has no action; every agent needs one, even a dead unit")
        game.step([actions[agent] for agent in self.agents])
        terminated, truncated = (dict.fromkeys(self.agents, end) for end in (game.terminated, game.truncated))
        if game.terminated or game.truncated:
            self.agents = []
        observations, rewards, infos = self._seen()
        return observations, rewards, terminated, truncated, infos

    def state(self, side: str | None = None) -> Array:
        """A side's state, or all sides' joined. A game with no state gives all agents' observations."""
        if side is not None and side not in self.sides:
            raise unknown_name("side", side, self.sides)
        teams = [
            team for name, team in zip(self.sides, self._game.teams, strict=True) if side in (name, None)
        ]
        return np.concatenate(
            [(team.state_ES if team.state_ES.size else team.obs_ENO).ravel() for team in teams]
        )

    @property
    def batch_env(self) -> BatchEnv:
        """For `load_policy`, whose baselines read the game."""
        return self._game.env

    def render(self) -> Any:
        return self._game.render()
