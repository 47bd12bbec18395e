"""What a reader of another project's weights gives back."""

from dataclasses import dataclass
from typing import Any

from parl_apps.envs.contract import Snapshot


@dataclass(frozen=True)
class ImportedWeights:
    """Someone else's network, in our terms."""

    settings: dict[str, Any]
    """The settings that give an agent of that shape."""
    weights: Snapshot
    """Float32 arrays for the acting network, keyed as its `state_dict`."""
