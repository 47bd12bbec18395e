"""The batch that an Algorithm's methods share."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.errors import UserError
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.runtime.backend import paddle


class Batch:
    """Named tensors. What is assigned to a field is what every later reader gets, the stock code included.

    An array becomes a tensor when it is first read as one, since most never leave NumPy.
    """

    def __init__(self, **fields: Any) -> None:
        vars(self).update(_fields=fields, _given={}, _unread=set())

    def __getattr__(self, name: str) -> Any:
        fields = vars(self).get("_fields", {})
        if name not in fields:
            raise AttributeError(f"the batch has no {name}; it has {', '.join(fields)}")
        self._unread.discard(name)
        if isinstance(fields[name], np.ndarray):
            fields[name] = as_tensor(fields[name])
        return fields[name]

    def __setattr__(self, name: str, value: Any) -> None:
        before = self._fields.get(name)
        given = self._given.setdefault(name, before)
        if isinstance(given, np.ndarray | paddle.Tensor):
            value = _like(given, value, name)
        self._fields[name] = value
        # Putting back what was there asks for no effect.
        (self._unread.discard if value is given else self._unread.add)(name)

    def array(self, name: str) -> Array:
        """The same field in NumPy, with no gradient, and copied only from a GPU."""
        self._unread.discard(name)
        return as_array(self._fields[name])

    def has_gradient(self, name: str) -> bool:
        return not getattr(self._fields[name], "stop_gradient", True)

    def detach(self) -> None:
        """Call between two losses: the first one's backward pass has used up what was computed for it."""
        self._fields.update(
            {name: self._fields[name].detach() for name in self._given if self.has_gradient(name)}
        )

    @property
    def unread(self) -> set[str]:
        """Fields that were assigned, and that nothing has read since."""
        return self._unread


def _like(given: Any, value: Any, name: str) -> paddle.Tensor:
    """A wrong shape would broadcast silently, or reach a kernel that checks no index."""
    shape = list(given.shape)
    if not isinstance(value, np.ndarray | paddle.Tensor) or list(value.shape) != shape:
        found = list(value.shape) if hasattr(value, "shape") else f"a {type(value).__name__}"
        raise UserError(f"batch.{name} must stay a tensor of {shape}, but was given {found}")
    tensor = paddle.to_tensor(value) if isinstance(value, np.ndarray) else value
    dtype = paddle.int64 if "int" in str(given.dtype).lower() else paddle.float32
    return tensor if tensor.dtype == dtype else tensor.astype(dtype)
