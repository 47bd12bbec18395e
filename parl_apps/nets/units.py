"""One small layer over `J` units of `F` features each, whose `K` outputs a unit are never stored."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets import unit_kernels
from parl_apps.nets.autograd import call, suits_kernels
from parl_apps.nets.dense import Linear, bare_parameters
from parl_apps.nets.threads import row_spans, side_by_side, summed
from parl_apps.nets.unit_kernels import Present, blocks_for
from parl_apps.nets.workspace import copied, empty, zeros
from parl_apps.runtime.backend import paddle

_WORK_PER_UNIT = 256  # in multiply-adds that take as long


class UnitEncoder(paddle.nn.Layer):
    """A linear layer and a ReLU that all units share, so that their order cannot matter. A unit's code is
    their output times `scale`."""

    def __init__(
        self, n_features: int, width: int, *, scale: float = 1.0, rng: np.random.Generator | None = None
    ) -> None:
        super().__init__()
        self.layer, self.scale = Linear(n_features, width, relu=True, rng=rng), scale

    def forward(self, x_BJF: paddle.Tensor, query_BK: paddle.Tensor | None = None) -> paddle.Tensor:
        """The sum of the units' codes, `[B, K]`; or each one's product with the query, `[B, J]`."""
        parameters, query = bare_parameters([self.layer], 1), [] if query_BK is None else [query_BK]
        if parameters and suits_kernels(x_BJF, *parameters, *query) and self._fits(x_BJF, query_BK):
            return call(self._kernel, x_BJF, *parameters, *query)[0]
        code_BJK = self.layer(x_BJF)
        out = code_BJK.sum(axis=1) if query_BK is None else (code_BJK @ query_BK.unsqueeze(2)).squeeze(2)
        return out * self.scale

    def _fits(self, x_BJF: paddle.Tensor, query_BK: paddle.Tensor | None) -> bool:
        """The kernels check no index, and have no gradient by the units."""
        n_features, width = self.layer.weight.shape
        fits = x_BJF.stop_gradient and x_BJF.shape[2:] == [n_features]
        return fits and (query_BK is None or query_BK.shape == [x_BJF.shape[0], width])

    def _kernel(self, arrays: list[Floats], _: bool) -> Any:
        x_BJF, weight_FK, bias_K, *query = arrays
        (n_rows, n_units, n_features), width = x_BJF.shape, len(bias_K)
        layer = copied(weight_FK), bias_K[None], np.float32(self.scale)
        query_BK, out = query[0] if query else empty(0, width), empty(n_rows, n_units if query else width)

        def forward(rows: slice) -> tuple[slice, Present]:
            units, blocks = Present.room_for(len(out[rows]), n_units, n_features), blocks_for(n_units, width)
            unit_kernels.find(x_BJF.reshape(n_rows, -1)[rows], 0, n_features, -1, units)
            if query:
                unit_kernels.products(units, layer, blocks, query_BK[rows], out[rows])
            else:
                unit_kernels.sums(units, layer, blocks, out[rows])
            return rows, units

        pieces = side_by_side(forward, row_spans(n_rows, n_units * _WORK_PER_UNIT))

        def backward(grads: list[Floats], _: list[bool]) -> list[Floats | None]:
            by_query_BK = empty(*query_BK.shape)

            def through(piece: tuple[slice, Present]) -> tuple[Floats, Floats]:
                (rows, units), blocks, grad = piece, blocks_for(n_units, width), grads[0][piece[0]]
                if query:
                    units = Present.room_for(len(grad), n_units, n_features)
                    unit_kernels.keep_those_with_gradient(piece[1], grad, units)
                by_layer = zeros(n_features, width), zeros(1, width)
                unit_kernels.backward(
                    units, layer, blocks, query_BK[rows], grad, (*by_layer, by_query_BK[rows])
                )
                return by_layer

            by_weight_FK, by_bias_1K = summed(side_by_side(through, pieces))
            return [None, by_weight_FK, by_bias_1K[0], by_query_BK]

        return [out], backward
