"""Linear layers, alone and stacked, with their ReLUs folded in.

`I` counts a layer's inputs, `U` its units.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from parl_apps.nets import dense_kernels
from parl_apps.nets.tensors import (
    anchored,
    anchored_gradients,
    array_view,
    refuse_second_derivatives,
    suits_kernels,
    tensor_view,
)
from parl_apps.nets.weights import draw_weights
from parl_apps.runtime.backend import paddle


class _Stack(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, n_relus: int, tensors: list[paddle.Tensor]) -> paddle.Tensor:
        x_BI, *ctx.parameters = map(array_view, tensors[1:])
        ctx.input_wanted, ctx.n_relus = not tensors[1].stop_gradient, n_relus
        ctx.trace = dense_kernels.forward(x_BI, ctx.parameters, n_relus)
        return tensor_view(ctx.trace[-1])

    @staticmethod
    def backward(ctx: Any, grad: paddle.Tensor) -> Any:
        refuse_second_derivatives()
        by_input, grads = dense_kernels.backward(
            ctx.trace, ctx.parameters, ctx.n_relus, array_view(grad), ctx.input_wanted
        )
        return anchored_gradients([by_input, *grads])


def _through(x: paddle.Tensor, parameters: Sequence[paddle.Tensor], n_relus: int) -> paddle.Tensor:
    if not (suits_kernels(x, parameters[0]) and 0 not in x.shape and x.shape[-1] == parameters[0].shape[0]):
        for depth in range(len(parameters) // 2):
            x = paddle.nn.functional.linear(x, parameters[2 * depth], parameters[2 * depth + 1])
            x = paddle.nn.functional.relu(x) if depth < n_relus else x
        return x
    if x.ndim != 2:
        return _through(x.reshape([-1, x.shape[-1]]), parameters, n_relus).reshape([*x.shape[:-1], -1])
    if paddle.is_grad_enabled():
        return _Stack.apply(n_relus, anchored(x, *parameters))
    return tensor_view(dense_kernels.forward(array_view(x), [array_view(p) for p in parameters], n_relus)[-1])


class Linear(paddle.nn.Linear):
    """Paddle's layer, and a ReLU after it if asked.

    It starts within PyTorch's bounds, half as wide as Paddle's.
    """

    def __init__(
        self, n_inputs: int, n_outputs: int, *, relu: bool = False, rng: np.random.Generator | None = None
    ) -> None:
        super().__init__(n_inputs, n_outputs)
        self.relu = relu
        draw_weights(self, n_inputs**-0.5, rng)

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return _through(x, [self.weight, self.bias], int(self.relu))


class MLP(paddle.nn.Layer):
    """`sizes` runs from the inputs to the outputs. A ReLU follows every layer but the last, or that too."""

    def __init__(
        self, sizes: Sequence[int], *, relu: bool = False, rng: np.random.Generator | None = None
    ) -> None:
        super().__init__()
        self._n_relus = len(sizes) - 2 + relu
        for depth, (n_inputs, n_outputs) in enumerate(pairwise(sizes)):
            self.add_sublayer(str(depth), Linear(n_inputs, n_outputs, relu=depth < self._n_relus, rng=rng))

    @property
    def last(self) -> Linear:
        return list(self.children())[-1]

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        parameters = []
        for layer in self._sub_layers.values():
            parameters += [layer.weight, layer.bias]
        return _through(x, parameters, self._n_relus)
