"""PettingZoo parallel games. Agents may differ in their spaces, and may come and go."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import spaces

from parl_apps.envs.adapters.constructor import (
    DEFAULT_MAX_STEPS,
    Constructor,
    frames_per_second,
    import_game_module,
    render,
)
from parl_apps.envs.adapters.slots import Outcome, Slots, slots_class
from parl_apps.envs.adapters.spaces import action_layout, flat_obs, native_action, obs_size
from parl_apps.envs.contract import Array, EnvSpec
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError

_MASK = "action_mask"


class Team:
    """Every possible agent has a row, padded with zeros to the largest observation and action."""

    def __init__(self, name: str, sample: Any) -> None:
        self.agents = list(getattr(sample, "possible_agents", ()))
        if not self.agents:
            raise UserError(
                f"{name} lists no possible_agents, and the networks need a fixed number of agents"
            )
        self.observations = [self._without_mask(sample.observation_space(agent)) for agent in self.agents]
        self.actions = [sample.action_space(agent) for agent in self.agents]
        sizes = [obs_size(name, space) for space in self.observations]
        self.action_sizes, bounds = zip(*(action_layout(name, space) for space in self.actions), strict=True)
        if None in bounds and any(bounds):
            raise UserError(f"{name} mixes discrete and continuous actions, which no algorithm here learns")
        self.n_actions = max(self.action_sizes)
        self.rescales = len(set(bounds)) > 1
        self.bounds = ((-1.0,) * self.n_actions, (1.0,) * self.n_actions) if self.rescales else bounds[0]
        # DDPG's one actor must tell unlike agents apart. QMIX adds the agent's index by itself.
        unlike = self.bounds is not None and (self.rescales or len(set(sizes)) > 1)
        identity_NI = np.eye(len(self.agents), len(self.agents) * unlike)
        self.blank_NO = np.hstack([np.zeros((len(self.agents), max(sizes))), identity_NI]).astype(np.float32)

    @staticmethod
    def _without_mask(space: spaces.Space) -> spaces.Space:
        if isinstance(space, spaces.Dict) and _MASK in space.spaces:
            return spaces.Dict({key: part for key, part in space.items() if key != _MASK})
        return space

    def native(self, row: int, action: Array) -> Any:
        space = self.actions[row]
        if self.rescales:
            share = (action[: space.low.size].reshape(space.shape) + 1) / 2
            action = space.low + share * (space.high - space.low)
        return native_action(space, action)


class ParallelGame:
    """An absent agent sees zeros, earns nothing and has only action 0, which is not passed on."""

    def __init__(self, env: Any, team: Team, has_state: bool) -> None:
        self._env, self._team, self._has_state = env, team, has_state

    def _outcome(self, present: set[Any], observations: Mapping, infos: Mapping) -> Outcome:
        team = self._team
        obs_NO, mask_NA = team.blank_NO.copy(), np.zeros((len(team.agents), team.n_actions), np.bool_)
        for row, agent in enumerate(team.agents):
            if agent not in present or agent not in observations:
                continue
            obs = observations[agent]
            values = flat_obs(team.observations[row], obs)
            obs_NO[row, : len(values)] = values
            if team.bounds is None:
                masked = obs if isinstance(obs, Mapping) and _MASK in obs else infos.get(agent) or {}
                mask_NA[row, : team.action_sizes[row]] = masked.get(_MASK, True)
        mask_NA[:, 0] |= ~mask_NA.any(axis=1)
        state_S: Array | None = obs_NO.ravel()
        if self._has_state:  # Some games have no state once they are over, and then none is needed.
            state_S = np.ravel(self._env.state()) if present else None
        return Outcome(obs_NO, state_S=state_S, mask_NA=mask_NA if team.bounds is None else None)

    def reset(self, seed: int) -> Outcome:
        # Many games seed NumPy's old generator, which takes 32 bits.
        observations, infos = self._env.reset(seed=(seed ^ seed >> 32) % 2**32)
        self._live = set(self._env.agents)
        return self._outcome(self._live, observations, infos)

    def step(self, action_N: Array) -> Outcome:
        team = self._team
        actions = {
            agent: team.native(row, action_N[row])
            for row, agent in enumerate(team.agents)
            if agent in self._live
        }
        observations, rewards, terminations, truncations, infos = self._env.step(actions)
        cut_short = {agent for agent, cut in truncations.items() if cut and not terminations.get(agent)}
        self._live = {agent for agent in self._env.agents if not terminations.get(agent)} - cut_short
        outcome = self._outcome(self._live or cut_short, observations, infos)
        outcome.reward_N = [rewards.get(agent, 0.0) for agent in team.agents]
        outcome.terminated = not self._live and not cut_short
        outcome.truncated = not self._live and bool(cut_short)
        return outcome

    def draw(self) -> Any:
        return render(self._env)

    def close(self) -> None:
        self._env.close()


def _state_size(sample: Any) -> int:
    """Zero if the game has no global state as an array of numbers."""
    sample.reset(seed=0)
    try:
        return np.asarray(sample.state(), np.float32).size
    except (NotImplementedError, AttributeError, TypeError, ValueError):
        return 0


def open_slots(
    constructor: Constructor, sample: Any, n_envs: int, max_steps: int | None, training: bool
) -> Slots:
    team, state_size = Team(constructor.name, sample), _state_size(sample)
    own_limit = constructor.arguments.get("max_cycles") or getattr(sample.unwrapped, "max_cycles", None)
    spec = EnvSpec(
        name=constructor.name,
        title=constructor.title,
        n_agents=len(team.agents),
        obs_shape=team.blank_NO.shape[1:],
        n_actions=team.n_actions,
        max_steps=int(max_steps or own_limit or DEFAULT_MAX_STEPS),
        action_bounds=team.bounds,
        state_size=state_size or team.blank_NO.size,
        steps_per_second=frames_per_second(sample),
    )
    envs, drawable = constructor.open_all(sample, n_envs, training)
    games = [ParallelGame(env, team, has_state=state_size > 0) for env in envs]
    return slots_class(restorable=False, drawable=drawable)(spec, games)


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> Slots:
    build = getattr(import_game_module(argument), "parallel_env", None)
    if build is None:
        raise UserError(
            f"{argument} has no parallel_env(); name a game's own module, such as"
            " pettingzoo:mpe2.simple_spread_v4. A package that registers its games with Gymnasium is opened"
            " like gym:lbforaging:Foraging-8x8-2p-2f-v3"
        )
    constructor = Constructor(f"pettingzoo:{argument}", f"{argument} (PettingZoo)", build, game.env_args)
    with closing(constructor.open()) as sample:
        return open_slots(constructor, sample, n_envs, game.max_episode_steps, training)
