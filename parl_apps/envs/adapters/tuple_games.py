"""Gymnasium games of several agents, such as lbforaging, whose spaces are tuples with an entry per agent."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from parl_apps.envs.adapters import conventions
from parl_apps.envs.adapters.constructor import Constructor, Plan
from parl_apps.envs.adapters.slots import Outcome
from parl_apps.envs.adapters.team import Team
from parl_apps.envs.adapters.team_game import TeamGame, plan_team
from parl_apps.envs.adapters.values import MASK, entries, flag, info_of, number
from parl_apps.envs.contract import Array
from parl_apps.envs.faults import BadValueError
from parl_apps.errors import UserError


def _is_a_list(value: Any) -> bool:
    return isinstance(value, (tuple, list)) or np.ndim(value) > 0


class TupleGame(TeamGame):
    """The game wants an action from every agent until all are done."""

    def _each(self, read: Callable[[str, Any], Any], what: str, value: Any) -> list[Any]:
        """From one value for the whole team, or one for each agent."""
        n_agents = len(self._team.agents)
        if _is_a_list(value):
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
        outcome.reward_N = self._checked(self._each(number, "the reward", reward), self._team.agents)
        outcome.terminated, outcome.truncated = all(ended_N), bool(np.logical_or(ended_N, cut_N).all())
        return outcome


def _team_of(constructor: Constructor, sample: Any) -> Team:
    observations, actions = sample.observation_space, sample.action_space
    return constructor.team_class(constructor.name, range(len(actions)), observations, actions)


def _pays_a_list(constructor: Constructor, sample: Any) -> bool:
    """Takes one step, in which each would-be agent has its first available action, or the middle one."""
    try:
        team = _team_of(constructor, sample)
        mask_NA = TupleGame(constructor.name, team, None, True, sample).reset(0).mask_NA
    except (UserError, BadValueError):  # Its parts make no team.
        return False
    action_N = [np.mean(team.bounds, axis=0) if team.bounds else mask_A.argmax() for mask_A in mask_NA]
    answer = sample.step(tuple(team.native(row, np.asarray(action)) for row, action in enumerate(action_N)))
    reward = conventions.step_answer(constructor.name, answer)[1]
    return _is_a_list(reward) and len(reward) > 1


def is_one(constructor: Constructor, sample: gymnasium.Env) -> bool:
    """One agent may have tuples for spaces too, so the game or its sides must show that there are several."""
    seen, done = sample.observation_space, sample.action_space
    if not (isinstance(seen, spaces.Tuple) and isinstance(done, spaces.Tuple) and len(seen) == len(done) > 0):
        return False
    conventions.reset_answer(constructor.name, sample.reset(seed=0), first=True)
    if len(done) == 1 or constructor.sides or conventions.attribute(sample, "n_agents") == len(done):
        return True
    return _pays_a_list(constructor, sample)


def plan_for(constructor: Constructor, sample: Any, own_limit: Any) -> Plan:
    sample.reset(seed=0)
    return plan_team(constructor, sample, _team_of(constructor, sample), TupleGame, own_limit)
