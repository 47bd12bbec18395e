"""Games that each show one convention, or one fault."""

import sys

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

SEEN = np.zeros(3, np.float32)


class OneStep(gymnasium.Env):
    """Pays its action."""

    observation_space, action_space = spaces.Box(-9, 9, (3,)), spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        return SEEN, {}

    def step(self, action):
        return SEEN, float(action), True, False, {}


class Drawn(OneStep):
    """Pays for being opened to draw."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None, picture="black"):
        self.render_mode, self.picture = render_mode, picture

    def step(self, action):
        return SEEN, float(self.render_mode is not None), True, False, {}

    def render(self):
        if self.picture == "exit":
            sys.exit(3)
        return np.zeros((8, 8, 3), np.uint8) if self.picture == "black" else None


class GoesBad(OneStep):
    """Sees nan at step 40 of each episode."""

    def reset(self, seed=None, options=None):
        self.steps = 0
        return SEEN, {}

    def step(self, action):
        self.steps += 1
        return SEEN + (np.nan if self.steps == 40 else 0), 0.0, False, False, {}


class Squad(gymnasium.Env):
    """Has masks and a state as EPyMARL's games do, and pays only for a forbidden action."""

    n_agents = 2
    observation_space = spaces.Tuple([OneStep.observation_space] * 2)
    action_space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])

    def get_avail_actions(self):
        return [[1, 0, 0], [0, 1, 1]]

    def get_state(self):
        return np.arange(5.0)

    def reset(self, seed=None, options=None):
        return (SEEN, SEEN), {}

    def step(self, actions):
        return (SEEN, SEEN), float(actions[0] == 1 or actions[1] == 0), True, False, {"battle_won": True}


class Duo(ParallelEnv):
    """Two agents for five steps."""

    metadata = {}  # noqa: RUF012
    possible_agents = ("a", "b")

    def observation_space(self, agent):
        return OneStep.observation_space

    def action_space(self, agent):
        return OneStep.action_space

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def state(self):
        return SEEN

    def reset(self, seed=None, options=None):
        self.agents, self.steps = list(self.possible_agents), 0
        return self.each(SEEN), self.each({})

    def step(self, actions):
        self.steps += 1
        over = self.steps == 5
        self.agents = [] if over else self.agents
        return self.each(SEEN), self.each(1.0), self.each(False), self.each(over), self.each({})
