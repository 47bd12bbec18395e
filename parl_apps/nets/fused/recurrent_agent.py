"""`RecurrentAgent` over whole episodes, forward and backward, a step at a time so that it stays in cache.

The GRU's weights are six [H, H] blocks: reset, update and new gate for its input, then for its hidden state.
A tape is five planes of [rows, H], kept for the backward pass: the GRU's input, the three gates, and the
hidden state's share of the new gate.
"""

from collections.abc import Mapping

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets.elementwise import add_rows, kernel, relu, relu_backward
from parl_apps.nets.gru_kernels import gates, gates_backward
from parl_apps.nets.matmul import Workspace, matmul

_INPUT, _RESET, _UPDATE, _NEW, _RECURRENT = range(5)
_PLANE_OF_BLOCK = (_RESET, _UPDATE, _NEW, _RESET, _UPDATE, _RECURRENT)
_ONLY_ADDS = (3, 4)  # blocks whose plane an earlier block has begun


@kernel
def _forward(
    input_BI: Floats,
    first_row_T: Array,
    weights: tuple[Floats, ...],
    tape: Floats,
    hidden: Floats,
    q_BA: Floats,
) -> None:
    """`hidden` holds the starting states, then those after each row. A tape of one step is overwritten."""
    fc1, fc1_bias, blocks, plane_biases, fc2, fc2_bias = weights
    last_at = 0
    for t in range(len(first_row_T) - 1):
        start, stop = first_row_T[t], first_row_T[t + 1]
        n, at = stop - start, start if stop <= tape.shape[1] else 0
        x, last = tape[_INPUT][at : at + n], hidden[last_at : last_at + n]
        last_at = first_row_T[1] + start
        out = hidden[last_at : last_at + n]
        matmul(input_BI[start:stop], fc1[0], fc1_bias[0], x)
        relu(x)
        for block in range(6):
            plane = _PLANE_OF_BLOCK[block]
            total = tape[plane][at : at + n]
            matmul(
                x if block < 3 else last,
                blocks[block],
                total if block in _ONLY_ADDS else plane_biases[plane],
                total,
            )
        gates(
            tape[_RESET][at : at + n],
            tape[_UPDATE][at : at + n],
            tape[_NEW][at : at + n],
            tape[_RECURRENT][at : at + n],
            last,
            out,
        )
        matmul(out, fc2[0], fc2_bias[0], q_BA[start:stop])


@kernel
def _output_backward(
    action_B: Array, q_grad_B: Floats, hidden: Floats, fc2_AH: Floats, fc2_grad_AH: Floats, grad: Floats
) -> None:
    """Only the action taken has a gradient, so this needs no matrix product."""
    for b in range(len(grad)):
        action, q_grad = action_B[b], q_grad_B[b]
        for h in range(grad.shape[1]):
            grad[b, h] += q_grad * fc2_AH[action, h]
            fc2_grad_AH[action, h] += q_grad * hidden[b, h]


@kernel
def _backward(
    input_BI: Floats,
    first_row_T: Array,
    action_B: Array,
    q_grad_B: Floats,
    blocks: Floats,
    fc2_AH: Floats,
    tape: Floats,
    hidden: Floats,
    scratch: Floats,
    grads: tuple[Floats, ...],
) -> None:
    """Adds to `grads`, and uses up the tape. `scratch` is two zeroed planes of one step."""
    fc1_grad, block_grads, plane_bias_grads, fc2_grad_AH = grads
    for t in range(len(first_row_T) - 2, -1, -1):
        start, stop = first_row_T[t], first_row_T[t + 1]
        n, last_at = stop - start, first_row_T[1] + first_row_T[t - 1] if t else 0
        x, last = tape[_INPUT][start:stop], hidden[last_at : last_at + n]
        hidden_grad, x_grad = scratch[0][:n], scratch[1][:n]
        out = hidden[first_row_T[1] + start :]
        _output_backward(action_B[start:stop], q_grad_B[start:stop], out, fc2_AH, fc2_grad_AH[0], hidden_grad)
        gates_backward(
            tape[_RESET][start:stop],
            tape[_UPDATE][start:stop],
            tape[_NEW][start:stop],
            tape[_RECURRENT][start:stop],
            last,
            hidden_grad,
        )
        for block in range(6):
            grad = tape[_PLANE_OF_BLOCK[block]][start:stop]
            source, source_grad = (x, x_grad) if block < 3 else (last, hidden_grad)
            # The second plane's spare last row stays zero.
            matmul(grad, blocks[block], source_grad if block else scratch[1][-1:], source_grad)
            matmul(grad.T, source, block_grads[block], block_grads[block])
        relu_backward(x, x_grad)
        matmul(input_BI[start:stop].T, x_grad, fc1_grad[0], fc1_grad[0])
        for plane in range(5):
            add_rows(tape[plane][start:stop] if plane else x_grad, plane_bias_grads[plane])


@kernel
def _arrange(
    gru: tuple[Floats, ...], biases: tuple[Floats, ...], blocks: Floats, plane_biases: Floats
) -> None:
    """The GRU's weights as the forward pass reads them. An actor does this at every step."""
    size = blocks.shape[1]
    plane_biases[:] = 0
    for block in range(6):
        weight, bias, first = gru[block // 3], biases[block // 3], block % 3 * size
        for j in range(size):
            plane_biases[_PLANE_OF_BLOCK[block], 0, j] += bias[first + j]
            for i in range(size):
                blocks[block, i, j] = weight[first + j, i]


class FusedRecurrentAgent:
    """Reads the `agent.` part of `FlatWeights.named` and, if given them, writes `Optimizer.grads`.

    Kernels take their weights and gradients as tuples of three-axis arrays, a lone matrix being `[1, ...]`.
    """

    def __init__(self, weights: Mapping[str, Floats], grads: Mapping[str, Floats] | None) -> None:
        self._weights, self._grads, self._work = weights, grads, Workspace()
        self._size, self._n_actions = weights["agent.fc2.weight"].shape
        self._gru = weights["agent.rnn.weight_ih"], weights["agent.rnn.weight_hh"]
        self._gru_biases = weights["agent.rnn.bias_ih"], weights["agent.rnn.bias_hh"]

    def forward(
        self, input_BI: Floats, first_row_T: Array, start_BH: Floats | float
    ) -> tuple[Floats, Floats]:
        """Each row's action values and next hidden state, valid until the next call."""
        weights, work, size = self._weights, self._work, self._size
        n_rows, n_first = len(input_BI), int(first_row_T[1])
        blocks, plane_biases = work("forward blocks", 6, size, size), work("plane biases", 5, 1, size)
        _arrange(self._gru, self._gru_biases, blocks, plane_biases)
        arranged = (
            work.copy("fc1", weights["agent.fc1.weight"][None]),
            weights["agent.fc1.bias"][None, None],
            blocks,
            plane_biases,
            weights["agent.fc2.weight"][None],
            weights["agent.fc2.bias"][None, None],
        )
        self._input_BI, self._first_row_T = input_BI, first_row_T
        self._tape = work("tape", 5, n_rows if self._grads else n_first, size)
        self._hidden = work("hidden", n_first + n_rows, size)
        self._hidden[:n_first] = start_BH
        q_BA = work("q", n_rows, self._n_actions)
        _forward(input_BI, first_row_T, arranged, self._tape, self._hidden, q_BA)
        return q_BA, self._hidden[n_first:]

    def backward(self, action_B: Array, q_grad_B: Floats) -> None:
        """The weights' gradients, given the gradient by the value of one action in each row."""
        assert self._grads is not None
        grads, work, size = self._grads, self._work, self._size
        fc1 = work.zeros("fc1 grad", 1, self._input_BI.shape[1], size)
        blocks, biases = work.zeros("block grads", 6, size, size), work.zeros("bias grads", 5, 1, size)
        fc2 = work.zeros("fc2 grad", 1, self._n_actions, size)
        _backward(
            self._input_BI,
            self._first_row_T,
            action_B,
            q_grad_B,
            work.copy("backward blocks", np.concatenate(self._gru).reshape(6, size, size)),
            work.copy("fc2", self._weights["agent.fc2.weight"].T),
            self._tape,
            self._hidden,
            work.zeros("scratch", 2, int(self._first_row_T[1]) + 1, size),
            (fc1, blocks, biases, fc2),
        )
        for name, grad in {
            "fc1.weight": fc1[0],
            "fc1.bias": biases[_INPUT, 0],
            "rnn.weight_ih": blocks[:3].reshape(-1, size),
            "rnn.weight_hh": blocks[3:].reshape(-1, size),
            "rnn.bias_ih": biases[list(_PLANE_OF_BLOCK[:3])].ravel(),
            "rnn.bias_hh": biases[list(_PLANE_OF_BLOCK[3:])].ravel(),
            "fc2.weight": fc2[0].T,
            "fc2.bias": np.bincount(action_B, q_grad_B, self._n_actions),
        }.items():
            grads[f"agent.{name}"][...] = grad
