"""What the training loop asks of a replay buffer."""

from typing import Any, Protocol

import numpy as np

from parl_apps.envs.contract import Snapshot
from parl_apps.replay.trajectory import Trajectory


class Batch(Protocol):
    @property
    def n_transitions(self) -> int:
        """Real transitions only: never padding."""

    def as_network_input(self, obs_noise: float, rng: np.random.Generator) -> Any:
        """The same batch with float observations, each under fresh Gaussian noise."""


class Replay(Protocol):
    @property
    def full_bytes(self) -> int:
        """The memory it takes once full. Building it touches none of that."""

    def __len__(self) -> int:
        """What can be sampled, in the unit of `batch_size`: episodes or transitions."""

    def add(self, trajectory: Trajectory) -> None:
        """All actors' slots side by side, in the same order every time."""

    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch:
        """The batch's arrays are valid until the next call."""

    def prioritise(self, batch: Any, priority: Any) -> None:
        """From now on, draw in proportion to priorities. One is given for each row of `batch`."""

    def snapshot(self) -> Snapshot:
        """Views of the filled part, unfinished episodes included; valid until the next `add`."""

    def restore(self, snapshot: Snapshot) -> None: ...
