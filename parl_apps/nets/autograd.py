"""How a layer leaves Paddle for a kernel, and still takes part in autograd."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.errors import UserError
from parl_apps.nets import tensors
from parl_apps.nets.tensors import array_view, tensor_view
from parl_apps.runtime.backend import paddle

Backward = Callable[[list[Any], list[bool]], Sequence[Floats | None]]
"""Given the gradient by each output, or None, and which inputs want one, gives the gradient by each input.
It may be called again, so it changes nothing that the forward pass left."""
Kernel = Callable[[list[Floats], bool], tuple[Sequence[Floats], Backward]]
"""Given the inputs, and whether a backward pass may follow, gives the outputs and that pass."""
Sink = Callable[[Floats], None]

_plain = ContextVar("plain", default=False)
_sinks = ContextVar[dict[int, Sink | None]]("sinks")
_NOTHING = tensor_view(np.zeros(1, np.float32))


@contextmanager
def plain_forms() -> Iterator[None]:
    """Inside, every layer is made of Paddle's own operations, as it is on a GPU."""
    before = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(before)


def suits_kernels(*given: paddle.Tensor) -> bool:
    if _plain.get() or not paddle.in_dynamic_mode():
        return False
    return all(tensors.on_host(x) and x.dtype == paddle.float32 and 0 not in x.shape for x in given)


def is_bare(layer: Any, kind: Any) -> bool:
    """Whether a kernel may stand in for a sublayer: not for one that was replaced, or that has a hook."""
    return type(layer) is kind and not (layer._forward_pre_hooks or layer._forward_post_hooks)


def backward_into(sinks: dict[int, Sink | None], loss: paddle.Tensor) -> None:
    """`loss.backward()`, but kernels hand their gradient by a parameter to its sink, found by its id.

    Passing through Paddle takes longer than computing most of them. A sink of None wants no gradient.
    """
    before = _sinks.set(sinks)
    try:
        loss.backward()
    finally:
        _sinks.reset(before)


def gradient_by(x: paddle.Tensor, total: paddle.Tensor) -> Floats:
    """Of one number, by a tensor that was made for this pass. It leaves gradients on the parameters too.

    `paddle.grad` would not, but then Paddle's layer normalisation, which a user's network may hold, is wrong.
    """
    total.backward()
    if x.grad is None:
        raise UserError("the network has no gradient by its input; do not detach that, or read it in NumPy")
    return x.grad.numpy()


class _Anchor(paddle.autograd.PyLayer):
    """A dummy that depends on all of a kernel's inputs, to head their list.

    `paddle.grad` forbids a `PyLayer` to return gradients that were not asked for, and does not tell it which
    those are. Of a list, it looks only at the head.
    """

    @staticmethod
    def forward(ctx: Any, *inputs: paddle.Tensor) -> paddle.Tensor:
        ctx.n_inputs = len(inputs)
        ctx.set_materialize_grads(False)
        return _NOTHING.detach()

    @staticmethod
    def backward(ctx: Any, _: paddle.Tensor) -> tuple[None, ...]:
        return (None,) * ctx.n_inputs


class _Call(paddle.autograd.PyLayer):
    @staticmethod
    def forward(
        ctx: Any, kernel: Kernel, kept: Sequence[int], count: int, anchored: list[paddle.Tensor]
    ) -> Any:
        """The inputs are the last `count` of the list."""
        ctx.set_materialize_grads(False)
        ctx.n_anchors, inputs = len(anchored) - count, anchored[-count:]
        ctx.inputs = [(id(x), not x.stop_gradient) for x in inputs]
        outputs, ctx.back = kernel([array_view(x) for x in inputs], True)
        results = tuple(map(tensor_view, outputs))
        needed = [*(x for x in inputs if type(x) is paddle.Tensor), *(results[i] for i in kept)]
        ctx.versions = [(x.detach(), x.inplace_version) for x in needed]
        return results

    @staticmethod
    def backward(ctx: Any, *by_outputs: paddle.Tensor | None) -> Any:
        if paddle.is_grad_enabled():  # Paddle would take the kernel's backward pass for a constant.
            raise UserError(
                "the fast layers have no second derivative; call them inside `nets.plain_forms()`"
            )
        if any(x.inplace_version != version for x, version in ctx.versions):
            raise UserError("a fast layer's input or output was changed in place; change a `clone()` of it")
        sinks = _sinks.get({})
        wanted = [learns and sinks.get(key, True) is not None for key, learns in ctx.inputs]
        by_inputs: list[paddle.Tensor | None] = [None] * len(wanted)
        if any(grad is not None for grad in by_outputs):
            grads = ctx.back([None if grad is None else array_view(grad) for grad in by_outputs], wanted)
            for i, (key, _) in enumerate(ctx.inputs):
                if wanted[i] and (sink := sinks.get(key)):
                    sink(grads[i])
                elif wanted[i]:
                    by_inputs[i] = tensor_view(np.ascontiguousarray(grads[i]))
        return ([_NOTHING.detach()] * ctx.n_anchors + by_inputs,)


def call(kernel: Kernel, *inputs: paddle.Tensor, kept: Sequence[int] = ()) -> Sequence[paddle.Tensor]:
    """The kernel's outputs, as differentiable tensors. Ask `suits_kernels` first.

    `kept` are the outputs that its backward pass reads.
    """
    if paddle.is_grad_enabled() and not all(x.stop_gradient for x in inputs):
        anchors = [_Anchor.apply(*inputs)] if len(inputs) > 1 else []
        return _Call.apply(kernel, kept, len(inputs), [*anchors, *inputs])
    return [tensor_view(output) for output in kernel([array_view(x) for x in inputs], False)[0]]
