"""The Agent third of every PARL triple."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Snapshot, Step
from parl_apps.runtime.backend import paddle, parl


class TaskAgent(parl.Agent, ABC):
    """NumPy in and out. As a `Policy` it plays greedily."""

    memory_size: int = 0

    @abstractmethod
    def predict(self, step: Step, memory_ENM: Floats) -> tuple[Array, Floats]:
        """The best actions and the next memory."""

    @abstractmethod
    def sample(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float
    ) -> tuple[Array, Floats]:
        """Exploring actions and the next memory. The caller has added any observation noise."""

    @abstractmethod
    def learn(self, batch: Any, rng: np.random.Generator) -> dict[str, float]:
        """One update, with fresh `obs_noise` on the batch, and any target refresh that falls due.

        Returns its metrics, `train_loss` and `train_td_error` among them.
        """

    @property
    @abstractmethod
    def acting_model(self) -> paddle.nn.Layer:
        """The part of the model that actors need."""

    @abstractmethod
    def adopt_weights(self) -> None:
        """Weights were just loaded into the model from outside: learn on from them, targets included."""

    @property
    @abstractmethod
    def target_update_count(self) -> int: ...

    @abstractmethod
    def snapshot(self) -> Snapshot:
        """Copies of all that learning depends on: networks, targets, optimisers and counters."""

    @abstractmethod
    def restore(self, snapshot: Snapshot) -> None: ...

    def for_inference(self, spec: EnvSpec) -> tuple[paddle.nn.Layer, dict[str, tuple[int, ...]]]:
        """The layer that `export` writes, and the name and shape of each input, less its batch axis."""
        return self.acting_model, {"obs": spec.obs_shape}

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        return self.predict(step, memory_ENM)
