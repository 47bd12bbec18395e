"""Games of one step, whose scores are known on paper."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Lottery(gymnasium.Env):
    """Pays 1 with a fixed chance, whatever the action."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def __init__(self, chance):
        self.chance = chance

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(self.np_random.random() < self.chance), True, False, {}


class Sign(gymnasium.Env):
    """Shows -1 or 1, and pays 1 for saying which. Under noise of sigma the best is Phi(1 / sigma)."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = self.np_random.integers(2)
        return np.float32([2 * self.answer - 1]), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action == self.answer), True, False, {}
