"""One small layer over `J` units of `F` features each, whose `K` outputs a unit are never stored."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.dense import Linear
from parl_apps.nets.elementwise import ZERO, add_rows, kernel
from parl_apps.nets.matmul import matmul
from parl_apps.nets.tensors import (
    anchored,
    anchored_gradients,
    array_view,
    refuse_second_derivatives,
    suits_kernels,
    tensor_view,
)
from parl_apps.runtime.backend import paddle

_UNITS_AT_ONCE = 128  # so that their outputs stay in the first-level cache


@kernel
def _forward(x_BJF: Floats, weight_FK: Floats, bias_1K: Floats, query_BK: Floats, out: Floats) -> None:
    """With no queries, `out` gains the sums; else it takes each unit's product with its row's query."""
    n_rows, n_units, n_features = x_BJF.shape
    width, stride = weight_FK.shape[1], max(1, _UNITS_AT_ONCE // n_units)
    block = np.empty((stride * n_units, width), np.float32)
    for first in range(0, n_rows, stride):
        stop = min(first + stride, n_rows)
        matmul(
            x_BJF[first:stop].reshape(-1, n_features), weight_FK, bias_1K, block[: (stop - first) * n_units]
        )
        for b in range(first, stop):
            for j in range(n_units):
                at = (b - first) * n_units + j
                if len(query_BK):
                    total = ZERO
                    for k in range(width):
                        total += query_BK[b, k] * (block[at, k] if block[at, k] > 0 else ZERO)
                    out[b, j] = total
                else:
                    for k in range(width):
                        out[b, k] += block[at, k] if block[at, k] > 0 else ZERO


@kernel
def _backward(
    x_BJF: Floats,
    weight_FK: Floats,
    bias_1K: Floats,
    query_BK: Floats,
    grad: Floats,
    grads: tuple[Floats, ...],
) -> None:
    (n_rows, n_units, n_features), (by_weight, by_bias, by_query) = x_BJF.shape, grads
    width, stride = weight_FK.shape[1], max(1, _UNITS_AT_ONCE // n_units)
    block, by_block = np.empty((2, stride * n_units, width), np.float32)
    for first in range(0, n_rows, stride):
        stop = min(first + stride, n_rows)
        x, count = x_BJF[first:stop].reshape(-1, n_features), (stop - first) * n_units
        matmul(x, weight_FK, bias_1K, block[:count])
        for b in range(first, stop):
            for j in range(n_units):
                at = (b - first) * n_units + j
                if len(query_BK):
                    g = grad[b, j]
                    for k in range(width):
                        by_query[b, k] += g * (block[at, k] if block[at, k] > 0 else ZERO)
                    for k in range(width):
                        passed = g * query_BK[b, k]
                        by_block[at, k] = passed if block[at, k] > 0 else ZERO
                else:
                    for k in range(width):
                        passed = grad[b, k]
                        by_block[at, k] = passed if block[at, k] > 0 else ZERO
        matmul(x.T, by_block[:count], by_weight, by_weight)
        add_rows(by_block[:count], by_bias)


def _arrays(x_BJF: paddle.Tensor, tensors: list[paddle.Tensor]) -> tuple[Floats, ...]:
    weight_FK, bias_K, *query = map(array_view, tensors)
    return array_view(x_BJF), weight_FK, bias_K[None], query[0] if query else weight_FK[:0]


def _reduced(x_BJF: Floats, weight_FK: Floats, bias_1K: Floats, query_BK: Floats) -> paddle.Tensor:
    out = np.zeros((len(x_BJF), x_BJF.shape[1] if len(query_BK) else weight_FK.shape[1]), np.float32)
    _forward(x_BJF, weight_FK, bias_1K, query_BK, out)
    return tensor_view(out)


class _Reduction(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, arrays: tuple[Floats, ...], tensors: list[paddle.Tensor]) -> paddle.Tensor:
        ctx.arrays = arrays
        return _reduced(*ctx.arrays)

    @staticmethod
    def backward(ctx: Any, grad: paddle.Tensor) -> Any:
        refuse_second_derivatives()
        by_weight, by_bias, by_query = grads = tuple(map(np.zeros_like, ctx.arrays[1:]))
        x_BJF, weight_FK, bias_1K, query_BK = ctx.arrays
        _backward(x_BJF, weight_FK, bias_1K, query_BK, array_view(grad), grads)
        return anchored_gradients([by_weight, by_bias[0], *([by_query] if len(by_query) else [])])


class UnitEncoder(paddle.nn.Layer):
    """A linear layer and a ReLU that all units share, so that their order cannot matter."""

    def __init__(self, n_features: int, width: int, *, rng: np.random.Generator | None = None) -> None:
        super().__init__()
        self.layer = Linear(n_features, width, relu=True, rng=rng)

    def forward(self, x_BJF: paddle.Tensor, query_BK: paddle.Tensor | None = None) -> paddle.Tensor:
        """The sum of the units' codes, `[B, K]`; or each one's product with the query, `[B, J]`."""
        tensors = [self.layer.weight, self.layer.bias, *([] if query_BK is None else [query_BK])]
        if not (suits_kernels(x_BJF, *tensors) and x_BJF.stop_gradient and self._fits(x_BJF, query_BK)):
            code_BJK = self.layer(x_BJF)
            return code_BJK.sum(axis=1) if query_BK is None else (code_BJK @ query_BK.unsqueeze(2)).squeeze(2)
        arrays = _arrays(x_BJF, tensors)
        return _Reduction.apply(arrays, anchored(*tensors)) if paddle.is_grad_enabled() else _reduced(*arrays)

    def _fits(self, x_BJF: paddle.Tensor, query_BK: paddle.Tensor | None) -> bool:
        """The kernels check no index, and Paddle's own operations explain a mismatch."""
        n_features, width = self.layer.weight.shape
        fits = x_BJF.ndim == 3 and x_BJF.size > 0 and x_BJF.shape[2] == n_features
        return fits and (query_BK is None or query_BK.shape == [x_BJF.shape[0], width])
