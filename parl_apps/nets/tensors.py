"""Between Paddle's tensors and NumPy's arrays, without a copy where the CPU holds both."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.runtime.backend import paddle

# Paddle 3.3 wraps the constructor in Python that costs more than a small layer's arithmetic.
_fill_tensor = getattr(paddle, "original_init", paddle.Tensor.__init__)
_HOST = paddle.CPUPlace()


def on_host(tensor: paddle.Tensor) -> bool:
    """Everything that treats a GPU differently asks here."""
    return bool(tensor.place.is_cpu_place())


class _Memory:
    """Keeps a tensor alive for as long as an array looks at it."""

    def __init__(self, tensor: paddle.Tensor) -> None:
        self._tensor = tensor
        self.__array_interface__ = {
            "shape": tuple(tensor.shape),
            "typestr": "<f4",
            "data": (tensor.data_ptr(), False),
            "version": 3,
        }


def array_view(tensor: paddle.Tensor) -> Floats:
    """A float32 tensor on the CPU, copied only if it is not contiguous.

    A parameter keeps its view, which holds until it gets new memory, as from one of Paddle's initialisers.
    """
    address, array = tensor.__dict__.get("kept_view", (None, None))
    if address == tensor.data_ptr():
        return array
    if not tensor.is_contiguous():
        return np.asarray(_Memory(tensor.contiguous()))
    if type(tensor) is paddle.Tensor:
        return np.asarray(_Memory(tensor))
    tensor.kept_view = tensor.data_ptr(), np.asarray(_Memory(tensor.detach()))
    return tensor.kept_view[1]


def house(parameter: paddle.Tensor, array: Floats) -> None:
    """From now on the parameter lives in this array, and `array_view` gives that very one."""
    own = tensor_view(array)  # named, since `get_tensor` does not keep it alive
    parameter.get_tensor()._share_data_with(own.get_tensor())
    parameter.kept_view = parameter.data_ptr(), array


def tensor_view(array: Array) -> paddle.Tensor:
    """A tensor on a contiguous array's own memory."""
    tensor, is_persistent, shares_memory = paddle.Tensor.__new__(paddle.Tensor), False, True
    _fill_tensor(tensor, array, _HOST, is_persistent, shares_memory)  # keywords take a third longer
    return tensor


def as_tensor(array: Array | paddle.Tensor) -> paddle.Tensor:
    """On the current device. Flags become zeros and ones; on the CPU, other arrays keep their memory."""
    if not isinstance(array, np.ndarray):
        return array
    array = np.asarray(array, np.float32 if array.dtype == bool else None, order="C")
    if array.size and array.flags.writeable and paddle.in_dynamic_mode() and paddle.get_device() == "cpu":
        return tensor_view(array)
    return paddle.to_tensor(array)


def as_array(value: Any) -> Array:
    """A tensor's values, from any device and with no gradient; anything else as NumPy reads it."""
    if not isinstance(value, paddle.Tensor):
        return np.asarray(value)
    is_viewable = value.dtype == paddle.float32 and on_host(value) and 0 not in value.shape
    return array_view(value) if is_viewable else value.numpy()
