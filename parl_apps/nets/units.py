"""One small layer over `J` units of `F` features each, whose `K` outputs a unit are never stored."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets import unit_kernels
from parl_apps.nets.columns import Columns
from parl_apps.nets.dense import Linear
from parl_apps.nets.tensors import (
    anchored,
    anchored_gradients,
    array_view,
    refuse_second_derivatives,
    suits_kernels,
    tensor_view,
)
from parl_apps.nets.threads import row_spans, side_by_side, summed
from parl_apps.nets.unit_kernels import Present, blocks_for
from parl_apps.nets.workspace import copied, empty, zeros
from parl_apps.runtime.backend import paddle

_WORK_PER_UNIT = 256  # in multiply-adds that take as long


@dataclass(frozen=True)
class UnitColumns:
    """Where a row lists units: `count` of `size` features from column `first`."""

    first: int
    count: int
    size: int
    first_mark: int = -1
    """Unless negative, the columns from here give each unit one more feature."""

    @property
    def n_features(self) -> int:
        return self.size + (self.first_mark >= 0)

    @cached_property
    def column_JF(self) -> Array:
        column_JF = self.first + np.arange(self.count * self.size).reshape(self.count, self.size)
        marks_J = self.first_mark + np.arange(self.count)
        return np.column_stack([column_JF, marks_J]) if self.first_mark >= 0 else column_JF

    @cached_property
    def picker(self) -> Columns:
        return Columns((0, self.column_JF.ravel().tolist()))


@dataclass(frozen=True)
class EntityColumns:
    """How a battle's input and actions divide among the units."""

    enemies: UnitColumns
    allies: UnitColumns
    own: list[int]
    healer: tuple[int, ...]
    first_target: int
    n_actions: int

    @property
    def moves(self) -> list[int]:
        """For each action, an output of the layer that values moves. All targets share its last."""
        return [min(action, self.first_target) for action in range(self.n_actions)]


class Units:
    """The units that some rows list, read once for all the encoders that look at them."""

    def __init__(self, input_BI: paddle.Tensor, columns: UnitColumns) -> None:
        self.input_BI, self.columns = input_BI, columns

    @cached_property
    def x_BJF(self) -> paddle.Tensor:
        return self.columns.picker(self.input_BI).reshape([-1, *self.columns.column_JF.shape])

    @cached_property
    def pieces(self) -> list[tuple[slice, Present]]:
        input_BI, columns = array_view(self.input_BI), self.columns

        def read(rows: slice) -> tuple[slice, Present]:
            units = Present.room_for(rows.stop - rows.start, columns.count, columns.n_features)
            unit_kernels.find(input_BI[rows], columns.first, columns.size, columns.first_mark, units)
            return rows, units

        return side_by_side(read, row_spans(len(input_BI), columns.count * _WORK_PER_UNIT))


class _Pass:
    def __init__(self, units: Units, scale: float, tensors: list[paddle.Tensor]) -> None:
        weight_FK, bias_K, *self._query = map(array_view, tensors)
        self._pieces, self._layer = units.pieces, (copied(weight_FK), bias_K[None], np.float32(scale))
        self._n_rows, self._n_units, self._width = units.input_BI.shape[0], units.columns.count, len(bias_K)

    def forward(self) -> paddle.Tensor:
        out = empty(self._n_rows, self._n_units if self._query else self._width)
        kernel = unit_kernels.products if self._query else unit_kernels.sums

        def through(piece: tuple[slice, Present]) -> None:
            (rows, units), blocks = piece, blocks_for(self._n_units, self._width)
            kernel(units, self._layer, blocks, *(query_BK[rows] for query_BK in self._query), out[rows])

        side_by_side(through, self._pieces)
        return tensor_view(out)

    def backward(self, grad: Floats) -> list[Floats]:
        query_BK = self._query[0] if self._query else empty(0, self._width)
        by_query_BK = empty(*query_BK.shape)

        def through(piece: tuple[slice, Present]) -> tuple[Floats, Floats]:
            (rows, units), blocks = piece, blocks_for(self._n_units, self._width)
            if self._query:
                units = Present.room_for(rows.stop - rows.start, self._n_units, units.x_PF.shape[1])
                unit_kernels.keep_those_with_gradient(piece[1], grad[rows], units)
            grads = zeros(*self._layer[0].shape), zeros(1, self._width)
            unit_kernels.backward(
                units, self._layer, blocks, query_BK[rows], grad[rows], (*grads, by_query_BK[rows])
            )
            return grads

        by_weight_FK, by_bias_1K = summed(side_by_side(through, self._pieces))
        return [by_weight_FK, by_bias_1K[0], *[by_query_BK] * len(self._query)]


class _Reduction(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, work: _Pass, tensors: list[paddle.Tensor]) -> paddle.Tensor:
        ctx.work = work
        return work.forward()

    @staticmethod
    def backward(ctx: Any, grad: paddle.Tensor) -> Any:
        refuse_second_derivatives()
        return anchored_gradients(ctx.work.backward(array_view(grad)))


class UnitEncoder(paddle.nn.Layer):
    """A linear layer and a ReLU that all units share, so that their order cannot matter. A unit's code is
    their output times `scale`."""

    def __init__(
        self, n_features: int, width: int, *, scale: float = 1.0, rng: np.random.Generator | None = None
    ) -> None:
        super().__init__()
        self.layer, self._scale = Linear(n_features, width, relu=True, rng=rng), scale

    def forward(self, x_BJF: paddle.Tensor | Units, query_BK: paddle.Tensor | None = None) -> paddle.Tensor:
        """The sum of the units' codes, `[B, K]`; or each one's product with the query, `[B, J]`."""
        tensors = [self.layer.weight, self.layer.bias, *([] if query_BK is None else [query_BK])]
        units = x_BJF
        if not isinstance(x_BJF, Units) and x_BJF.ndim == 3:
            units = Units(x_BJF.flatten(1), UnitColumns(0, *x_BJF.shape[1:]))
        if (
            isinstance(units, Units)
            and suits_kernels(units.input_BI, *tensors)
            and self._fits(units, query_BK)
        ):
            work = _Pass(units, self._scale, tensors)
            return _Reduction.apply(work, anchored(*tensors)) if paddle.is_grad_enabled() else work.forward()
        code_BJK = self.layer(x_BJF.x_BJF if isinstance(x_BJF, Units) else x_BJF)
        out = code_BJK.sum(axis=1) if query_BK is None else (code_BJK @ query_BK.unsqueeze(2)).squeeze(2)
        return out * self._scale

    def _fits(self, units: Units, query_BK: paddle.Tensor | None) -> bool:
        """The kernels check no index, and Paddle's own operations explain a mismatch."""
        (n_features, width), (n_rows, n_inputs) = self.layer.weight.shape, units.input_BI.shape
        fits = (
            units.input_BI.stop_gradient and n_rows * n_inputs > 0 and units.columns.n_features == n_features
        )
        fits = fits and units.columns.column_JF.max() < n_inputs
        return fits and (query_BK is None or query_BK.shape == [n_rows, width])
