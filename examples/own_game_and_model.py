"""Train your own model on your own game, with an xparl actor; then play, score and certify it."""

import gymnasium
import numpy as np

from parl_apps import api
from parl_apps.api import paddle, parl


class Bridge(gymnasium.Env):
    """Each step shows which of two planks is sound. It pays 1; the other plank ends the game."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    max_episode_steps, reward_range = 10, (0, 1)

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self.next_planks(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        fell = action != self.sound
        return self.next_planks(), float(not fell), fell, False, {}

    def next_planks(self) -> np.ndarray:
        self.sound = int(self.np_random.integers(2))
        return np.array([2 * self.sound - 1], np.float32)


class TanhNetwork(parl.Model):
    def __init__(self, spec: api.EnvSpec) -> None:
        super().__init__()
        self.hidden = paddle.nn.Linear(spec.obs_shape[0], 16)
        self.values = paddle.nn.Linear(16, spec.n_actions)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.values(paddle.tanh(self.hidden(obs)))


run = api.train("dqn", env=Bridge, model=TanhNetwork, steps=3000, lr=0.01, gamma=0.5)["run"]
print("Action when the second plank is sound:", api.load_policy(run).act([1.0]))
print("Mean return:", api.evaluate(run)["mean_return"])
print(api.certify(run, method="gre", sigma=0.3, m=500).statement)
