"""QMIX's settings. The defaults suit a built-in battle that has no preset of its own."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat

from parl_apps.envs.contract import EnvSpec
from parl_apps.settings import Fraction, PositiveCount
from parl_apps.tasks.settings import OwnParts, ReplaySettings

_Width = Annotated[PositiveCount, Field(le=2048)]
MIXERS = ("qmix", "vdn", "none")


def _known_mixer(name: str) -> str:
    if ":" not in name and name.lower() not in MIXERS:
        raise ValueError(f"must be {', '.join(MIXERS)} or MODULE:CLASS")
    return name if ":" in name else name.lower()


def input_size(spec: EnvSpec) -> int:
    """The agent network reads an observation, then its last action and its id, both one-hot."""
    return spec.obs_shape[0] + spec.n_actions + spec.n_agents


class QMIXSettings(OwnParts, ReplaySettings):
    code_fields: ClassVar[tuple[str, ...]] = (*OwnParts.code_fields, "mixer")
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
    optimizer: Literal["soap", "adam", "rmsprop"] = "soap"
    lr_decay: NonNegativeFloat = 5e-4
    weight_decay: NonNegativeFloat = 0.1
    min_exploration: Fraction = 0.05
    exploration_steps: PositiveCount | None = None
    exploration_decay: NonNegativeFloat | None = 5e-6
    test_steps: PositiveCount = 50_000
    test_episodes: PositiveCount = 64
    final_episodes: PositiveCount = 256

    replay_memory_mb: PositiveCount = 2000
    """Megabytes for stored episodes; the oldest are dropped early if they do not fit."""

    rnn_hidden_dim: _Width = 64
    """Width of the agents' GRU."""
    mixer: Annotated[str, AfterValidator(_known_mixer)] = "qmix"
    """How the agents' values make the team's: qmix, vdn (their sum), none (IQL), or your MODULE:CLASS."""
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
    update_target_interval: PositiveCount = 20
    """Updates between copies to the target network."""
