"""What a reader of another project's weights is told, and what it gives back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from parl_apps.envs.contract import Snapshot
from parl_apps.errors import UserError
from parl_apps.settings import Settings

Activation = Literal[
    "auto",
    "relu",
    "tanh",
    "elu",
    "leaky_relu",
    "gelu",
    "silu",
    "sigmoid",
    "selu",
    "mish",
    "softplus",
    "relu6",
]
ACTIVATIONS = get_args(Activation)[1:]
NO_SCALING = "raw"


class FileSettings(Settings):
    """What a weights file may leave in doubt."""

    dqn_type: str | None = None
    """Says that the file is one of CROP's Q networks, and which."""
    activation: Activation = "auto"
    """Says that the file is a plain MLP or CNN with this between its layers; auto needs the file to say."""
    squash: Literal["auto", "tanh", "clip"] = "auto"
    """How such a network's outputs become continuous actions: tanh stretched to the bounds, or clipped."""
    vec_normalize: str | None = None
    """The file of VecNormalize's statistics for a Stable-Baselines3 zip, or raw if nothing was scaled."""
    obs_last_action: bool | None = None
    """Whether a PyMARL agent reads its last action, where the size of its input leaves a doubt."""

    @property
    def said(self) -> dict[str, Any]:
        return self.model_dump(include=set(FileSettings.model_fields), exclude_defaults=True)


class Unsaid(UserError):
    """The file could be played, if the user said what it leaves open."""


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
    squashes: bool = True
    """Continuous actions are its outputs' tanh, stretched to the bounds; otherwise its outputs, clipped."""
    output_limit: float | None = None
    """Its outputs are clipped to this size first."""
    parts: "tuple[Part, ...]" = ()
    """What the observation goes through first, piece by piece. Their weights are under `parts.INDEX`."""


@dataclass(frozen=True)
class Part:
    """Its fields apply in this order."""

    shape: tuple[int, ...]
    channels_last: bool
    """The game gives `shape`'s first axis last."""
    limit: float | None
    """If set, it is standardised by its `mean` and `spread`, and clipped to this size."""
    divisor: float
    cnn: Chain | None
    """ReLU follows it."""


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
    statistics: Path | None = None
    """A second file that the network came from."""
