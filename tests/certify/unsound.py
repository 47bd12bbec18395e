"""Games and models that each break one assumption of the proofs, beside look-alikes that break none."""

import random
import threading

import gymnasium
import numpy as np

from parl_apps.runtime.backend import paddle, parl

SEEN = np.float32([2.0])
"""The rounding policy takes action 1 here."""


class OneStep(gymnasium.Env):
    """Always wins."""

    observation_space, action_space = gymnasium.spaces.Box(-9, 9, (1,)), gymnasium.spaces.Discrete(2)
    return_range, max_episode_steps = (0, 1), 1

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return SEEN, {}

    def step(self, action):
        return SEEN, float(self.pay(action)), True, False, {}

    def pay(self, action):
        return 1


class Coin(OneStep):
    """Seeds its own generator; with no seed, it draws fresh chance."""

    def __init__(self, seed=0, chance=0.9):
        self.rng, self.chance = random.Random(seed), chance

    def pay(self, action):
        return self.rng.random() < self.chance


class Tiring(OneStep):
    played = 0

    def pay(self, action):
        self.played += 1
        return self.played % 5 > 0


class GloballySeeded(OneStep):
    def reset(self, seed=None, options=None):
        random.seed(seed)
        return SEEN, {}

    def pay(self, action):
        return random.random() < 0.5


class Streaky(OneStep):
    """Its chance is fresh, but it mostly repeats its last result."""

    def __init__(self):
        self.rng = random.Random()
        self.won = self.rng.random() < 0.5

    def pay(self, action):
        self.won ^= self.rng.random() < 0.1
        return self.won


class Foggy(OneStep):
    def reset(self, seed=None, options=None):
        return SEEN + np.float32(np.random.random()), {}


class TiringInFog(Tiring, Foggy):
    pass


class Fading(OneStep):
    played = 0

    def reset(self, seed=None, options=None):
        self.played += 1
        return SEEN + np.float32(random.SystemRandom().random()), {}

    def pay(self, action):
        return self.played <= 20


class WarmingUp(OneStep):
    """Its class counts the episodes of all copies, and the first 15 are lost."""

    played = 0

    def pay(self, action):
        WarmingUp.played += 1
        return WarmingUp.played > 15


class Trapdoor(OneStep):
    """Its stated ranges are false, for an action that the policy never takes."""

    reward_range = (0, 1)

    def pay(self, action):
        return 1 if action else -100

    def snapshot(self):
        return {"nothing": 0}

    def restore(self, snapshot):
        pass


class Wandering(Trapdoor):
    def reset(self, seed=None, options=None):
        return SEEN + np.float32(random.SystemRandom().random()), {}


class Deposit(OneStep):
    """Every whole episode returns its length. Action 0 at the start pays a deposit, refunded at the end."""

    return_range = (0, 6)

    def __init__(self, limit=6, quick=0.0):
        self.max_episode_steps, self.quick = limit, quick

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.length = 0, 2 if self.np_random.random() < self.quick else 6
        return SEEN, {}

    def step(self, action):
        self.steps += 1
        if self.steps == 1:
            self.deposit = 1000 * (action == 0)
        over = self.steps == self.length
        return SEEN, 1.0 + self.deposit * (over - (self.steps == 1)), over, False, {}


class Plain(parl.Model):
    def __init__(self, spec):
        super().__init__()
        self.layer = paddle.nn.Linear(spec.obs_shape[0], spec.n_actions)

    def forward(self, obs):
        return self.layer(obs)


class Centred(Plain):
    def forward(self, obs):
        return self.layer(obs - 0.001 * obs.mean(axis=0))


class Placed(Plain):
    def forward(self, obs):
        return self.layer(obs + paddle.arange(obs.shape[0], dtype="float32")[:, None])


class Shaky(Plain):
    def forward(self, obs):
        return self.layer(obs) + 1e-3 * paddle.randn([2])


class Averaging(Plain):
    mean = 0.0

    def forward(self, obs):
        self.mean = 0.99 * self.mean + 0.01 * float(obs.mean())
        return self.layer(obs - self.mean)


class Forgetful:
    """Has memory, and a generator that it seeds itself."""

    def __init__(self, spec):
        self.rng, self.total = random.Random(0), 0.0

    def reset(self):
        self.total = 0.0

    def act(self, obs, mask):
        self.total += obs[0]
        return int(self.total + self.rng.random() > 0)


class Grudging(Forgetful):
    def reset(self):
        pass


class Whimsical(Forgetful):
    def reset(self):
        self.rng, self.total = random.Random(), 0.0


class Locked(Whimsical):
    """Cannot be copied."""

    def __init__(self, spec):
        super().__init__(spec)
        self.lock = threading.Lock()


class Seasoned(Grudging):
    """Centres what it sees on a mean that a million steps have nearly settled."""

    def act(self, obs, mask):
        self.total += obs[0]
        return int(obs[0] > self.total / 1e6)


class Moody(Grudging):
    """Fresh chance hides its running mean from any exact comparison."""

    def act(self, obs, mask):
        self.total += 0.001 * (obs[0] - self.total)
        return int(obs[0] - self.total + random.SystemRandom().gauss(0, 1) > 0)


class LockedGrudge(Locked):
    def reset(self):
        self.total *= 0.5


class Communal(Forgetful):
    """Its running mean is the class's."""

    mean = 0.0

    def act(self, obs, mask):
        Communal.mean += 0.001 * (obs[0] - Communal.mean)
        return int(obs[0] > Communal.mean)


class Fussy(Grudging):
    def act(self, obs, mask):
        return {2: 1}[round(obs[0])]
