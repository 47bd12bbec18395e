"""Teammates attending to each other. Rows come as whole teams of `N`, and `hears_BN` is 1 where a row
hears that member of its team. A row has `W` weights: `N` for each head."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets import attention_kernels, message_kernels, recurrent_kernels
from parl_apps.nets.autograd import call, is_bare, suits_kernels
from parl_apps.nets.dense import Linear, bare_parameters
from parl_apps.nets.gru import GRU, checked_packing
from parl_apps.nets.recurrent_agent import RecurrentAgent
from parl_apps.nets.tensors import array_view, as_array
from parl_apps.nets.workspace import empty
from parl_apps.runtime.backend import paddle

KEY_SIZE = 16
_UNHEARD = -1e9


def _check_teams(x_BH: paddle.Tensor, hears_BN: paddle.Tensor) -> None:
    """The kernels check no index."""
    if hears_BN is None:
        raise ValueError("hears_BN is None; a network is given it only if its forward names hears_BN")
    if paddle.in_dynamic_mode() and not (
        x_BH.ndim == hears_BN.ndim == 2
        and x_BH.shape[0] == hears_BN.shape[0]
        and x_BH.shape[0] % hears_BN.shape[1] == 0
    ):
        raise ValueError(
            "expected [rows, width] and hears_BN of [rows, agents], in whole teams, "
            f"but got {list(x_BH.shape)} and {list(hears_BN.shape)}"
        )


def _packed_teams(
    first_row_T: Any, x_BI: paddle.Tensor, hidden_BH: paddle.Tensor, hears_BN: paddle.Tensor, *sizes: int
) -> Array:
    _check_teams(x_BI, hears_BN)
    first_row_T = checked_packing(first_row_T, x_BI, hidden_BH, *sizes)
    if np.count_nonzero(first_row_T % hears_BN.shape[1]):
        raise ValueError("every step of first_row_T must hold whole teams")
    return first_row_T


def _plain(given: Any, hears_BN: paddle.Tensor, heads: int) -> tuple[paddle.Tensor, paddle.Tensor]:
    """What each row hears, and its weights. `R` counts teams, and `J` heads."""
    n = hears_BN.shape[1]
    query_RJNK, key_RJNK, value_RJNV = (
        x.reshape([-1, n, heads, x.shape[1] // heads]).transpose([0, 2, 1, 3]) for x in given
    )
    hears_R1NN = (hears_BN > 0).astype("float32").reshape([-1, 1, n, n])
    score_RJNN = paddle.matmul(query_RJNK, key_RJNK, transpose_y=True) * key_RJNK.shape[3] ** -0.5
    weight_RJNN = paddle.nn.functional.softmax(score_RJNN + _UNHEARD * (1 - hears_R1NN)) * hears_R1NN
    heard_BV = (weight_RJNN @ value_RJNV).transpose([0, 2, 1, 3]).reshape([-1, given[2].shape[1]])
    return heard_BV, weight_RJNN.transpose([1, 3, 0, 2]).reshape([heads * n, -1])


def attention(
    query_BK: paddle.Tensor,
    key_BK: paddle.Tensor,
    value_BV: paddle.Tensor,
    hears_BN: paddle.Tensor,
    heads: int = 1,
) -> paddle.Tensor:
    """Scaled dot-product attention over the rows that each row hears. One that hears nobody gets zeros."""
    given = query_BK, key_BK, value_BV
    for x in given:
        _check_teams(x, hears_BN)
    if query_BK.shape[1] != key_BK.shape[1] or key_BK.shape[1] % heads or value_BV.shape[1] % heads:
        raise ValueError(f"queries and keys need one width, and {heads} heads must divide it and the values'")
    if not suits_kernels(*given, hears_BN):
        return _plain(given, hears_BN, heads)[0]
    weight_WB = empty(heads * hears_BN.shape[1], hears_BN.shape[0])
    return call(partial(attention_kernels.attention, array_view(hears_BN), weight_WB), *given)[0]


class Messages(paddle.nn.Layer):
    """Gives `x + relu(x + heard)`, where `heard` is attention over what one linear layer makes of each row.

    It leaves `attention` in its `metrics`: `[rows, agents]`, each row's weights, averaged over the heads.
    """

    def __init__(self, width: int, heads: int = 1, *, rng: np.random.Generator | None = None) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"{heads} heads do not divide a width of {width}")
        self.width, self.heads = width, heads
        self.say = Linear(width, 2 * heads * KEY_SIZE + width, rng=rng)

    def forward(self, x_BH: paddle.Tensor, hears_BN: paddle.Tensor) -> paddle.Tensor:
        _check_teams(x_BH, hears_BN)
        if parameters := self._for_kernels(x_BH, hears_BN):
            return self._by_kernel(message_kernels.messages, hears_BN, x_BH, *parameters)[0]
        said = self.say(x_BH).split([self.heads * KEY_SIZE] * 2 + [self.width], axis=1)
        heard_BH, weight_WB = _plain(said, hears_BN, self.heads)
        if paddle.in_dynamic_mode():
            self._report(as_array(weight_WB))
        return x_BH + paddle.nn.functional.relu(x_BH + heard_BH)

    def inside(
        self,
        gru: paddle.nn.Layer,
        x_BH: paddle.Tensor,
        hidden_BH: paddle.Tensor,
        first_row_T: Array | None,
        hears_BN: paddle.Tensor,
    ) -> paddle.Tensor:
        """As `gru(x, hidden, first_row_T)`, but each step's input is this layer's output for the sum of the
        step's rows and the states before it. So agents can pass on what they remember."""
        if not paddle.in_dynamic_mode():
            return gru(self(x_BH + hidden_BH, hears_BN), hidden_BH)
        first_row_T = _packed_teams(first_row_T, x_BH, hidden_BH, hears_BN, self.width, self.width)
        parameters = self._for_kernels(x_BH, hears_BN, hidden_BH) if is_bare(self, Messages) else None
        if parameters and is_bare(gru, GRU) and gru.input_size == gru.hidden_size == self.width:
            kernel, inputs = partial(message_kernels.inside, first_row_T), (x_BH, hidden_BH, *parameters)
            return self._by_kernel(kernel, hears_BN, *inputs, *gru._parameters.values(), kept=[0])[0]
        states = []
        for start, stop in pairwise(first_row_T.tolist()):
            last_BH = hidden_BH[: stop - start]
            states.append(hidden_BH := gru(self(x_BH[start:stop] + last_BH, hears_BN[start:stop]), last_BH))
        return paddle.concat(states)

    def after(
        self,
        agent: RecurrentAgent,
        input_BI: paddle.Tensor,
        hidden_BH: paddle.Tensor,
        first_row_T: Array | None,
        hears_BN: paddle.Tensor,
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        """As `agent(input, hidden, first_row_T)`, with this layer between its GRU and its last layer.

        On a CPU the four run as one block."""
        if is_bare(self, Messages) and (block := agent.of_one_block(input_BI, hidden_BH)):
            first_row_T = _packed_teams(first_row_T, input_BI, hidden_BH, hears_BN, *block[0].shape)
            if parameters := self._for_kernels(hidden_BH, hears_BN):
                kernel, inputs = partial(recurrent_kernels.unroll, first_row_T), (input_BI, hidden_BH, *block)
                q_BA, hidden_BH = self._by_kernel(kernel, hears_BN, *inputs, *parameters, kept=[1])
                return q_BA, hidden_BH
        hidden_BH = agent.rnn(agent.fc1(input_BI), hidden_BH, first_row_T)
        return agent.fc2(self(hidden_BH, hears_BN)), hidden_BH

    def _for_kernels(self, x_BH: paddle.Tensor, *others: paddle.Tensor) -> list[paddle.Tensor] | None:
        parameters = bare_parameters([self.say], 0)
        if not (parameters and suits_kernels(x_BH, *others, parameters[0])):
            return None
        needed = [self.width, 2 * self.heads * KEY_SIZE + self.width]
        return parameters if x_BH.shape[1] == self.width and parameters[0].shape == needed else None

    def _by_kernel(self, kernel: Any, hears_BN: paddle.Tensor, *inputs: paddle.Tensor, **options: Any) -> Any:
        weight_WB = empty(self.heads * hears_BN.shape[1], hears_BN.shape[0])
        outputs = call(partial(kernel, array_view(hears_BN), weight_WB), *inputs, **options)
        self._report(weight_WB)
        return outputs

    def _report(self, weight_WB: Floats) -> None:
        if self.heads > 1:
            weight_WB = weight_WB.reshape(self.heads, -1, weight_WB.shape[1]).mean(axis=0)
        self.__dict__["metrics"] = {"attention": weight_WB.T}  # Paddle's `__setattr__` is slow.
