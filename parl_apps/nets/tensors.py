"""Between Paddle's tensors and NumPy's arrays, and when a layer may leave Paddle for a kernel."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.errors import UserError
from parl_apps.runtime.backend import paddle

_plain = ContextVar("plain", default=False)
# Paddle 3.3 wraps the constructor in Python that costs more than a small layer's arithmetic.
_fill_tensor = getattr(paddle, "original_init", paddle.Tensor.__init__)


def on_host(tensor: paddle.Tensor) -> bool:
    """Everything that treats a GPU differently asks here."""
    return bool(tensor.place.is_cpu_place())


@contextmanager
def plain_forms() -> Iterator[None]:
    """Inside, every layer is made of Paddle's own operations, as it is on a GPU."""
    before = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(before)


def suits_kernels(*tensors: paddle.Tensor) -> bool:
    return (
        paddle.in_dynamic_mode()
        and not _plain.get()
        and all(on_host(tensor) and tensor.dtype == paddle.float32 for tensor in tensors)
    )


def refuse_second_derivatives() -> None:
    """Call in a kernel's backward pass, which Paddle would take for a constant."""
    if paddle.is_grad_enabled():
        raise UserError("the fast layers have no second derivative; call them inside `nets.plain_forms()`")


class _Anchor(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, *tensors: paddle.Tensor) -> paddle.Tensor:
        ctx.n_inputs = len(tensors)
        return tensor_view(np.zeros(1, np.float32))

    @staticmethod
    def backward(ctx: Any, _: paddle.Tensor) -> tuple[None, ...]:
        return (None,) * ctx.n_inputs


def anchored(*tensors: paddle.Tensor) -> list[paddle.Tensor]:
    """A kernel's inputs as one list, headed by a dummy that depends on them all.

    `paddle.grad` forbids a `PyLayer` to return gradients that were not asked for, and does not tell it which
    those are. Of a list, it looks only at the head.
    """
    return [_Anchor.apply(*tensors), *tensors]


def anchored_gradients(grads: Iterable[Floats | None]) -> tuple[list[paddle.Tensor | None]]:
    return ([None if grad is None else tensor_view(grad) for grad in (np.zeros(1, np.float32), *grads)],)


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
    """A float32 tensor on the CPU, copied only if it is not contiguous."""
    return np.asarray(_Memory(tensor if tensor.is_contiguous() else tensor.contiguous()))


def parameter_views(layer: paddle.nn.Layer) -> dict[str, Floats]:
    """They follow loaded weights, but not a `FlatWeights` that is made later."""
    return {name: array_view(parameter) for name, parameter in layer.named_parameters()}


def tensor_view(array: Floats) -> paddle.Tensor:
    """A tensor on a contiguous array's own memory."""
    tensor = paddle.Tensor.__new__(paddle.Tensor)
    _fill_tensor(tensor, value=array, place=paddle.CPUPlace(), zero_copy=True, stop_gradient=True)
    return tensor


def as_tensor(array: Array) -> paddle.Tensor:
    """On the current device. Flags become zeros and ones; on the CPU, floats keep their memory."""
    array = np.ascontiguousarray(array, np.float32 if array.dtype == bool else None)
    if array.dtype == np.float32 and array.size and array.flags.writeable and paddle.get_device() == "cpu":
        return tensor_view(array)
    return paddle.to_tensor(array)


class Tensors:
    """A batch whose arrays become tensors when first asked for."""

    def __init__(self, arrays: Any, **more: Any) -> None:
        self.arrays, self._more = arrays, more

    def __getattr__(self, name: str) -> Any:
        value = self._more[name] if name in self._more else getattr(self.arrays, name)
        if isinstance(value, np.ndarray):
            value = as_tensor(value)
        setattr(self, name, value)
        return value
