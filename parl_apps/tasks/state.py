"""What a Learner or an Algorithm has come to hold, found in its attributes so that none is forgotten."""

from collections import deque
from copy import deepcopy
from typing import Any

import numpy as np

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
    if type(value) is dict:
        return {"dict": [_stored(pair) for pair in value.items()]}
    if type(value) is Trajectory:
        return {"trajectory": _stored(vars(value))}
    raise _NotData


def _revived(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored.copy() if isinstance(stored, np.ndarray) else stored
    ((tag, content),) = stored.items()
    if tag in ("scalar", "tensor"):
        return content[()] if tag == "scalar" else paddle.to_tensor(content)
    if tag == "deque":
        return deque(*_revived(content))
    if tag == "trajectory":
        return Trajectory(**_revived(content))
    return (dict if tag == "dict" else _SEQUENCES[tag])(map(_revived, content))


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
    """Saves its parts, and attributes that are numbers, arrays, tensors or lists of them."""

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
        return {"parts": parts, "data": data}

    def restore(self, snapshot: dict[str, Any]) -> None:
        parts = parts_of(self)
        for name, part in snapshot["parts"].items():
            parts[name].restore(part)
        vars(self).update({name: _revived(stored) for name, stored in snapshot["data"].items()})

    def copied_snapshot(self) -> dict[str, Any]:
        return deepcopy(self.snapshot())
