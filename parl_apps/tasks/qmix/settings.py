"""QMIX's settings. The defaults suit a built-in battle that has no preset of its own."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from parl_apps.envs.contract import EnvSpec
from parl_apps.settings import Fraction, PositiveCount
from parl_apps.tasks.settings import TrainSettings

_Width = Annotated[PositiveCount, Field(le=2048)]


def input_size(spec: EnvSpec) -> int:
    """The agent network reads an observation, then its last action and its id, both one-hot."""
    return spec.obs_shape[0] + spec.n_actions + spec.n_agents


class QMIXSettings(TrainSettings):
    shorthands: ClassVar[dict[str, tuple[str, Callable[[Any], Any], str]]] = {
        "scenario": ("env", "battle:{}".format, "A built-in battle map: the same as --env battle:NAME."),
    }

    architecture: ClassVar[tuple[str, ...]] = (
        "model",
        "mixer",
        "rnn_hidden_dim",
        "mixing_embed_dim",
        "hypernet_layers",
        "hypernet_embed_dim",
    )

    env: str = "battle:3m"
    steps: PositiveCount = 10_000_000
    success_threshold: float | None = 0.9
    envs_per_actor: PositiveCount = 64
    round_steps: PositiveCount = 16
    env_steps_per_update: PositiveFloat = 512.0
    batch_size: PositiveCount = 32
    replay_buffer_size: PositiveCount = 5000
    memory_warmup_size: PositiveCount = 32
    lr: PositiveFloat = 3e-3
    gamma: Fraction = 0.99
    test_steps: PositiveCount = 50_000
    test_episodes: PositiveCount = 64
    final_episodes: PositiveCount = 256

    replay_memory_mb: PositiveCount = 2000
    """Megabytes for stored episodes; the oldest are dropped early if they do not fit."""

    rnn_hidden_dim: _Width = 64
    """Width of the agents' GRU."""
    mixer: Literal["qmix", "vdn", "none"] = "qmix"
    """How the agents' values make the team's: QMIX's network, VDN's sum, or not at all (IQL)."""
    mixing_embed_dim: _Width = 32
    """Width of the mixer's hidden layer."""
    hypernet_layers: Annotated[int, Field(ge=1, le=2)] = 2
    """Layers in the hypernetworks that make the mixer's weights: 1 or 2."""
    hypernet_embed_dim: _Width = 64
    """Hidden width of two-layer hypernetworks."""

    double_q: bool = True
    """Let the online network choose the actions that the target network values."""
    td_lambda: Fraction = 0.6
    """How far targets follow the recorded episode: 0 is one-step Q-learning, 1 the whole return."""
    optimizer: Literal["soap", "adam", "rmsprop"] = "soap"
    """SOAP needs the fewest updates; Adam and RMSprop follow PyTorch's formulas."""
    lr_decay: NonNegativeFloat = 5e-4
    """The learning rate is lr / (1 + lr_decay * updates), so 1e-3 halves it by update 1,000."""
    weight_decay: NonNegativeFloat = 0.1
    """Each update shrinks the weights by this times the learning rate."""
    clip_grad_norm: NonNegativeFloat = 10.0
    """Largest norm of the whole gradient; 0 never clips."""
    update_target_interval: PositiveCount = 20
    """Updates between copies to the target network."""

    exploration_start: Fraction = 1.0
    """Each agent's chance of a random action at the start."""
    min_exploration: Fraction = 0.05
    """The lowest that this chance falls."""
    exploration_decay: NonNegativeFloat = 5e-6
    """How much the chance falls with each environment step."""

    def exploration(self, env_steps: int, updates: int) -> float:
        return max(self.min_exploration, self.exploration_start - self.exploration_decay * env_steps)
