"""The recurrence over a packed batch of episodes."""

from itertools import pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets import gru_kernels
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


def _unroll(arrays: list[Floats], first_row_T: Array, taped_rows: int) -> tuple[Floats, Floats]:
    x_BI, start_BH, weight_ih, weight_hh, bias_ih, bias_hh = arrays
    size = start_BH.shape[1]
    plane_biases = np.concatenate([bias_ih, bias_hh[2 * size :]])
    plane_biases[: 2 * size] += bias_hh[: 2 * size]
    blocks = (weight.reshape(3, size, -1).swapaxes(1, 2).copy() for weight in (weight_ih, weight_hh))
    tape, hidden_BH = np.empty((4, taped_rows, size), np.float32), np.empty((len(x_BI), size), np.float32)
    gru_kernels.forward(
        x_BI, start_BH, first_row_T, (*blocks, plane_biases.reshape(4, 1, -1)), tape, hidden_BH
    )
    return hidden_BH, tape


class _Recurrence(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, first_row_T: Array, tensors: list[paddle.Tensor]) -> paddle.Tensor:
        ctx.arrays, ctx.first_row_T = [array_view(tensor) for tensor in tensors[1:]], first_row_T
        ctx.input_wanted = not tensors[1].stop_gradient
        ctx.hidden_BH, ctx.tape = _unroll(ctx.arrays, first_row_T, int(first_row_T[-1]))
        return tensor_view(ctx.hidden_BH)

    @staticmethod
    def backward(ctx: Any, grad_BH: paddle.Tensor) -> Any:
        refuse_second_derivatives()
        x_BI, start_BH, *weights = ctx.arrays[:4]
        size = start_BH.shape[1]
        blocks = tuple(weight.reshape(3, size, -1) for weight in weights)
        x_grad_BI = np.empty_like(x_BI if ctx.input_wanted else x_BI[:0])
        start_grad_BH = np.zeros_like(start_BH)
        grads = (*map(np.zeros_like, blocks), np.zeros((4, 1, size), np.float32))
        gru_kernels.backward(
            x_BI,
            start_BH,
            ctx.first_row_T,
            blocks,
            ctx.tape,
            ctx.hidden_BH,
            array_view(grad_BH),
            x_grad_BI,
            start_grad_BH,
            grads,
        )
        by_weights = [grad.reshape(3 * size, -1) for grad in grads[:2]]
        by_biases = [grads[2][planes].ravel() for planes in ([0, 1, 2], [0, 1, 3])]
        by_input = x_grad_BI if ctx.input_wanted else None
        return anchored_gradients([by_input, start_grad_BH, *by_weights, *by_biases])


class GRU(paddle.nn.Layer):
    """Paddle's `GRUCell`, with its formulas and its parameters' names, over any number of steps at once."""

    def __init__(self, input_size: int, hidden_size: int, *, rng: np.random.Generator | None = None) -> None:
        super().__init__()
        self.input_size, self.hidden_size = input_size, hidden_size
        self.weight_ih = self.create_parameter([3 * hidden_size, input_size])
        self.weight_hh = self.create_parameter([3 * hidden_size, hidden_size])
        self.bias_ih = self.create_parameter([3 * hidden_size], is_bias=True)
        self.bias_hh = self.create_parameter([3 * hidden_size], is_bias=True)
        draw_weights(self, hidden_size**-0.5, rng)

    def forward(
        self, x_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array | None = None
    ) -> paddle.Tensor:
        """The hidden state after each row.

        Step t is the rows from `first_row_T[t]` to `first_row_T[t + 1]`, which go on from the first rows of
        the step before; `hidden_BH` starts the first step. With no `first_row_T`, all rows are one step.
        """
        if not paddle.in_dynamic_mode():
            return self._step(self._projected(x_BI), hidden_BH)
        first_row_T = np.array([0, x_BI.shape[0]] if first_row_T is None else first_row_T, np.int64)
        self._check(x_BI, hidden_BH, first_row_T)
        tensors = (x_BI, hidden_BH, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        if not suits_kernels(*tensors[:3]):
            return self._plain(x_BI, hidden_BH, first_row_T)
        if paddle.is_grad_enabled():
            return _Recurrence.apply(first_row_T, anchored(*tensors))
        return tensor_view(_unroll([array_view(t) for t in tensors], first_row_T, hidden_BH.shape[0])[0])

    def _check(self, x_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array) -> None:
        """The kernels check no index."""
        rows_T = np.diff(first_row_T)
        if first_row_T[0] or rows_T.min() < 1 or (np.diff(rows_T) > 0).any():
            raise ValueError(
                "first_row_T must start at 0, and no step may have more rows than the one before"
            )
        needed = [[int(first_row_T[-1]), self.input_size], [int(rows_T[0]), self.hidden_size]]
        if (given := [list(x_BI.shape), list(hidden_BH.shape)]) != needed:
            raise ValueError(
                f"the GRU expected an input and a hidden state of shapes {needed}, but got {given}; "
                "for whole episodes, pass it first_row_T"
            )

    def _projected(self, x_BI: paddle.Tensor) -> paddle.Tensor:
        return paddle.matmul(x_BI, self.weight_ih, transpose_y=True) + self.bias_ih

    def _step(self, projected: paddle.Tensor, hidden_BH: paddle.Tensor) -> paddle.Tensor:
        recurrent = paddle.matmul(hidden_BH, self.weight_hh, transpose_y=True) + self.bias_hh
        (x_r, x_z, x_n), (h_r, h_z, h_n) = projected.split(3, axis=1), recurrent.split(3, axis=1)
        new_BH = paddle.tanh(x_n + paddle.nn.functional.sigmoid(x_r + h_r) * h_n)
        return new_BH + paddle.nn.functional.sigmoid(x_z + h_z) * (hidden_BH - new_BH)

    def _plain(self, x_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array) -> paddle.Tensor:
        states = []
        for projected in self._projected(x_BI).split([b - a for a, b in pairwise(first_row_T.tolist())]):
            hidden_BH = self._step(projected, hidden_BH[: projected.shape[0]])
            states.append(hidden_BH)
        return paddle.concat(states)
