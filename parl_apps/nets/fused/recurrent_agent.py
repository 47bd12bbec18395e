"""`RecurrentAgent` over whole episodes, forward and backward, all its layers a step at a time.

The tape has a fifth plane, for the GRU's input.
"""

from collections.abc import Mapping

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets import gru_kernels
from parl_apps.nets.elementwise import add_rows, kernel, relu, relu_backward
from parl_apps.nets.gru_kernels import Blocks, coming, rows_of, state_before, step, step_backward
from parl_apps.nets.matmul import matmul, matmul_fetching
from parl_apps.nets.threads import side_by_side, stream_spans, summed
from parl_apps.nets.workspace import Workspace, copied, zeros
from parl_apps.runtime.lanes import WIDTH, load, store

_INPUT = 4
GRU_NAMES = tuple(f"agent.rnn.{name}" for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))


@kernel
def _forward(
    input_BI: Floats,
    start_BH: Floats,
    first_row_T: Array,
    streams: tuple[int, int],
    dense: tuple[Floats, ...],
    gru: Blocks,
    tape: Floats,
    hidden_BH: Floats,
    q_BA: Floats,
) -> None:
    """A tape of one step is overwritten."""
    fc1, fc1_bias, fc2, fc2_bias = dense
    for t in range(len(first_row_T) - 1):
        start, n = rows_of(first_row_T, t, streams)
        rows, at = slice(start, start + n), start if tape.shape[1] == len(input_BI) else streams[0]
        x, following = tape[_INPUT][at : at + n], first_row_T[t + 1] + streams[0]
        matmul_fetching(input_BI[rows], fc1, fc1_bias, x, input_BI[following : following + n])
        relu(x)
        last = state_before(start_BH, hidden_BH, first_row_T, t, streams[0], n)
        step(
            x,
            last,
            gru,
            tape,
            at,
            hidden_BH[rows],
            coming(tape, tape[_INPUT], hidden_BH, following, following, n),
        )
        matmul(hidden_BH[rows], fc2, fc2_bias, q_BA[rows])


@kernel
def output_backward(
    action_B: Array,
    q_grad_B: Floats,
    hidden_BH: Floats,
    weight_AH: Floats,
    grad_BH: Floats,
    by_weight: Floats,
) -> None:
    """Adds to the last two. Only the action taken has a gradient, so this needs no matrix product."""
    for b in range(len(grad_BH)):
        action, q_grad = action_B[b], q_grad_B[b]
        for h in range(0, grad_BH.shape[1], WIDTH):
            store(grad_BH, b, h, load(grad_BH, b, h) + q_grad * load(weight_AH, action, h))
            store(by_weight, action, h, load(by_weight, action, h) + q_grad * load(hidden_BH, b, h))


@kernel
def _backward(
    input_BI: Floats,
    start_BH: Floats,
    first_row_T: Array,
    streams: tuple[int, int],
    action_B: Array,
    q_grad_B: Floats,
    fc2_AH: Floats,
    gru: Blocks,
    tape: Floats,
    hidden_BH: Floats,
    scratch: Floats,
    dense_grads: tuple[Floats, ...],
    gru_grads: Blocks,
) -> None:
    """`scratch` is six zeroed planes of one step."""
    fc1_grad, fc1_bias_grad, fc2_grad_AH = dense_grads
    for t in range(len(first_row_T) - 2, -1, -1):
        start, n = rows_of(first_row_T, t, streams)
        x, x_grad, hidden_grad = tape[_INPUT][start : start + n], scratch[4][:n], scratch[5][:n]
        rows = slice(start, start + n)
        output_backward(action_B[rows], q_grad_B[rows], hidden_BH[rows], fc2_AH, hidden_grad, fc2_grad_AH)
        last = state_before(start_BH, hidden_BH, first_row_T, t, streams[0], n)
        earlier = rows_of(first_row_T, t - 1, streams)[0]
        ahead = coming(tape, tape[_INPUT], hidden_BH, earlier, rows_of(first_row_T, t - 2, streams)[0], n)
        step_backward(x, last, gru, tape, start, scratch, hidden_grad, x_grad, gru_grads, ahead)
        relu_backward(x, x_grad, x_grad)
        matmul_fetching(input_BI[rows].T, x_grad, fc1_grad, fc1_grad, input_BI[earlier : earlier + n])
        add_rows(x_grad, fc1_bias_grad)


class FusedRecurrentAgent:
    """Reads the `agent.` part of `FlatWeights.named` and, if given them, writes `Optimizer.grads`."""

    def __init__(self, weights: Mapping[str, Floats], grads: Mapping[str, Floats] | None) -> None:
        self._weights, self._grads, self._work = weights, grads, Workspace()
        self.size, self._n_actions = weights["agent.fc2.weight"].shape
        self._gru = [weights[name] for name in GRU_NAMES]
        self.work_per_row = sum(array.size for name, array in weights.items() if name.startswith("agent."))

    def read(self, input_BI: Floats) -> Floats:
        return input_BI

    def forward(self, input_BI: Floats, first_row_T: Array, start_BH: Floats) -> tuple[Floats, Floats]:
        """Each row's action values and next hidden state, valid until the next call."""
        weights, work, n_rows = self._weights, self._work, len(input_BI)
        dense = (
            copied(weights["agent.fc1.weight"]),
            weights["agent.fc1.bias"][None],
            weights["agent.fc2.weight"],
            weights["agent.fc2.bias"][None],
        )
        gru, q_BA = gru_kernels.forward_weights(*self._gru), work("q", n_rows, self._n_actions)
        self._given, self._spans = (
            (input_BI, start_BH, first_row_T),
            stream_spans(first_row_T, self.work_per_row),
        )
        self._tape = work("tape", 5, n_rows if self._grads else len(start_BH), self.size)
        self._hidden_BH = work("hidden", n_rows, self.size)
        side_by_side(
            lambda streams: _forward(*self._given, streams, dense, gru, self._tape, self._hidden_BH, q_BA),
            self._spans,
        )
        return q_BA, self._hidden_BH

    def backward(self, action_B: Array, q_grad_B: Floats) -> None:
        """The weights' gradients, given the gradient by the value of one action in each row."""
        assert self._grads is not None
        size, gru = self.size, gru_kernels.backward_weights(*self._gru[:2])
        fc2_AH = copied(self._weights["agent.fc2.weight"].T)

        def through(streams: tuple[int, int]) -> tuple[Floats, ...]:
            dense_grads = zeros(self._given[0].shape[1], size), zeros(1, size), zeros(*fc2_AH.shape)
            gru_grads, scratch = gru_kernels.zero_grads(gru), zeros(6, streams[1] - streams[0], size)
            kept = self._tape, self._hidden_BH
            _backward(
                *self._given, streams, action_B, q_grad_B, fc2_AH, gru, *kept, scratch, dense_grads, gru_grads
            )
            return *dense_grads, *gru_grads

        fc1, fc1_bias, fc2, *gru_grads = summed(side_by_side(through, self._spans))
        for name, grad in {
            "agent.fc1.weight": fc1,
            "agent.fc1.bias": fc1_bias[0],
            **dict(zip(GRU_NAMES, gru_kernels.by_parameter(gru_grads), strict=True)),
            "agent.fc2.weight": fc2.T,
            "agent.fc2.bias": np.bincount(action_B, q_grad_B, self._n_actions),
        }.items():
            self._grads[name][...] = grad
