"""A linear layer with weights for every feature that a battle can have, of which a map shows some."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.autograd import Kernel
from parl_apps.nets.unit_columns import MAX_UNIT_TYPES, Columns
from parl_apps.nets.weights import draw_weights
from parl_apps.nets.workspace import copied
from parl_apps.runtime.backend import paddle

_SELDOM_SHOWN = ("shield", "x", "y")


class NamedLinear(paddle.nn.Layer):
    """It takes the weights' rows for the map's columns, so that no input is widened.

    Those of the unit types, and of what few maps show, start at zero, and stay so until a map shows them.
    """

    def __init__(
        self,
        features: Sequence[str],
        columns: Columns,
        width: int,
        *,
        relu: bool = False,
        rng: np.random.Generator | None = None,
    ) -> None:
        super().__init__()
        self.columns, self.relu = columns, relu
        self.weight = self.create_parameter([len(features) + MAX_UNIT_TYPES, width])
        self.bias = self.create_parameter([width], is_bias=True)
        draw_weights(self, 1.5 * len(features) ** -0.5, rng)
        is_usual_U = np.array([name not in _SELDOM_SHOWN for name in features] + [False] * MAX_UNIT_TYPES)
        self.weight.set_value(self.weight.numpy() * is_usual_U[:, None])

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        weight_FK, bias_K = self.weight.index_select(paddle.to_tensor(self.columns.feature_F)), self.bias
        for feature in self.columns.constant:
            bias_K = bias_K + self.weight[feature]
        x = paddle.nn.functional.linear(x, weight_FK, bias_K)
        return paddle.nn.functional.relu(x) if self.relu else x


def with_named_layers(kernel: Kernel, columns: Sequence[Columns], first: int = 0) -> Kernel:
    """From a kernel of plain linear layers to one that takes these layers' parameters, from input `first`."""
    places = [(first + 2 * i, np.array(each.feature_F), each.constant) for i, each in enumerate(columns)]

    def named(arrays: list[Floats], taped: bool) -> Any:
        taken = list(arrays)
        for at, feature_F, constant in places:
            taken[at] = copied(arrays[at].take(feature_F, axis=0))
            taken[at + 1] = sum((arrays[at][feature] for feature in constant), arrays[at + 1])
        outputs, plain_backward = kernel(taken, taped)

        def backward(by_outputs: list[Floats], wanted: list[bool]) -> list[Any]:
            grads: list[Any] = list(plain_backward(by_outputs, wanted))
            for at, feature_F, constant in places:
                by_weight_UK = np.zeros_like(arrays[at])
                by_weight_UK[feature_F], by_weight_UK[list(constant)] = grads[at], grads[at + 1]
                grads[at] = by_weight_UK
            return grads

        return outputs, backward

    return named
