"""The task's own Learner once for each map, all on one set of weights and one set of optimisers."""

from copy import deepcopy
from typing import Any

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.replay.trajectory import Trajectory
from parl_apps.tasks.base.contract import Task
from parl_apps.tasks.base.learner import Learner
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.base.plugins import make_learner
from parl_apps.training.maps import each_map


def _tensors(learner: Learner) -> dict[str, Any]:
    layers = learner.layers() | learner.alg.layers()
    return {
        f"{path}.{name}": tensor
        for path, layer in layers.items()
        for name, tensor in layer.state_dict(include_sublayers=False).items()
    }


def _sharing(learner: Learner, first: Learner) -> Learner:
    """A copy in which every weight and every optimiser is the first learner's own."""
    ours, theirs = _tensors(learner), _tensors(first)
    for name in ours | theirs:
        here, there = (tuple(each[name].shape) if name in each else "absent" for each in (ours, theirs))
        if here != there:
            raise UserError(
                f"{name} is {there} on {first.spec.name} but {here} on {learner.spec.name}; on several maps "
                "no weight may depend on a map's sizes: build from units (docs/any-map.md), or name one map"
            )
    ours, theirs = ours | learner.networks(), theirs | first.networks()
    replacements = {id(ours[name]): theirs[name] for name in ours}
    copy = deepcopy(learner, replacements | {id(learner.settings): learner.settings})
    copy.note_beginning()
    copy.alg.note_beginning()
    return copy


class MapsLearner:
    """Offers the loop what a Learner does. An update is made on one map, by that map's learner."""

    def __init__(self, task: Task, settings: Any, spec: EnvSpec) -> None:
        (first_map, *others) = each_map(settings, spec)
        first: Learner = make_learner(task, *first_map)
        self._learners = [first, *(_sharing(make_learner(task, *each), first) for each in others)]
        self.model, self.behaviour, self.lag = first.model, first.behaviour, first.lag
        self.learns_from_what_was_seen = first.learns_from_what_was_seen
        self.acting_weights, self.adopt_weights = first.acting_weights, first.adopt_weights
        self._played_M, self._released_M = np.zeros((2, len(self._learners)))
        self._latest = 0

    @property
    def replayed_transitions(self) -> int:
        return sum(learner.replayed_transitions for learner in self._learners)

    def absorb(self, trajectory: Trajectory) -> None:
        """A round's steps earn their updates bit by bit, so that successive updates are on different maps."""
        self._learners[number := trajectory.map or 0].absorb(trajectory)
        self._played_M[number] += (~trajectory.closing_TE).sum()
        self._released_M += (self._played_M - self._released_M) / len(self._learners)

    def update(self, env_steps: int, rng: np.random.Generator) -> Metrics | None:
        for turn in range(self._latest + 1, self._latest + 1 + len(self._learners)):
            number = turn % len(self._learners)
            if (metrics := self._learners[number].update(int(self._released_M[number]), rng)) is not None:
                self._latest = number
                return metrics
        return None

    def reported(self, metrics: Any) -> Metrics:
        return self._learners[self._latest].reported(metrics)

    def anneal(self, env_steps: int) -> None:
        for learner in self._learners:
            learner.anneal(env_steps)

    def gauges(self) -> Metrics:
        """The stock ones are counts, so they are summed."""
        each = [learner.gauges() for learner in self._learners]
        return {name: sum(gauges.get(name, 0) for gauges in each) for name in each[0]}

    def snapshot(self) -> dict[str, Any]:
        pace = {"played": self._played_M, "released": self._released_M, "latest": self._latest}
        return {"maps": [learner.snapshot() for learner in self._learners], **pace}

    def restore(self, snapshot: dict[str, Any]) -> None:
        for learner, own in zip(self._learners, snapshot["maps"], strict=True):
            learner.restore(own)
        self._played_M[:], self._released_M[:] = snapshot["played"], snapshot["released"]
        self._latest = snapshot["latest"]
