"""The recurrence over a packed batch of episodes."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.nets import gru_kernels
from parl_apps.nets.autograd import call, suits_kernels
from parl_apps.nets.tensors import as_array
from parl_apps.nets.weights import draw_weights
from parl_apps.runtime.backend import paddle


def checked_packing(
    first_row_T: Any, x_BI: paddle.Tensor, hidden_BH: paddle.Tensor, input_size: int, hidden_size: int
) -> Array:
    """`first_row_T` as the kernels take it, since they check no index."""
    if first_row_T is None:
        first_row_T = np.array([0, x_BI.shape[0]], np.int64)
    else:
        first_row_T = np.array(as_array(first_row_T), np.int64)
        rows_T = first_row_T[1:] - first_row_T[:-1]
        if first_row_T[0] or rows_T[-1] < 1 or (rows_T[1:] > rows_T[:-1]).any():
            raise ValueError(
                "first_row_T must start at 0, and no step may have more rows than the one before"
            )
    needed = [[int(first_row_T[-1]), input_size], [int(first_row_T[1]), hidden_size]]
    if (given := [list(x_BI.shape), list(hidden_BH.shape)]) != needed:
        raise ValueError(
            f"expected an input and a hidden state of shapes {needed}, but got {given}; "
            "for whole episodes, pass first_row_T"
        )
    return first_row_T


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
        first_row_T = checked_packing(first_row_T, x_BI, hidden_BH, self.input_size, self.hidden_size)
        parameters = self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh
        if suits_kernels(x_BI, hidden_BH, parameters[0]):
            return call(partial(gru_kernels.unroll, first_row_T), x_BI, hidden_BH, *parameters, kept=[0])[0]
        return self._plain(x_BI, hidden_BH, first_row_T)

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
