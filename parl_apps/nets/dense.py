"""Linear layers, alone and stacked, with their ReLUs folded in.

`I` counts a layer's inputs, `U` its units.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets import elementwise
from parl_apps.nets.matmul import matmul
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

_LARGEST_THIN_MATRIX = 2**16  # past this, BLAS gains more by repacking its operands than that costs


def _product(a_MK: Floats, b_KN: Floats, bias_N: Floats | None = None) -> Floats:
    start_1N = np.zeros((1, b_KN.shape[1]), np.float32) if bias_N is None else bias_N[None]
    if min(a_MK.size, b_KN.size, len(a_MK) * b_KN.shape[1]) > _LARGEST_THIN_MATRIX:
        return a_MK @ b_KN + start_1N
    out_MN = np.empty((len(a_MK), b_KN.shape[1]), np.float32)
    matmul(a_MK, np.ascontiguousarray(b_KN), start_1N, out_MN)
    return out_MN


def _trace(x_BI: Floats, parameters: Sequence[Floats], n_relus: int) -> list[Floats]:
    """The input, then each layer's output."""
    trace = [x_BI]
    for weight_IU, bias_U in zip(parameters[::2], parameters[1::2], strict=True):
        trace.append(_product(trace[-1], weight_IU, bias_U))
        if len(trace) <= n_relus + 1:
            elementwise.relu(trace[-1])
    return trace


class _Stack(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, n_relus: int, tensors: list[paddle.Tensor]) -> paddle.Tensor:
        x_BI, *ctx.parameters = map(array_view, tensors[1:])
        ctx.input_wanted, ctx.n_relus = not tensors[1].stop_gradient, n_relus
        ctx.trace = _trace(x_BI, ctx.parameters, n_relus)
        return tensor_view(ctx.trace[-1])

    @staticmethod
    def backward(ctx: Any, grad: paddle.Tensor) -> Any:
        refuse_second_derivatives()
        grad_BU, grads = array_view(grad).copy(), []
        for depth in reversed(range(len(ctx.trace) - 1)):
            if depth < ctx.n_relus:
                elementwise.relu_backward(ctx.trace[depth + 1], grad_BU)
            bias_grad_1U = np.zeros((1, grad_BU.shape[1]), np.float32)
            elementwise.add_rows(grad_BU, bias_grad_1U)
            grads += [bias_grad_1U[0], _product(ctx.trace[depth].T, grad_BU)]
            if depth or ctx.input_wanted:
                grad_BU = _product(grad_BU, ctx.parameters[2 * depth].T)
        return anchored_gradients([grad_BU if ctx.input_wanted else None, *reversed(grads)])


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
    return tensor_view(_trace(array_view(x), [array_view(p) for p in parameters], n_relus)[-1])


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
