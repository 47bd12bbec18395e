"""Linear layers, alone and stacked, with their ReLUs folded in.

`I` counts a layer's inputs, `U` its units.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets import dense_kernels
from parl_apps.nets.autograd import call, is_bare, suits_kernels
from parl_apps.nets.rough import is_rough
from parl_apps.nets.weights import draw_weights
from parl_apps.runtime.backend import paddle


def _by_kernel(x: paddle.Tensor, parameters: Sequence[paddle.Tensor], n_relus: int) -> paddle.Tensor:
    def kernel(arrays: list[Floats], _: bool) -> Any:
        x_BI, *weights = arrays
        n_rows = x_BI.size // x_BI.shape[-1]
        trace = dense_kernels.forward(x_BI.reshape(-1, x_BI.shape[-1]), weights, n_relus, is_rough(n_rows))

        def backward(grads: list[Floats], wanted: list[bool]) -> list[Any]:
            grad_BU = grads[0].reshape(trace[-1].shape)
            by_x, *by_weights = dense_kernels.backward(
                trace, weights, n_relus, grad_BU, wanted[0], any(wanted[1:]), is_rough(n_rows)
            )
            return [by_x.reshape(x_BI.shape) if wanted[0] else None, *by_weights]

        return [trace[-1].reshape(*x_BI.shape[:-1], -1)], backward

    return call(kernel, x, *parameters, kept=[0] if 2 * n_relus == len(parameters) else [])[0]


def _fits(x: paddle.Tensor, weight_IU: paddle.Tensor) -> bool:
    """Paddle's own operations explain a mismatch."""
    return suits_kernels(x, weight_IU) and x.shape[-1:] == weight_IU.shape[:1]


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
        weight_IU, bias_U = self.weight, self.bias
        if _fits(x, weight_IU):
            return _by_kernel(x, [weight_IU, bias_U], int(self.relu))
        x = paddle.nn.functional.linear(x, weight_IU, bias_U)
        return paddle.nn.functional.relu(x) if self.relu else x


def bare_parameters(layers: Sequence[Any], n_relus: int) -> list[paddle.Tensor] | None:
    """Each layer's weight and bias, if all are bare `Linear`s, and only the first `n_relus` have a ReLU."""
    parameters: list[paddle.Tensor] = []
    for depth, layer in enumerate(layers):
        if not is_bare(layer, Linear) or layer.relu != (depth < n_relus):
            return None
        parameters += layer._parameters.values()
    return parameters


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
    def stack(self) -> list[Linear]:
        return list(self._sub_layers.values())

    @property
    def last(self) -> Linear:
        return self.stack[-1]

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        parameters = bare_parameters(self.stack, self._n_relus)
        if parameters and _fits(x, parameters[0]):
            return _by_kernel(x, parameters, self._n_relus)
        for layer in self.stack:
            x = layer(x)
        return x
