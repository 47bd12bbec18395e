"""DQN's settings. The defaults suit a small vector game; presets tune them per game."""

from typing import ClassVar, Literal

from pydantic import PositiveFloat

from parl_apps.config.schema import OWN_MODEL, OwnParts, TransitionSettings
from parl_apps.envs.contract import EnvSpec
from parl_apps.settings import PositiveCount


class DQNSettings(OwnParts, TransitionSettings):
    architecture: ClassVar[tuple[str, ...]] = ("model", "hidden_sizes", "dueling")

    env: str = "paddle"
    lr: PositiveFloat = 5e-4

    dueling: bool = False
    """Learn a state's value and each action's advantage apart."""
    double_q: bool = True
    """Choose the next action with the online network and value it with the target network."""
    update_target_interval: PositiveCount = 200
    """Updates between copies to the target network."""
    loss: Literal["mse", "huber"] = "huber"
    """Penalty on the TD error: its square, or Huber's, which grows linearly beyond 1."""

    def idle(self, spec: EnvSpec) -> dict[str, str]:
        idle = super().idle(spec) | {"init_acting_only": "in dqn, which has only the acting network"}
        return idle | {"dueling": OWN_MODEL} if self.model else idle
