"""Refusing a run that the machine cannot hold, and naming the settings that would shrink it."""

import math
from itertools import pairwise
from typing import Any

from parl_apps.adversaries.lookup import adversaries_of
from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.runtime.memory import addressable_bytes, available_bytes, describe_bytes
from parl_apps.settings import flag_for
from parl_apps.tasks.base.contract import Task
from parl_apps.training.maps import each_map

# Copies that are alive at one time, rounded up from what `benchmarks.reliability.sizes` measures.
_ROUND_COPIES = 6
_WEIGHT_COPIES = 20
_INPUT_COPIES = 4
_ACTIVATION_COPIES = 5
_FLOAT_BYTES = 4
_EPISODE_BYTES = 1000

_BUFFER, _ROUND, _NETWORKS = "the learner's buffer", "a round in transit", "the networks"
_UPDATE, _EVALUATION = "one update", "an evaluation"
_WIDTHS = ("hidden_sizes", "rnn_hidden_dim")
_ROUND_SIZE = ("round_steps", "envs_per_actor", "actors")
_SET_BY = {
    _BUFFER: ("replay_buffer_size", "replay_memory_mb", "memory_warmup_size", "envs_per_actor"),
    _ROUND: _ROUND_SIZE,
    _NETWORKS: _WIDTHS,
    _UPDATE: ("batch_size", *_WIDTHS, "envs_per_actor"),
    _EVALUATION: ("test_episodes", "final_episodes"),
}


def _estimate(task: Task, settings: Any, spec: EnvSpec) -> dict[str, float]:
    """The parts of a run's peak, beside its idle processes. A user's network counts as the stock one."""
    n_inputs, work = math.prod(spec.obs_shape), task.work(settings, spec)
    stored_obs_bytes = math.prod(spec.obs_shape[1:]) if spec.pixels else _FLOAT_BYTES * n_inputs
    step_bytes = spec.n_agents * (stored_obs_bytes + 5 * spec.n_actions + 12) + _FLOAT_BYTES * spec.state_size
    # Convolutions leave about a ninth of a picture's values.
    layers = (n_inputs // 9 if spec.pixels else n_inputs, *work.widths, spec.n_actions)
    n_weights = work.n_networks * sum(inputs * outputs for inputs, outputs in pairwise(layers))
    floats_a_row = _INPUT_COPIES * n_inputs * (1 + spec.pixels) + _ACTIVATION_COPIES * sum(layers[1:])
    try:
        buffer_bytes: float = task.memory_bytes(settings, spec)
        buffer_bytes += sum(kind.checked_bytes(task, settings, spec) for kind in adversaries_of(settings))
    except MemoryError:
        buffer_bytes = math.inf
    return {
        _BUFFER: buffer_bytes,
        _ROUND: _ROUND_COPIES * settings.n_slots * (settings.round_steps + 1) * step_bytes,
        _NETWORKS: _FLOAT_BYTES * _WEIGHT_COPIES * n_weights,
        _UPDATE: _FLOAT_BYTES * (work.rows + settings.n_slots * spec.n_agents) * floats_a_row,
        _EVALUATION: _EPISODE_BYTES * max(settings.test_episodes, settings.final_episodes),
    }


def _flags_behind(part: str, settings: Any) -> list[str]:
    """Each with its value, so that one which is out of scale stands out."""
    names: tuple[str, ...] = _SET_BY[part]
    if part in (_BUFFER, _UPDATE) and not hasattr(settings, "batch_size"):  # it learns from whole rounds
        names += _ROUND_SIZE
    values = {name: getattr(settings, name, None) for name in names}
    return [
        f"{flag_for(name)} (now {' '.join(map(str, value)) if isinstance(value, tuple) else f'{value:,}'})"
        for name, value in values.items()
        if value
    ]


def checked_memory_bytes(task: Task, settings: Any, spec: EnvSpec) -> int:
    by_map = [_estimate(task, *each) for each in each_map(settings, spec)]
    parts = {part: max(each[part] for each in by_map) for part in by_map[0]}
    parts[_BUFFER] = sum(each[_BUFFER] for each in by_map)
    needed, room = sum(parts.values()), min(available_bytes(), addressable_bytes())
    if needed <= room:
        return int(needed)
    amount = f"up to {describe_bytes(needed)} of" if math.isfinite(needed) else "too much"
    largest = max(parts, key=parts.__getitem__)
    if largest == _BUFFER and (data := settings.facts.data) and 2 * data.packed_bytes > parts[largest]:
        raise UserError(
            f"{settings.dataset} is too large: with it the run needs {amount} memory, but "
            f"{describe_bytes(room)} is available; learn from fewer episodes"
        )
    raise UserError(
        f"{task.name} on {spec.name} needs {amount} memory, but {describe_bytes(room)} is available; "
        f"the largest part is {largest}, so lower {' or '.join(_flags_behind(largest, settings))}"
    )
