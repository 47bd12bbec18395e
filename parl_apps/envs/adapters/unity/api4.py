"""Drives a build of ML-Agents 0.4, as the Udacity ones are."""

import numpy as np

from parl_apps.envs.adapters.slots import Outcome
from parl_apps.envs.adapters.unity import wire
from parl_apps.envs.adapters.unity.player import Player
from parl_apps.envs.adapters.values import numbers
from parl_apps.envs.contract import Array
from parl_apps.envs.tennis.physics import STEP_LIMIT

VERSION = "API-4"


class Api4Client:
    """The observation sent with `done` opens the next episode, so no ending may be bootstrapped from.

    A time-out therefore counts as a real ending. In training, Tennis is cut one step before its own limit
    instead, where the true last observation is still to be had.

    Each agent ends in its own time. The build restarts it, but here it sees zeros and earns nothing until
    the last has ended.
    """

    def __init__(self, player: Player, greeting: bytes, seed: int, training: bool) -> None:
        version, brains = wire.read_greeting(greeting)
        if version != VERSION:
            raise player.mismatch(version)
        if len(brains) != 1:
            raise player.unfit(f"has {len(brains)} external brains")
        self._player, self._brain = player, brains[0]
        if self._brain.has_cameras or not self._brain.continuous:
            raise player.unfit("uses cameras" if self._brain.has_cameras else "has discrete actions")
        self.n_actions = self._brain.n_actions
        self._cut_at = STEP_LIMIT - 1 if training and self._brain.name == "TennisBrain" else None
        player.exchange(wire.seed_reply(seed))

    def reset(self) -> Outcome:
        self._listed = wire.read_agents(self._player.exchange(wire.RESET), self._brain.name)
        self._live_rows = {agent_id: row for row, agent_id in enumerate(self._listed)}
        self._obs_NO = np.stack([agent.obs_O for agent in self._listed.values()])
        self._steps = 0
        return Outcome(self._obs_NO)

    def step(self, action_NA: Array) -> Outcome:
        live, idle_A = self._live_rows, np.zeros(self.n_actions)
        actions = np.array([action_NA[live[each]] if each in live else idle_A for each in self._listed])
        request = self._player.exchange(wire.step_reply(self._brain.name, actions))
        self._listed = wire.read_agents(request, self._brain.name)
        if not live.keys() <= self._listed.keys():
            raise self._player.unfit("has agents that skip steps, or vanish without being done")
        self._live_rows = {each: row for each, row in live.items() if not self._listed[each].done}
        reward_N = np.zeros(len(self._obs_NO))
        for agent_id, row in live.items():
            agent = self._listed[agent_id]
            reward_N[row] = agent.reward
            if self._live_rows:
                self._obs_NO[row] = (
                    0 if agent.done else numbers("an observation", agent.obs_O, self._obs_NO[row].shape)
                )
        self._steps += 1
        return Outcome(self._obs_NO, reward_N, not self._live_rows, truncated=self._steps == self._cut_at)
