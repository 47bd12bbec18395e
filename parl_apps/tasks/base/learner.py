"""The Agent third of every PARL triple.

It owns learning: the loop only hands it rounds and asks for updates.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Snapshot, Step
from parl_apps.errors import UserError
from parl_apps.nets.batch import Batch
from parl_apps.nets.trainable import Trainable, reported_by
from parl_apps.nets.weights import weights_of
from parl_apps.replay.contract import Replay
from parl_apps.replay.trajectory import Trajectory
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.algorithm import Algorithm
from parl_apps.tasks.base.buffers import transition_replay
from parl_apps.tasks.base.contract import Behaviour
from parl_apps.tasks.base.metrics import Metrics, as_metrics
from parl_apps.tasks.base.state import Stateful


class Learner(Stateful, parl.Agent):
    lag = 1
    """Rounds by which the actors' weights may be old. With 0, acting waits for learning."""
    learns_from_what_was_seen = False
    """Whether trajectories hold observations with the `obs_noise` under which the actions were chosen."""
    replayed_transitions = 0
    unread_fields: tuple[str, ...] = ()
    """Those of the last batches that the Algorithm assigned in vain."""

    def __init__(self, behaviour: Behaviour, settings: Any, spec: EnvSpec, algorithm: Any = None) -> None:
        """`behaviour` acts with the very layers that are learned.

        With no `algorithm`, they are the whole model.
        """
        if not isinstance(algorithm, Algorithm | None):
            raise UserError(f"{type(self).__qualname__}: its algorithm must be an api.Algorithm")
        super().__init__(algorithm or Algorithm(behaviour.model, settings, spec))
        self.behaviour, self.settings, self.spec = behaviour, settings, spec

    @property
    def model(self) -> paddle.nn.Layer:
        """What a policy file holds."""
        return self.alg.model

    def absorb(self, trajectory: Trajectory) -> None:
        """One round: all actors' slots side by side, in the same order every time."""
        raise NotImplementedError

    def update(self, env_steps: int, rng: np.random.Generator) -> Metrics | None:
        """One update, or None if nothing is owed. A checkpoint may follow any; `rng` is the only chance."""
        raise NotImplementedError

    def reported(self, metrics: Any) -> Metrics:
        """What an update returned, with what the networks that the Learner itself trains have reported."""
        own = (part.layer for part in vars(self).values() if isinstance(part, Trainable))
        return as_metrics(reported_by(*own)) | as_metrics(metrics)

    def _note_unread(self, batch: Batch) -> None:
        if batch.unread:
            self.unread_fields = tuple(sorted({*self.unread_fields, *batch.unread}))

    def faults(self, rng: np.random.Generator) -> Iterator[str]:
        """What a task's own checks find wrong with a user's classes, before training starts."""
        yield from ()

    def try_update(self, trajectory: Trajectory, rng: np.random.Generator) -> Metrics | None:
        """An update on one made-up round, by a learner that is then thrown away, to show mistakes early."""
        self.absorb(trajectory)
        return self.update(trajectory.closing_TE.size, rng)

    def acting_weights(self) -> Snapshot:
        return weights_of(self.behaviour.model)

    def adopt_weights(self) -> None:
        """Weights were just loaded into the model from outside: the targets start from them too."""
        for network in self.networks().values():
            network.move_target()

    def networks(self) -> dict[str, Trainable]:
        parts = self.parts() | self.alg.parts()
        return {path: part for path, part in parts.items() if isinstance(part, Trainable)}

    def anneal(self, env_steps: int) -> None:
        """The loop calls this before each round's updates."""
        if span := self.settings.lr_anneal_steps:
            for network in self.networks().values():
                network.lr_share = max(0.01, 1 - env_steps / span)

    def gauges(self) -> Metrics:
        """Logged as they stand at each evaluation."""
        return {}

    def predict(self, step: Step, memory_ENM: Floats) -> tuple[Array, Floats]:
        return self.behaviour.act(step, memory_ENM, np.random.default_rng(0), None)[:2]

    def sample(
        self, step: Step, memory_ENM: Floats, rng: np.random.Generator, exploration: float
    ) -> tuple[Array, Floats]:
        return self.behaviour.act(step, memory_ENM, rng, exploration)[:2]


class OnPolicyLearner(Learner):
    """Calls `learn(trajectory, rng)` once for each round, and then drops it."""

    lag = 0
    learns_from_what_was_seen = True
    _waiting: Trajectory | None = None

    def absorb(self, trajectory: Trajectory) -> None:
        self._waiting = trajectory

    def update(self, env_steps: int, rng: np.random.Generator) -> Metrics | None:
        trajectory, self._waiting = self._waiting, None
        if trajectory is None:
            return None
        self.replayed_transitions += int((~trajectory.closing_TE).sum())
        return self.learn(trajectory, rng) or {}


class ReplayLearner(Learner):
    """Calls `learn(batch, rng)` once for every `env_steps_per_update` steps, from the end of the warm-up."""

    updates = 0

    def __init__(
        self,
        behaviour: Behaviour,
        settings: Any,
        spec: EnvSpec,
        algorithm: Any = None,
        replay: Replay | None = None,
    ) -> None:
        super().__init__(behaviour, settings, spec, algorithm)
        self.replay = transition_replay(settings, spec) if replay is None else replay
        self._is_warm = False

    def absorb(self, trajectory: Trajectory) -> None:
        self.replay.add(trajectory)
        self._note_warmth()

    def _note_warmth(self) -> None:
        self._is_warm = bool(self.settings.facts.data) or len(self.replay) >= self.settings.memory_warmup_size

    def updates_due(self, env_steps: int) -> int:
        """Since the run began."""
        return int(env_steps / self.settings.env_steps_per_update)

    def update(self, env_steps: int, rng: np.random.Generator) -> Metrics | None:
        if not self._is_warm or self.updates >= self.updates_due(env_steps):
            return None
        return self._learn_from_replay(rng)

    def try_update(self, trajectory: Trajectory, rng: np.random.Generator) -> Metrics | None:
        self.absorb(trajectory)
        return self._learn_from_replay(rng)

    def _learn_from_replay(self, rng: np.random.Generator) -> Metrics:
        batch = self.replay.sample(self.settings.batch_size, rng)
        metrics = self.learn(batch.as_network_input(self.settings.obs_noise, rng), rng)
        self.updates += 1
        self.replayed_transitions += int(batch.n_transitions)
        return metrics or {}

    def _teach(self, replayed: Any, priority: str, **changes: Any) -> Metrics:
        """The Algorithm's update. What it leaves in the field named by `priority` goes back to the buffer."""
        batch = Batch(**vars(replayed) | {"n_transitions": replayed.n_transitions, priority: None} | changes)
        metrics = self.alg.learn(batch)
        if getattr(batch, priority) is not None:
            self.replay.prioritise(replayed, batch.array(priority))
        self._note_unread(batch)
        return metrics

    def gauges(self) -> Metrics:
        return {"replay_buffer_size": len(self.replay), "target_update_count": self.alg.target_update_count}

    def restore(self, snapshot: dict[str, Any]) -> None:
        super().restore(snapshot)
        self._note_warmth()
