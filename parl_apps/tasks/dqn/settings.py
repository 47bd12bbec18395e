"""DQN's settings. The defaults suit a small vector game; presets tune them per game."""

from typing import ClassVar, Literal

from pydantic import PositiveFloat

from parl_apps.settings import Fraction, PositiveCount
from parl_apps.tasks.off_policy import OffPolicySettings


class DQNSettings(OffPolicySettings):
    aliases: ClassVar[dict[str, str]] = {
        **OffPolicySettings.aliases,
        "learn_freq": "env_steps_per_update",
        "memory_size": "replay_buffer_size",
        "duelling": "dueling",
    }
    architecture: ClassVar[tuple[str, ...]] = ("hidden_sizes", "dueling")

    env: str = "paddle"
    steps: PositiveCount = 200_000
    envs_per_actor: PositiveCount = 8
    round_steps: PositiveCount = 32
    env_steps_per_update: PositiveFloat = 4.0
    batch_size: PositiveCount = 128
    replay_buffer_size: PositiveCount = 200_000
    memory_warmup_size: PositiveCount = 2_000
    lr: PositiveFloat = 5e-4
    gamma: Fraction = 0.99
    test_steps: PositiveCount = 10_000
    test_episodes: PositiveCount = 20

    dueling: bool = False
    """Learn a state's value and each action's advantage apart."""
    double_q: bool = True
    """Choose the next action with the online network and value it with the target network."""
    update_target_interval: PositiveCount = 200
    """Updates between copies to the target network."""
    loss: Literal["mse", "huber"] = "huber"
    """Penalty on the TD error: its square, or Huber's, which grows linearly beyond 1."""
    exploration_start: Fraction = 1.0
    """Chance of a random action when training starts."""
    min_exploration: Fraction = 0.02
    """Chance of a random action once it has stopped falling."""
    exploration_steps: PositiveCount = 40_000
    """Environment steps over which that chance falls, in a straight line."""

    def exploration(self, env_steps: int, updates: int) -> float:
        remaining = max(0.0, 1.0 - env_steps / self.exploration_steps)
        return self.min_exploration + remaining * (self.exploration_start - self.min_exploration)
