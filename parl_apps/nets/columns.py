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
from parl_apps.nets.threads import row_spans, side_by_side
from parl_apps.nets.workspace import empty
from parl_apps.runtime.backend import paddle
from parl_apps.runtime.lanes import WIDTH, load, splat, store, total_of

_ROWS_AT_ONCE = 32
_WORK_PER_COLUMN = 16  # in multiply-adds that take as long


@kernel
def add_runs(source_BI: Floats, runs: Array, total_BU: Floats) -> None:
    """A run is a length, then a first column and a step of 1 or 0 in the source, then those in the total."""
    for top in range(0, len(source_BI), _ROWS_AT_ONCE):
        for run in range(len(runs)):
            length, i, i_step, u, u_step = (
                runs[run, 0],
                runs[run, 1],
                runs[run, 2],
                runs[run, 3],
                runs[run, 4],
            )
            for j in range(0, length, WIDTH):
                for b in range(top, min(top + _ROWS_AT_ONCE, len(source_BI))):
                    taken = load(source_BI, b, i + j, length - j) if i_step else splat(source_BI[b, i])
                    if u_step:
                        store(total_BU, b, u + j, load(total_BU, b, u + j, length - j) + taken, length - j)
                    else:
                        total_BU[b, u] += total_of(taken)


def _runs(first: int, taken: Sequence[int]) -> Array:
    runs: list[list[int]] = []
    for j, column in enumerate(taken):
        step = column - taken[j - 1]
        if j and step in (0, 1) and (runs[-1][0] == 1 or runs[-1][2] == step):
            runs[-1][0], runs[-1][2] = runs[-1][0] + 1, step
        else:
            runs.append([1, column, 1, first + j, 1])
    return np.array(runs)


def _added(shape: Sequence[int], parts: Sequence[tuple[Floats, Array]]) -> Floats:
    total_BU = empty(*shape)

    def add(rows: slice) -> None:
        total_BU[rows] = 0
        for source_BI, runs in parts:
            add_runs(source_BI[rows], runs, total_BU[rows])

    side_by_side(add, row_spans(shape[0], _WORK_PER_COLUMN * shape[1]))
    return total_BU


class _Picking(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, columns: "Columns", tensors: list[paddle.Tensor]) -> paddle.Tensor:
        ctx.runs = columns.runs
        ctx.shapes = [None if tensor.stop_gradient else tensor.shape for tensor in tensors[1:]]
        return columns.by_kernel(tensors[1:])

    @staticmethod
    def backward(ctx: Any, grad: paddle.Tensor) -> Any:
        refuse_second_derivatives()
        return anchored_gradients(
            shape and _added(shape, [(array_view(grad), runs[:, [0, 3, 4, 1, 2]].copy())])
            for shape, runs in zip(ctx.shapes, ctx.runs, strict=True)
        )


class Columns:
    """One matrix from several. Each part is where its columns begin, and which of its source's they are.

    Parts that overlap are added, and a column may be taken more than once.
    """

    def __init__(self, *parts: tuple[int, Sequence[int]], width: int | None = None) -> None:
        self.width = width or max(first + len(taken) for first, taken in parts)
        self._parts, self.runs = parts, [_runs(*part) for part in parts]
        self._least_widths = [max(taken) + 1 for _, taken in parts]

    def __call__(self, *sources: paddle.Tensor) -> paddle.Tensor:
        if not (suits_kernels(*sources) and self._fits(sources)):
            # Paddle's export rewrites `zip`, into one that cannot be strict.
            return paddle.add_n([self._placed(sources[i], *part) for i, part in enumerate(self._parts)])
        if paddle.is_grad_enabled() and not all(source.stop_gradient for source in sources):
            return _Picking.apply(self, anchored(*sources))
        return self.by_kernel(sources)

    def by_kernel(self, sources: Sequence[paddle.Tensor]) -> paddle.Tensor:
        parts = list(zip(map(array_view, sources), self.runs, strict=True))
        return tensor_view(_added((sources[0].shape[0], self.width), parts))

    def _placed(self, x_BI: paddle.Tensor, first: int, taken: Sequence[int]) -> paddle.Tensor:
        taken_BJ = paddle.index_select(x_BI, paddle.to_tensor(np.array(taken, np.int64)), axis=1)
        return paddle.nn.functional.pad(taken_BJ, [0, 0, first, self.width - first - len(taken)])

    def _fits(self, sources: Sequence[paddle.Tensor]) -> bool:
        """The kernel checks no index, and Paddle's own operations explain a mismatch."""
        return all(
            x.ndim == 2 and x.shape[0] == sources[0].shape[0] > 0 and x.shape[1] >= least
            for x, least in zip(sources, self._least_widths, strict=True)
        )
