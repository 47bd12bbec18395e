"""What a reader of another project's weights is told, and what it gives back."""

from dataclasses import dataclass, field
from typing import Any, Literal

from parl_apps.envs.contract import Snapshot
from parl_apps.settings import Settings


class FileSettings(Settings):
    """What a weights file may leave in doubt."""

    dqn_type: str | None = None
    """The layout of one of CROP's Q networks, where its keys leave a doubt."""
    activation: Literal["auto", "relu", "tanh", "elu", "leaky_relu", "gelu", "silu", "sigmoid"] = "auto"
    """What lies between the layers of another project's MLP or CNN; auto is relu, unless the file says."""
    obs_last_action: bool | None = None
    """Whether a PyMARL agent reads its last action, where the size of its input leaves a doubt."""


@dataclass(frozen=True)
class Convolution:
    stride: int
    padding: int = 0
    pooled: bool = False
    """Its activation is followed by the maximum over each square of four."""


@dataclass(frozen=True)
class Chain:
    """Layers one after another, with an activation between. Their sizes are those of the weights."""

    activation: str
    convolutions: tuple[Convolution, ...]


@dataclass(frozen=True)
class ImportedWeights:
    """Someone else's network, in our terms."""

    weights: Snapshot
    """Float32 arrays for the acting network, keyed as its `state_dict`."""
    reading: str
    """How the file was understood, for the user to check."""
    task: str | None = None
    """The stock task that has a network of this shape, if one does."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Those that give it that shape."""
    chain: Chain | None = None
    """The network, if no stock task has it."""
    is_a_guess: bool = False
