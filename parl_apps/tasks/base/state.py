"""What a Learner or an Algorithm has come to hold, found in its attributes so that none is forgotten."""

import json
import sys
from collections import deque
from copy import deepcopy
from typing import Any

import numpy as np

from parl_apps.nets.flat_weights import is_flattened
from parl_apps.replay.trajectory import Trajectory
from parl_apps.runtime.backend import paddle

_SEQUENCES = {"list": list, "tuple": tuple, "set": set}


class _NotData(Exception):
    pass


def _stored(value: Any) -> Any:
    """As a checkpoint can hold it: JSON with arrays, and a tag on whatever JSON would blur."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return value if isinstance(value, np.ndarray) else {"scalar": np.asarray(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is paddle.Tensor:
        return {"tensor": value.numpy()}
    if type(value) in _SEQUENCES.values():
        return {type(value).__name__: [_stored(item) for item in value]}
    if type(value) is deque:
        return {"deque": _stored([list(value), value.maxlen])}
    if isinstance(value, np.random.Generator):
        return {"generator": json.dumps(value.bit_generator.state)}
    if _is_users_own(value):
        return {"object": _stored(vars(value))}
    if isinstance(value, dict):
        return {"dict": [_stored(pair) for pair in value.items()]}
    if type(value) is Trajectory:
        return {"trajectory": _stored(vars(value))}
    raise _NotData


def _is_users_own(value: Any) -> bool:
    """An object of a plain class, such as running statistics."""
    packages = {kind.__module__.partition(".")[0] for kind in type(value).__mro__[:-1]}
    foreign = packages.isdisjoint(("parl_apps", "paddle", "parl", "pydantic", *sys.stdlib_module_names))
    return foreign and hasattr(value, "__dict__") and not hasattr(value, "snapshot")


def _revived(stored: Any, now: Any = None) -> Any:
    """What a checkpoint cannot name, such as a class, is kept from the value that is there `now`."""
    if not isinstance(stored, dict):
        return stored.copy() if isinstance(stored, np.ndarray) else stored
    ((tag, content),) = stored.items()
    if tag in ("scalar", "tensor"):
        return content[()] if tag == "scalar" else paddle.to_tensor(content)
    if tag == "generator":
        now = now or np.random.default_rng()
        now.bit_generator.state = json.loads(content)
        return now
    if tag == "object":
        if now is None:
            raise ValueError("an object that it holds must be made in __init__")
        _revived(content, vars(now))
        return now
    if tag == "dict":
        now = now if isinstance(now, dict) else {}
        pairs = [(_revived(pair["tuple"][0]), pair["tuple"][1]) for pair in content]
        revived = {key: _revived(item, now.get(key)) for key, item in pairs}
        now.clear()
        dict.update(now, revived)
        return now
    if tag == "deque":
        return deque(*_revived(content))
    if tag == "trajectory":
        return Trajectory(**_revived(content))
    earlier = (
        list(now) if isinstance(now, list | tuple) and len(now) == len(content) else [None] * len(content)
    )
    return _SEQUENCES[tag](map(_revived, content, earlier))


def parts_of(holder: Any) -> dict[str, Any]:
    """The attributes that have `snapshot` and `restore`, alone or in a list or a dict."""
    found = {}
    for name, value in vars(holder).items():
        inside = (
            dict(enumerate(value)) if type(value) in (list, tuple) else value if type(value) is dict else {}
        )
        for key, part in ((name, value), *((f"{name}.{key}", part) for key, part in inside.items())):
            if hasattr(part, "snapshot") and hasattr(part, "restore"):
                found[key] = part
    return found


class Stateful:
    """Saves its parts, its layers, and numbers, arrays, tensors and plain objects or lists of them."""

    def note_beginning(self) -> None:
        """A value that never changes, such as one worked out from `steps`, is better worked out again."""
        self._beginning = {n: v for n, v in vars(self).items() if type(v) in (bool, int, float, str, tuple)}

    def snapshot(self) -> dict[str, Any]:
        """Valid until learning goes on."""
        beginning = vars(self).get("_beginning", {})
        parts, data = {name: part.snapshot() for name, part in parts_of(self).items()}, {}
        for name, value in vars(self).items():
            if name != "_beginning" and not (name in beginning and beginning[name] is value):
                try:
                    data[name] = _stored(value)
                except _NotData:
                    continue
        loose = {name: tensor.numpy() for name, tensor in self._loose_tensors().items()}
        return {"parts": parts, "data": data, "tensors": loose}

    def _loose_tensors(self) -> dict[str, paddle.Tensor]:
        """Of its layers, but in no `Trainable`: running statistics, or a target network copied by hand."""
        return {
            f"{name}.{key}": tensor
            for name, layer in vars(self).items()
            if isinstance(layer, paddle.nn.Layer)
            for key, tensor in layer.state_dict().items()
            if not is_flattened(tensor)
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        parts = parts_of(self)
        for name, part in snapshot["parts"].items():
            parts[name].restore(part)
        for name, stored in snapshot["data"].items():
            vars(self)[name] = _revived(stored, vars(self).get(name))
        loose = self._loose_tensors()
        for name, array in snapshot.get("tensors", {}).items():
            loose[name].set_value(array)

    def copied_snapshot(self) -> dict[str, Any]:
        return deepcopy(self.snapshot())
