"""Stable-Baselines3's side of `ppo_peers`: GAME SEED DEADLINE -> the time at which it solved the game.

The settings are those that its authors tuned for each game, in RL Baselines3 Zoo. As in our runs, 100 fresh
episodes must confirm an evaluation that passes; ours must also leave a margin for chance.
"""

import math
import sys
import time
from typing import Any

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

EPISODES, CONFIRMING = 25, 100
TUNED: dict[str, tuple[int, int, int, dict[str, Any]]] = {
    # Games at once, steps, steps between evaluations, and PPO's settings.
    "CartPole-v1": (
        8,
        100_000,
        8000,
        {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
        | {"learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left},
    ),
    "LunarLander-v3": (
        16,
        1_000_000,
        65_536,
        {
            "n_steps": 1024,
            "batch_size": 64,
            "n_epochs": 4,
            "gamma": 0.999,
            "gae_lambda": 0.98,
            "ent_coef": 0.01,
        },
    ),
}


class StopWhenSolved(BaseCallback):
    def __init__(self, game: str, seed: int, interval: int, deadline: float) -> None:
        super().__init__()
        self._deadline = deadline
        self._games, self._interval = make_vec_env(game, EPISODES, seed + 1000), interval
        self._threshold, self.solved_at = gymnasium.spec(game).reward_threshold, math.inf

    def _on_step(self) -> bool:
        if self.num_timesteps % self._interval == 0 and all(
            evaluate_policy(self.model, self._games, count)[0] >= self._threshold
            for count in (EPISODES, CONFIRMING)
        ):
            self.solved_at = time.time()
        return self.solved_at == math.inf and time.time() < self._deadline


def solved_at(game: str, seed: int, deadline: float) -> float:
    torch.set_num_threads(1)
    n_games, steps, interval, settings = TUNED[game]
    stop = StopWhenSolved(game, seed, interval, deadline)
    PPO("MlpPolicy", make_vec_env(game, n_games, seed), seed=seed, **settings).learn(steps, stop)
    return stop.solved_at


if __name__ == "__main__":
    print(solved_at(sys.argv[1], int(sys.argv[2]), float(sys.argv[3])))
