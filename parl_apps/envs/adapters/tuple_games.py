"""Gymnasium games of several agents, such as lbforaging, whose spaces are tuples with an entry per agent."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from parl_apps.envs.adapters import conventions
from parl_apps.envs.adapters.constructor import Constructor, Plan
from parl_apps.envs.adapters.slots import Outcome
from parl_apps.envs.adapters.team_game import TeamGame, plan_team
from parl_apps.envs.adapters.values import MASK, entries, flag, info_of, number
from parl_apps.envs.contract import Array


def is_one(env: gymnasium.Env) -> bool:
    seen, done = env.observation_space, env.action_space
    return isinstance(seen, spaces.Tuple) and isinstance(done, spaces.Tuple) and len(seen) == len(done) > 0


class TupleGame(TeamGame):
    """The game wants an action from every agent until all are done."""

    def _each(self, read: Callable[[str, Any], Any], what: str, value: Any) -> list[Any]:
        """From one value for the whole team, or one for each agent."""
        n_agents = len(self._team.agents)
        if isinstance(value, (tuple, list)) or np.ndim(value) > 0:
            return [read(what, part) for part in entries(what, value, n_agents)]
        return [read(what, value)] * n_agents

    def _see(self, observations: Any, info: Any, *, ended: bool = False) -> Outcome:
        rows = self._team.agents
        observations = entries("the observations", observations, len(rows))
        infos = own_infos = self._each(lambda what, value: info_of(value, what), "info", info)
        if isinstance(info, Mapping) and info.get(MASK) is not None:
            own_infos = [{MASK: mask} for mask in self._by_row(MASK, info[MASK], rows).values()]
        seen = {} if ended else {row: (observations[row], own_infos[row]) for row in rows}
        return self._outcome(seen, infos)

    def reset(self, seed: int) -> Outcome:
        return self._see(
            *conventions.reset_answer(self._name, self.env.reset(seed=conventions.short_seed(seed)))
        )

    def step(self, action_N: Array) -> Outcome:
        answer = self.env.step(tuple(self._team.native(row, action_N[row]) for row in self._team.agents))
        observations, reward, terminated, truncated, info = conventions.step_answer(self._name, answer)
        ended_N, cut_N = self._each(flag, "terminated", terminated), self._each(flag, "truncated", truncated)
        outcome = self._see(observations, info, ended=all(ended_N))
        outcome.reward_N = self._each(number, "the reward", reward)
        outcome.terminated, outcome.truncated = all(ended_N), bool(np.logical_or(ended_N, cut_N).all())
        return outcome


def plan_for(constructor: Constructor, sample: Any, own_limit: Any) -> Plan:
    conventions.reset_answer(constructor.name, sample.reset(seed=0), first=True)
    observations, actions = sample.observation_space, sample.action_space
    team = constructor.team_class(constructor.name, range(len(actions)), observations, actions)
    return plan_team(constructor, sample, team, TupleGame, own_limit)
