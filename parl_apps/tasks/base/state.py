"""What a Learner or an Algorithm has come to hold, found in its attributes so that none is forgotten.

That takes in the attributes of its layers. Its parts, such as a buffer or an optimiser, save themselves.
"""

import json
import logging
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from parl_apps.nets.flat_weights import is_flattened
from parl_apps.nets.trainable import Trainable
from parl_apps.replay.trajectory import Trajectory
from parl_apps.runtime.backend import paddle

_SEQUENCES = {"list": list, "tuple": tuple, "set": set}
_SCALARS = (type(None), bool, int, float, str)
_KEPT = {"kept": None}
"""Stands for a value that is saved elsewhere or never changes, so that the one built anew will do."""
_OF_EVERY_LAYER = {*vars(paddle.nn.Layer()), "metrics"}
_LIBRARIES = ("parl_apps", "paddle", "parl", "pydantic")
_log = logging.getLogger(__name__)


class _NotData(Exception):
    pass


def _packages(value: Any) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__[:-1]}


def _is_part(value: Any) -> bool:
    return hasattr(type(value), "snapshot") and hasattr(type(value), "restore")


def _is_plain_object(value: Any) -> bool:
    """Of a user's plain class, such as running statistics."""
    is_theirs = _packages(value).isdisjoint((*_LIBRARIES, *sys.stdlib_module_names))
    return is_theirs and hasattr(value, "__dict__") and not _is_part(value)


def _stored(value: Any) -> Any:
    """As a checkpoint can hold it: JSON with arrays, and a tag on whatever JSON would blur."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return value if isinstance(value, np.ndarray) else {"scalar": np.asarray(value)}
    if type(value) in _SCALARS:
        return value
    if type(value) is paddle.Tensor:
        return {"tensor": value.numpy()}
    if type(value) in _SEQUENCES.values():
        return {type(value).__name__: [_stored(item) for item in value]}
    if type(value) is deque:
        return {"deque": _stored([list(value), value.maxlen])}
    if isinstance(value, np.random.Generator):
        return {"generator": json.dumps(value.bit_generator.state, default=np.ndarray.tolist)}
    if type(value) is Trajectory:
        return {"trajectory": _stored(vars(value))}
    if isinstance(value, dict):
        return {"dict": [_stored(pair) for pair in value.items()]}
    if isinstance(value, paddle.nn.Layer | FunctionType | MethodType | type) or _is_part(value):
        return _KEPT
    if "parl_apps" in _packages(value) or (isinstance(value, paddle.Tensor) and is_flattened(value)):
        return _KEPT
    if _is_plain_object(value):
        return {"object": _stored(vars(value))}
    raise _NotData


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
    if tag in ("object", "kept"):
        if now is None:
            raise ValueError("an object that it holds must be made in __init__")
        if tag == "object":
            _revived(content, vars(now))
        return now
    if tag == "dict":
        now = now if isinstance(now, dict) else {}
        pairs = [(_revived(pair["tuple"][0]), pair["tuple"][1]) for pair in content]
        revived = {key: _revived(item, now.get(key)) for key, item in pairs}
        now.clear()
        now.update(revived)
        return now
    if tag == "deque":
        return deque(*_revived(content))
    if tag == "trajectory":
        return Trajectory(**_revived(content))
    earlier = list(now) if isinstance(now, list | tuple) else []
    return _SEQUENCES[tag](map(_revived, content, [*earlier, *[None] * len(content)]))


def members(
    values: dict[Any, Any], prefix: str = "", above: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """Each value by its path, and all that lies within lists, dicts and plain objects among them."""
    for name, value in values.items():
        if type(value) in _SCALARS or isinstance(value, np.ndarray | np.generic) or id(value) in above:
            continue
        yield f"{prefix}{name}", value
        inside = value if isinstance(value, dict) else vars(value) if _is_plain_object(value) else {}
        inside = dict(enumerate(value)) if type(value) in (list, tuple) else inside
        yield from members(inside, f"{prefix}{name}.", (*above, id(value)))


def own_attributes(layer: paddle.nn.Layer) -> dict[str, Any]:
    """Paddle files a tensor that is merely assigned among the buffers, and does not save it."""
    found = {name: value for name, value in vars(layer).items() if name not in _OF_EVERY_LAYER}
    if type(layer).__module__.startswith("paddle."):  # only a number is meant to be set, as a dropout's `p`
        return {name: value for name, value in found.items() if type(value) in _SCALARS}
    return found | {
        name: layer._buffers[name]
        for name in sorted(layer._non_persistable_buffer_names_set)
        if name in layer._buffers
    }


class Stateful:
    """Saves its parts, its layers, and numbers, arrays, tensors and plain objects or lists of them."""

    def parts(self) -> dict[str, Any]:
        return {path: value for path, value in members(self._own()) if _is_part(value)}

    def layers(self) -> dict[str, paddle.nn.Layer]:
        """Every layer that it holds, sublayers too, once each."""
        found: dict[int, tuple[str, paddle.nn.Layer]] = {}
        for path, value in members(self._own()):
            root = value.layer if isinstance(value, Trainable) else value
            if isinstance(root, paddle.nn.Layer):
                for name, layer in root.named_sublayers(path, include_self=True):
                    found.setdefault(id(layer), (name, layer))
        return dict(found.values())

    def _own(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_beginning"}

    def _attributes(self) -> dict[str, Any]:
        """Its own by name, and by path its layers', and whether each of their parameters is frozen."""
        found = self._own()
        for path, layer in self.layers().items():
            found |= {f"{path}.{name}": value for name, value in own_attributes(layer).items()}
        return found | {f"{path}.stop_gradient": p.stop_gradient for path, p in self._parameters().items()}

    def _parameters(self) -> dict[str, paddle.Tensor]:
        return {
            f"{path}.{name}": parameter
            for path, layer in self.layers().items()
            for name, parameter in layer.named_parameters(include_sublayers=False)
        }

    def note_beginning(self) -> None:
        """A value that never changes, such as one worked out from `steps`, is better worked out again."""
        self._beginning = {p: v for p, v in self._attributes().items() if type(v) in (*_SCALARS, tuple)}

    def changed_attributes(self) -> dict[str, Any]:
        """All that may have changed since it was built."""
        beginning = vars(self).get("_beginning", {})
        return {path: v for path, v in self._attributes().items() if beginning.get(path, _KEPT) is not v}

    def unsaved_attributes(self) -> dict[str, Any]:
        """Those that no checkpoint can hold. That does no harm so long as they never change."""
        saved = self._data()
        return {path: value for path, value in self.changed_attributes().items() if path not in saved}

    def _data(self) -> dict[str, Any]:
        data = {}
        for path, value in self.changed_attributes().items():
            with suppress(_NotData, RecursionError):
                data[path] = _stored(value)
        return data

    def _loose_tensors(self) -> dict[str, paddle.Tensor]:
        """Of its layers, but in no `Trainable`: running statistics, or a target network copied by hand."""
        return {
            f"{path}.{key}": tensor
            for path, layer in members(self._own())
            if isinstance(layer, paddle.nn.Layer)
            for key, tensor in layer.state_dict().items()
            if not is_flattened(tensor)
        }

    def snapshot(self) -> dict[str, Any]:
        """Valid until learning goes on."""
        beginning = vars(self).get("_beginning")
        if beginning and (late := [p for p in self._parameters() if f"{p}.stop_gradient" not in beginning]):
            _log.warning("%s was made after __init__, so a run cannot resume from this checkpoint", late[0])
        return {
            "parts": {path: part.snapshot() for path, part in self.parts().items()},
            "data": {path: stored for path, stored in self._data().items() if stored is not _KEPT},
            "tensors": {path: tensor.numpy() for path, tensor in self._loose_tensors().items()},
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        holders, now = {"": self, **self.layers(), **self._parameters()}, self._attributes()
        for path, stored in snapshot["data"].items():
            holder, _, name = path.rpartition(".")
            setattr(holders[holder], name, _revived(stored, now.get(path)))
        parts, loose = self.parts(), self._loose_tensors()
        for path, part in snapshot["parts"].items():
            parts[path].restore(part)
        for path, array in snapshot["tensors"].items():
            loose[path].set_value(array)

    def copied_snapshot(self) -> dict[str, Any]:
        return deepcopy(self.snapshot())
