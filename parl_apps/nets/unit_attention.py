"""Attention over `J` units of `F` features each, whose `K` outputs a unit are never stored."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets import unit_attention_kernels as kernels
from parl_apps.nets.autograd import call, suits_kernels
from parl_apps.nets.dense import Linear, bare_parameters
from parl_apps.nets.threads import row_spans, side_by_side, summed
from parl_apps.nets.unit_kernels import Present, blocks_for, find
from parl_apps.nets.workspace import copied, empty, zeros
from parl_apps.runtime.backend import paddle

_WORK_PER_UNIT = 512  # in multiply-adds that take as long


def presence(x_BJF: paddle.Tensor) -> paddle.Tensor:
    """How far each unit counts. A row of zeros is absent, and a little noise leaves it nearly so."""
    return x_BJF.square().sum(axis=2).clip(max=1)


class Attending:
    """The kernels' passes over the units of some rows."""

    def __init__(self, units: Present) -> None:
        self._units, self._presence_P = units, np.empty(len(units.x_PF), np.float32)
        self.count_B = np.empty(len(units.first_B) - 1, np.float32)
        kernels.weigh(units, self._presence_P, self.count_B)

    def forward(self, layer: kernels.Layer, query_BK: Floats, out_BK: Floats) -> None:
        self._given = self._units, self._presence_P, layer, blocks_for(self._units.n_units, out_BK.shape[1])
        self._kept = query_BK, out_BK, empty(*out_BK.shape)
        kernels.attend(*self._given, *self._kept)

    def backward(self, grad_BK: Floats, by_query_BK: Floats) -> tuple[Floats, Floats]:
        """Fills `by_query_BK`, and returns the gradient by the layer's weight and bias."""
        by_weight_FK, by_bias_1K = (zeros(*array.shape) for array in self._given[2])
        kernels.attend_backward(*self._given, self._kept, grad_BK, (by_weight_FK, by_bias_1K, by_query_BK))
        return by_weight_FK, by_bias_1K[0]


class UnitAttention(paddle.nn.Layer):
    """A weighted mean of the units' codes, so that neither their order nor their number changes its scale.

    Each of the `width` channels is a head, whose key and value are the unit's code there. By its query a
    head moves between the codes' mean and their largest. A unit whose code is zero is always present.
    """

    def __init__(self, n_features: int, width: int, *, rng: np.random.Generator | None = None) -> None:
        super().__init__()
        self.layer: paddle.nn.Layer = Linear(n_features, width, relu=True, rng=rng)

    def forward(self, x_BJF: paddle.Tensor, query_BK: paddle.Tensor) -> paddle.Tensor:
        parameters = bare_parameters([self.layer], 1)
        if parameters and suits_kernels(x_BJF, query_BK, *parameters) and self._fits(x_BJF, query_BK):
            return call(self._kernel, x_BJF, query_BK, *parameters, kept=[0])[0]
        code_BJK, limit = self.layer(x_BJF), float(kernels.LARGEST_SCORE)
        score_BJK = (float(kernels.SHARPNESS) * query_BK.unsqueeze(1) * code_BJK).clip(-limit, limit)
        weight_BJK = presence(x_BJF).unsqueeze(2) * score_BJK.exp()
        return (weight_BJK * code_BJK).sum(axis=1) / (1 + weight_BJK.sum(axis=1))

    def _fits(self, x_BJF: paddle.Tensor, query_BK: paddle.Tensor) -> bool:
        """The kernels check no index, and have no gradient by the units."""
        n_features, width = self.layer.weight.shape
        fits = x_BJF.stop_gradient and x_BJF.shape[2:] == [n_features]
        return fits and query_BK.shape == [x_BJF.shape[0], width]

    def _kernel(self, arrays: list[Floats], _: bool) -> Any:
        x_BJF, query_BK, weight_FK, bias_K = arrays
        (n_rows, n_units, n_features), out_BK = x_BJF.shape, empty(*query_BK.shape)
        layer = copied(weight_FK), bias_K[None]

        def forward(rows: slice) -> tuple[slice, Attending]:
            units = Present.room_for(rows.stop - rows.start, n_units, n_features)
            find(x_BJF.reshape(n_rows, -1)[rows], 0, n_features, -1, units)
            (attending := Attending(units)).forward(layer, query_BK[rows], out_BK[rows])
            return rows, attending

        pieces = side_by_side(forward, row_spans(n_rows, n_units * _WORK_PER_UNIT))

        def backward(grads: list[Floats], _: list[bool]) -> list[Floats | None]:
            by_query_BK = empty(*query_BK.shape)

            def through(piece: tuple[slice, Attending]) -> tuple[Floats, Floats]:
                return piece[1].backward(grads[0][piece[0]], by_query_BK[piece[0]])

            by_layer = summed(side_by_side(through, pieces))
            return [None, by_query_BK, *by_layer]

        return [out_BK], backward
