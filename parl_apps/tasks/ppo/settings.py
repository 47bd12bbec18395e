"""PPO's settings. Presets tune them for each kind of game."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from parl_apps.config.schema import BattleSettings, OwnParts, TrainSettings, Widths
from parl_apps.envs.contract import EnvSpec
from parl_apps.settings import Count, Fraction, PositiveCount


class PPOSettings(OwnParts, BattleSettings, TrainSettings):
    architecture: ClassVar[tuple[str, ...]] = (
        "model",
        "agent",
        "recurrent",
        "hidden_sizes",
        "layer_norm",
        "obs_agent_id",
        "obs_last_action",
        "normalize_obs",
    )
    critic_architecture: ClassVar[tuple[str, ...]] = ("critic", "agent_specific_state", "normalize_values")

    env: str = "battle:3m"
    steps: PositiveCount = 10_000_000
    envs_per_actor: PositiveCount = 128
    round_steps: PositiveCount = 32
    optimizer: Literal["soap", "adam", "rmsprop"] = "soap"
    lr: PositiveFloat = 3e-3
    test_steps: PositiveCount = 50_000
    test_episodes: PositiveCount = 64
    final_episodes: PositiveCount = 256

    critic: Literal["central", "local"] | None = None
    """What values are judged from: the global state (MAPPO, a team's default), or own observations (IPPO)."""
    agent_specific_state: bool = False
    """Give a central critic each agent's observation as well as the state, at a pass for each agent."""
    recurrent: bool = True
    """End the hidden layers with a GRU: the actor's, and those of a critic that reads observations."""
    hidden_sizes: Widths = (64,)
    """Widths of the hidden ReLU layers. A GRU is as wide as the last."""
    layer_norm: bool = False
    """Normalise the input and every hidden layer, as MAPPO's authors do."""
    obs_agent_id: bool = True
    """Tell each agent of a team its number. Agents that do not share weights are always told."""
    obs_last_action: bool = False
    """Tell each agent its last action."""
    normalize_obs: bool = False
    """Scale each input by its mean and standard deviation so far."""
    initial_std: PositiveFloat = 0.5
    """Of continuous actions at the start, in half ranges of the action. It is then learned."""

    weight_lag: Annotated[Count, Field(le=1)] = 0
    """Rounds by which the actors' weights are old: with 1, they play while the learner trains."""
    epochs: Annotated[PositiveCount, Field(le=1000)] = 2
    """Passes over each round."""
    minibatches: Annotated[PositiveCount, Field(le=4096)] = 4
    """Optimiser steps in each pass."""
    chunk_length: PositiveCount = 16
    """Steps through which a GRU's gradient flows."""
    gae_lambda: Fraction = 0.95
    """How far advantages follow the recorded episode: 0 is one step, 1 the whole return."""
    clip_range: PositiveFloat = 0.2
    """How far an action's probability may move in a round, as a share of it, before it stops paying."""
    entropy_weight: NonNegativeFloat = 0.01
    """Weight on the policy's entropy, which keeps it exploring."""
    normalize_values: bool = True
    """Let the critic learn returns scaled by their mean and standard deviation so far."""
    value_clip_range: PositiveFloat | None = None
    """How far a value may move in a round before it stops paying."""
    clean_critic: bool = True
    """Under --obs-noise, let the critic see through the noise. Only the actor ever plays."""
    critic_lr_scale: PositiveFloat = 1.0
    """The critic's learning rate as a multiple of --lr."""

    @model_validator(mode="after")
    def _check_the_networks(self) -> "PPOSettings":
        if self.agent == "entity" and (self.normalize_obs or self.layer_norm):
            raise ValueError("--agent entity goes with neither --normalize-obs nor --layer-norm")
        return self

    def left_to(self, spec: EnvSpec) -> dict[str, Any]:
        """One agent is plain PPO, whichever critic is named."""
        critic = (self.critic or "central") if spec.n_agents > 1 else None
        return super().left_to(spec) | {"critic": critic}
