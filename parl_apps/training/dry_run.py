"""A user's classes, tried on a made-up game before any process starts or any file changes."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Seeds, Step
from parl_apps.errors import UserError
from parl_apps.nets.weights import load_weights, shape_differences, weights_of
from parl_apps.replay.trajectory import Trajectory
from parl_apps.rollout.collector import Collector
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.checks import check_signature, describe, shaped
from parl_apps.tasks.base.contract import Behaviour, Extras, Task, has_scores, opening_step
from parl_apps.tasks.base.learner import Learner, OnPolicyLearner, ReplayLearner
from parl_apps.tasks.base.plugins import make_behaviour, make_learner, seed_paddle
from parl_apps.training import faults
from parl_apps.training.maps import each_map
from parl_apps.training.maps_learner import MapsLearner

_LENGTH = 3
_log = logging.getLogger(__name__)


class _MadeUpGame:
    """Shows zeros and ones, which any network can read, and pays 1 a step."""

    def __init__(self, spec: EnvSpec, n_slots: int) -> None:
        self.spec, self._clock_E = spec, np.zeros(n_slots, int)
        self._length, self._rng = min(_LENGTH, spec.max_steps), np.random.default_rng(0)

    def _now(self) -> Step:
        spec, n_slots = self.spec, len(self._clock_E)
        obs_ENO = self._rng.integers(2, size=(n_slots, spec.n_agents, *spec.obs_shape), dtype=np.uint8)
        step = opening_step(spec, obs_ENO if spec.pixels else obs_ENO.astype(np.float32))
        step.state_ES[:] = self._rng.integers(2, size=step.state_ES.shape)
        return replace(step, reward_EN=step.reward_EN + 1, terminated_E=self._clock_E >= self._length)

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        self._clock_E[which_E] = 0
        return self._now()

    def step(self, action_EN: Array) -> Step:
        self._clock_E += 1
        return self._now()

    def close(self) -> None: ...


def _checked_act(owner: str, result: Any, spec: EnvSpec, memory_ENM: Floats) -> tuple[Array, Floats, Extras]:
    agents = memory_ENM.shape[:2]
    shape, kinds = (agents, "iu") if spec.discrete else ((*agents, spec.n_actions), "f")
    if not (
        isinstance(result, tuple)
        and [type(part) for part in result] == [np.ndarray, np.ndarray, dict]
        and (result[0].shape, result[1].shape) == (shape, memory_ENM.shape)
        and result[0].dtype.kind in kinds
        and all(
            isinstance(extra, np.ndarray) and extra.shape[:1] == agents[:1] for extra in result[2].values()
        )
    ):
        raise UserError(
            f"{owner}: act must return (actions, memory, extras): NumPy "
            f"{'integers' if spec.discrete else 'floats'} "
            f"of {list(shape)}, an array of {list(memory_ENM.shape)}, and a dict of arrays with a row "
            f"for each "
            f"game; but returned {describe(result)}"
        )
    return result


def _check_acting(task: Task, behaviour: Behaviour, learner: Learner) -> None:
    owner = f"task {task.name}"
    check_signature(owner, "act", behaviour.act, "step", "memory", "rng", "exploration")
    paths = [
        name
        for name, layer in learner.model.named_sublayers(include_self=True)
        if layer is learner.behaviour.model
    ]
    if task.acting_part not in paths:
        mend = (
            f"set acting_part = {paths[0]!r}"
            if paths
            else "give the Learner a Behaviour on those very layers"
        )
        raise UserError(
            f"{owner}: the acting network is not where the task says in the Learner's model; {mend}"
        )
    if isinstance(learner, OnPolicyLearner | ReplayLearner):
        what = "batch" if isinstance(learner, ReplayLearner) else "trajectory"
        check_signature(owner, "learn", learner.learn, what, "rng")
    if differences := shape_differences(behaviour.model, learner.acting_weights()):
        raise UserError(f"{owner}: the Learner's acting weights do not fit its Behaviour: {differences[0]}")


def _played(owner: str, behaviour: Behaviour, learner: Learner, spec: EnvSpec) -> Trajectory:
    """A round of the made-up game, with every action checked."""
    load_weights(behaviour.model, learner.acting_weights())
    settings, rng = learner.settings, np.random.default_rng(0)
    game = _MadeUpGame(spec, settings.n_slots)

    def act(step: Step, memory_ENM: Floats, exploration: float | None = 1.0) -> tuple[Array, Floats, Extras]:
        return _checked_act(owner, behaviour.act(step, memory_ENM, rng, exploration), spec, memory_ENM)

    n_rows = max(2 * (_LENGTH + 1), settings.round_steps * learner.learns_from_what_was_seen)
    trajectory, _ = Collector(game, settings.n_slots, behaviour.memory_size).collect(act, n_rows, rng)
    step, memory_ENM = game.step(trajectory.action_TEN[0]), trajectory.first_memory_ENM
    assert memory_ENM is not None
    act(step, memory_ENM, None)
    if has_scores(behaviour):
        scores = behaviour.scores(paddle.to_tensor(step.obs_ENO, "float32"), step, memory_ENM)
        shaped(owner, "scores", scores, "[games, agents, actions]", *step.mask_ENA.shape)
    return trajectory


def _faults(owner: str, task: Task, settings: Any, spec: EnvSpec) -> Iterator[str]:
    """Raises what would stop a run anyway, and yields what would not."""
    behaviour, learner = make_behaviour(task, settings, spec), make_learner(task, settings, spec)
    is_stock_task = ":" not in task.name
    _check_acting(task, behaviour, learner)
    yield from faults.unregistered_layers(learner)
    yield from faults.idle_hooks(learner)
    trajectory = _played(owner, behaviour, learner, spec)

    def update(which: Learner, number: int) -> dict[str, bytes]:
        seed_paddle(number)
        with np.errstate(all="ignore"):
            which.reported(which.try_update(trajectory, np.random.default_rng(number)) or {})
        return {name: array.tobytes() for name, array in weights_of(which.model).items()}

    update(learner, 0)
    unsaved, resumed = faults.unsaved_state(learner), make_learner(task, settings, spec)
    snapshot, unbroken = learner.copied_snapshot(), [update(learner, number) for number in (1, 2)]
    yield from learner.faults(np.random.default_rng(0))
    is_repeatable = faults.is_repeatable(behaviour, spec)
    if is_stock_task and is_repeatable:
        remembers = bool(getattr(behaviour.model, "hidden_size", 0)) and not isinstance(
            learner, ReplayLearner
        )
        groups = settings.inputs(spec).spec.groups if task.name == "ppo" else spec.groups
        yield from faults.crossed_teams(behaviour, spec, groups, remembers)
    yield from faults.unread_fields(learner)
    yield from faults.untrained_weights(learner, is_stock_task)
    yield from faults.lost_state(unsaved, faults.unsaved_state(learner))
    if is_repeatable:
        yield from faults.state_that_actors_lack(learner, behaviour)
    try:
        resumed.restore(snapshot)
    except (ValueError, LookupError) as error:
        yield f"a checkpoint of it cannot be loaded ({error}); make all networks and objects in __init__"
        return
    # A GPU's sums differ from one call to the next.
    if paddle.get_device() == "cpu" and [update(resumed, number) for number in (1, 2)] != unbroken:
        yield (
            "a resumed run would differ from an unbroken one; keep all state in attributes, and draw all "
            "chance from `rng`, from Paddle, or from a seeded NumPy Generator that is an attribute"
        )


def dry_run(task: Task, settings: Any, spec: EnvSpec, *, resuming: bool = False) -> None:
    """A run that has begun must be able to go on, so there a fault is only named."""
    owner = (
        " with ".join(f"{field} {name}" for field, name in settings.own_code.items()) or f"task {task.name}"
    )
    few = {"replay_buffer_size": 64, "memory_warmup_size": 4, "policy_delay": 1}
    small = settings.model_copy(update={name: n for name, n in few.items() if hasattr(settings, name)})
    small = small.model_copy(update={"facts": small.facts.model_copy(update={"data": None})})
    if spec.maps:
        MapsLearner(task, small, spec)  # refuses weights that depend on a map's sizes
    for fault in _faults(owner, task, *each_map(small, spec)[0]):
        if not resuming:
            raise UserError(f"{owner}: {fault}")
        _log.warning("%s: %s", owner, fault)
