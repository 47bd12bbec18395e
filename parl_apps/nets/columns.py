"""Picking and joining the columns of tall matrices, at which Paddle's slices and `concat` are slow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets.elementwise import kernel
from parl_apps.nets.tensors import (
    anchored,
    anchored_gradients,
    array_view,
    refuse_second_derivatives,
    suits_kernels,
    tensor_view,
)
from parl_apps.runtime.backend import paddle


@kernel
def _add_columns(source_BI: Floats, from_J: Array, total_BU: Floats, to_J: Array) -> None:
    for b in range(len(source_BI)):
        for j in range(len(from_J)):
            total_BU[b, to_J[j]] += source_BI[b, from_J[j]]


class _Picking(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, columns: "Columns", tensors: list[paddle.Tensor]) -> paddle.Tensor:
        ctx.moves = columns.moves
        ctx.shapes = [None if tensor.stop_gradient else tensor.shape for tensor in tensors[1:]]
        return columns.by_kernel(tensors[1:])

    @staticmethod
    def backward(ctx: Any, grad: paddle.Tensor) -> Any:
        refuse_second_derivatives()
        grads = [None if shape is None else np.zeros(shape, np.float32) for shape in ctx.shapes]
        for (from_J, to_J), grad_BI in zip(ctx.moves, grads, strict=True):
            if grad_BI is not None:
                _add_columns(array_view(grad), to_J, grad_BI, from_J)
        return anchored_gradients(grads)


class Columns:
    """One matrix from several. Each part is where its columns begin, and which of its source's they are.

    Parts that overlap are added, and a column may be taken more than once.
    """

    def __init__(self, *parts: tuple[int, Sequence[int]]) -> None:
        self.width = max(first + len(taken) for first, taken in parts)
        self.moves = [
            (np.array(taken, np.uint32), np.arange(first, first + len(taken), dtype=np.uint32))
            for first, taken in parts
        ]
        self._least_widths = [max(taken) + 1 for _, taken in parts]

    def __call__(self, *sources: paddle.Tensor) -> paddle.Tensor:
        if not (suits_kernels(*sources) and self._fits(sources)):
            return paddle.add_n([self._placed(x, *move) for x, move in zip(sources, self.moves, strict=True)])
        if paddle.is_grad_enabled() and not all(source.stop_gradient for source in sources):
            return _Picking.apply(self, anchored(*sources))
        return self.by_kernel(sources)

    def by_kernel(self, sources: Sequence[paddle.Tensor]) -> paddle.Tensor:
        out_BU = np.zeros((sources[0].shape[0], self.width), np.float32)
        for source, (from_J, to_J) in zip(sources, self.moves, strict=True):
            _add_columns(array_view(source), from_J, out_BU, to_J)
        return tensor_view(out_BU)

    def _placed(self, x_BI: paddle.Tensor, from_J: Array, to_J: Array) -> paddle.Tensor:
        taken_BJ = paddle.index_select(x_BI, paddle.to_tensor(from_J.astype(np.int64)), axis=1)
        return paddle.nn.functional.pad(taken_BJ, [0, 0, int(to_J[0]), self.width - int(to_J[-1]) - 1])

    def _fits(self, sources: Sequence[paddle.Tensor]) -> bool:
        """The kernel checks no index, and Paddle's own operations explain a mismatch."""
        return all(
            x.ndim == 2 and x.shape[0] == sources[0].shape[0] > 0 and x.shape[1] >= least
            for x, least in zip(sources, self._least_widths, strict=True)
        )
