"""Games whose best attacks are known on paper."""

import gymnasium
import numpy as np
import pettingzoo
from gymnasium.spaces import Box, Discrete

from parl_apps.runs.policy_file import PolicyFile

LEAD = 0.5


class Ledge(gymnasium.Env):
    """Four steps pay 1 each. Action 2 at the second is a fall, which leaves a return of 1."""

    observation_space, action_space, max_episode_steps = Box(-9, 9, (1,)), Discrete(3), 4

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return np.float32([LEAD]), {}

    def step(self, action):
        self.age += 1
        falls = self.age == 2 and action == 2
        return np.float32([LEAD]), float(not falls), bool(falls or self.age == 4), False, {}


def write_walker(path):
    """Its values are (observation, -1, 0): the lowest is harmless, and a fall is `LEAD` away."""
    layers = {"0.weight": [[1]], "0.bias": [5], "1.weight": [[1, 0, 0]], "1.bias": [-5, -1, 0]}
    weights = {f"layers.{name}": np.float32(array) for name, array in layers.items()}
    PolicyFile("dqn", {"env": "gym:CartPole-v1", "hidden_sizes": [1]}, 0, weights).write(path)
    return path


class Rope(pettingzoo.ParallelEnv):
    """Each of two steps pays 1 if the second agent holds on, by action 0. The first does not matter."""

    possible_agents, max_cycles, metadata = ("idler", "anchor"), 2, {}

    def observation_space(self, agent):
        return Box(0, 1, (1,))

    def action_space(self, agent):
        return Discrete(2)

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def reset(self, seed=None, options=None):
        self.agents, self.age = list(self.possible_agents), 0
        return self._each(np.float32([0])), self._each({})

    def step(self, actions):
        self.age += 1
        self.agents = self.agents if self.age < 2 else []
        values = np.float32([0]), float(actions["anchor"] == 0), self.age == 2, False, {}
        return tuple(map(self._each, values))


class HoldsOn:
    def reset(self):
        pass

    def act(self, obs, mask):
        return [0, 0]
