"""Refusing a run that the machine cannot hold, and finding the settings at fault."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from parl_apps.envs.contract import EnvSpec
from parl_apps.errors import UserError
from parl_apps.runtime.memory import addressable_bytes, available_bytes, describe_bytes
from parl_apps.settings import flag_for
from parl_apps.tasks.base.contract import Task

# Copies that are alive at one time, rounded up from what `benchmarks.reliability.sizes` measures.
_ROUND_COPIES = 6
_WEIGHT_COPIES = 20
_INPUT_COPIES = 4
_ACTIVATION_COPIES = 5
_FLOAT_BYTES = 4
_EPISODE_BYTES = 1000
_CUT = "max_episode_steps"

Sizes = dict[str, Any]
"""Settings that are a whole number, or a tuple of them."""


def needed_bytes(task: Task, settings: Any, spec: EnvSpec) -> float:
    """A run's peak, beside what its processes take when idle. A user's network counts as the stock one."""
    n_inputs, work = math.prod(spec.obs_shape), task.work(settings, spec)
    stored_obs_bytes = math.prod(spec.obs_shape[1:]) if spec.pixels else _FLOAT_BYTES * n_inputs
    step_bytes = spec.n_agents * (stored_obs_bytes + 5 * spec.n_actions + 12) + _FLOAT_BYTES * spec.state_size
    # Convolutions leave about a ninth of a picture's values.
    layers = (n_inputs // 9 if spec.pixels else n_inputs, *work.widths, spec.n_actions)
    n_weights = work.n_networks * sum(inputs * outputs for inputs, outputs in pairwise(layers))
    floats_a_row = _INPUT_COPIES * n_inputs * (1 + spec.pixels) + _ACTIVATION_COPIES * sum(layers[1:])
    try:
        buffer_bytes = task.memory_bytes(settings, spec)
    except MemoryError:
        return math.inf
    return (
        buffer_bytes
        + _ROUND_COPIES * settings.n_slots * (settings.round_steps + 1) * step_bytes
        + _FLOAT_BYTES * (_WEIGHT_COPIES * n_weights)
        + _FLOAT_BYTES * (work.rows + settings.n_slots * spec.n_agents) * floats_a_row
        + _EPISODE_BYTES * max(settings.test_episodes, settings.final_episodes)
    )


def _each(size: Any, change: Callable[[int], int]) -> Any:
    return tuple(map(change, size)) if isinstance(size, tuple) else change(size)


def _total(size: Any) -> int:
    return sum(size) if isinstance(size, tuple) else size


def _next_lower(count: int) -> int:
    """About half, in round figures."""
    half = max(1, count // 2)
    return half if count < 2**17 and count.bit_count() == 1 else int(float(f"{half:.1g}"))


def _lowered(given: Sizes, floors: Sizes, fits: Callable[[Sizes], bool]) -> Sizes:
    """Values that fit for as few settings as will do, or none if even `floors` are too much.

    From the floors, each setting goes back to its value if there is room, those first that are nearest.
    """
    if not fits(floors):
        return {}
    at_fault = dict(floors)
    for name in sorted(floors, key=lambda name: _total(given[name]) / _total(floors[name])):
        if fits(others := {other: size for other, size in at_fault.items() if other != name}):
            at_fault = others
    lowered = {name: given[name] for name in at_fault}
    while not fits(lowered):
        halves = {name: _each(size, _next_lower) for name, size in lowered.items()}
        lowered = {name: max(halves[name], floors[name], key=_total) for name in lowered}
    return lowered


def _as_flags(sizes: Mapping[str, Any]) -> str:
    values = {name: size if isinstance(size, tuple) else (size,) for name, size in sizes.items()}
    return " and ".join(f"{flag_for(name)} to {' '.join(map(str, values[name]))}" for name in values)


def _mend(task: Task, settings: Any, spec: EnvSpec, room: float) -> str:
    def fits(changes: Sizes) -> bool:
        game = replace(spec, max_steps=changes.get(_CUT, spec.max_steps))
        return needed_bytes(task, settings.model_copy(update=changes), game) <= room

    given = {
        name: value
        for name, value in settings
        if name != _CUT
        and value
        and all(type(count) is int and count > 0 for count in (value if type(value) is tuple else [value]))
    }
    usual = {name: type(settings).model_fields[name].default for name in given}
    unusual = {
        name: usual[name]
        for name, value in given.items()
        if type(usual[name]) is type(value) and 0 < _total(usual[name]) < _total(value)
    }
    least = {name: _each(value, lambda _: 1) for name, value in given.items()}
    mends = [_lowered(given, unusual, fits) or _lowered(given, least, fits)]
    if not mends[0].keys() & unusual.keys() or settings.max_episode_steps:
        mends.append(_lowered({_CUT: spec.max_steps}, {_CUT: 10}, fits))
    if not any(mends):
        return "no setting brings it that low"
    return "lower " + ", or else ".join(_as_flags(mend) for mend in mends if mend)


def checked_memory_bytes(task: Task, settings: Any, spec: EnvSpec) -> int:
    needed, room = needed_bytes(task, settings, spec), min(available_bytes(), addressable_bytes())
    if needed <= room:
        return int(needed)
    amount = f"up to {describe_bytes(needed)} of" if math.isfinite(needed) else "too much"
    raise UserError(
        f"{task.name} on {spec.name} needs {amount} memory, but {describe_bytes(room)} is available; "
        + _mend(task, settings, spec, 0.8 * room)
    )
