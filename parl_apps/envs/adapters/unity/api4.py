"""Drives a build of ML-Agents 0.4, as the Udacity ones are."""

from parl_apps.envs.adapters.slots import Outcome
from parl_apps.envs.adapters.unity import wire
from parl_apps.envs.adapters.unity.player import Player
from parl_apps.envs.contract import Array
from parl_apps.envs.tennis.physics import STEP_LIMIT

VERSION = "API-4"


class Api4Client:
    """The observation sent with `done` opens the next episode, so no ending may be bootstrapped from.

    A time-out therefore counts as a real ending. In training, Tennis is cut one step before its own limit
    instead, where the true last observation is still to be had.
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
        self._obs_NO, _, _ = wire.read_agents(self._player.exchange(wire.RESET), self._brain.name)
        self._steps = 0
        return Outcome(self._obs_NO)

    def step(self, action_NA: Array) -> Outcome:
        request = self._player.exchange(wire.step_reply(self._brain.name, action_NA))
        obs_NO, reward_N, done = wire.read_agents(request, self._brain.name)
        if obs_NO.shape != self._obs_NO.shape:
            raise self._player.unfit("changes its number of agents during an episode")
        if not done:
            self._obs_NO = obs_NO
        self._steps += 1
        return Outcome(self._obs_NO, reward_N, terminated=done, truncated=self._steps == self._cut_at)
