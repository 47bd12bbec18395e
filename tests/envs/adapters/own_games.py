"""Small games as users would write them."""

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Corridor(gymnasium.Env):
    """Walk right to earn 1. It declares all that certification needs."""

    random_steps, reward_range, return_range, max_episode_steps = False, (0, 1), (0, 1), 12

    def __init__(self, length=20):
        self.length, self.observation_space, self.action_space = (
            length,
            spaces.Box(0, length),
            spaces.Discrete(2),
        )

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.integers(2, size=1).astype(np.float32)
        return self.place.copy(), {}

    def step(self, action):
        self.place += action
        arrived = self.place[0] == self.length
        return self.place.copy(), float(arrived), arrived, False, {}

    def snapshot(self):
        return {"obs": self.place}

    def restore(self, snapshot):
        self.place = snapshot["obs"]


class Relay(ParallelEnv):
    """Each agent is paid the sum of its action. `first` leaves after one step, when `late` joins.

    All spaces differ. `first` has its mask in its observation and `late` in its info.
    """

    def __init__(self, continuous=False, steps=3, times_out=False):
        self.metadata, self.possible_agents = {}, ["first", "steady", "late"]
        self.steps, self.times_out = steps, times_out
        masked = spaces.Dict(observation=spaces.Box(0, 99, (1,)), action_mask=spaces.MultiBinary(2))
        self._observations = {"first": masked, "steady": spaces.Box(0, 99, (2,)), "late": spaces.Discrete(3)}
        actions = [spaces.Discrete(2), spaces.Discrete(3, start=5), spaces.Discrete(4)]
        if continuous:
            actions = [spaces.Box(0, 1), spaces.Box(10, 20, (2,)), spaces.Box(-3, 3)]
        self._actions = dict(zip(self.possible_agents, actions, strict=True))

    def observation_space(self, agent):
        return self._observations[agent]

    def action_space(self, agent):
        return self._actions[agent]

    def _seen_by(self, agents):
        clock = np.array([self.clock + 1], np.float32)
        obs = {"first": {"observation": clock, "action_mask": [0, 1]}, "steady": clock.repeat(2), "late": 1}
        infos = {"late": {"action_mask": [1, 0, 1, 1]}}
        return {agent: obs[agent] for agent in agents}, {agent: infos.get(agent, {}) for agent in agents}

    def reset(self, seed=None, options=None):
        np.random.RandomState(seed)  # Refuses seeds over 32 bits, as older games do.
        self.clock, self.agents = 0, ["first", "steady"]
        return self._seen_by(self.agents)

    def step(self, actions):
        assert list(actions) == self.agents and all(actions[a] in self._actions[a] for a in actions)
        self.clock += 1
        over = self.clock == self.steps
        obs, infos = self._seen_by({*actions, "late"})
        terminations = {agent: agent == "first" or (over and not self.times_out) for agent in obs}
        truncations = dict.fromkeys(obs, over and self.times_out)
        self.agents = [] if over else ["steady", "late"]
        return (
            obs,
            {agent: np.sum(action) for agent, action in actions.items()},
            terminations,
            truncations,
            infos,
        )


class Pair(gymnasium.Env):
    """Two agents in one Gymnasium game, each paid its own action."""

    observation_space = spaces.Tuple([spaces.Box(0, 9, (1,))] * 2)
    action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def reset(self, seed=None, options=None):
        return ([1], [2]), {}

    def step(self, action):
        return ([3], [4]), list(action), action == (2, 1), False, {}


parallel_env = Relay
