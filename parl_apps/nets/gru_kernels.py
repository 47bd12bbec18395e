"""A GRU over packed episodes, forward and backward, a step at a time so that it stays in cache.

Weights come as three blocks: reset, update and new gate. A tape is four planes of [rows, H]: the three gates,
then the hidden state's share of the new gate.
"""

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets.elementwise import HALF, ONE, add_rows, kernel, tanh
from parl_apps.nets.matmul import matmul

_PLANE_OF_HIDDEN_BLOCK = (0, 1, 3)


@kernel
def gates(reset: Floats, update: Floats, new: Floats, recurrent: Floats, last: Floats, out: Floats) -> None:
    for b in range(len(out)):
        for h in range(out.shape[1]):
            reset[b, h] = HALF + HALF * tanh(HALF * reset[b, h])
            update[b, h] = HALF + HALF * tanh(HALF * update[b, h])
    for b in range(len(out)):
        for h in range(out.shape[1]):
            n = tanh(new[b, h] + reset[b, h] * recurrent[b, h])
            new[b, h], out[b, h] = n, n + update[b, h] * (last[b, h] - n)


@kernel
def gates_backward(
    reset: Floats, update: Floats, new: Floats, recurrent: Floats, last: Floats, grad: Floats
) -> None:
    """Each plane becomes the gradient by its sum; `grad` becomes what passes straight to the last state."""
    for b in range(len(grad)):
        for h in range(grad.shape[1]):
            r, z, n, g = reset[b, h], update[b, h], new[b, h], grad[b, h]
            by_new = g * (ONE - z) * (ONE - n * n)
            reset[b, h] = by_new * recurrent[b, h] * r * (ONE - r)
            update[b, h] = g * (last[b, h] - n) * z * (ONE - z)
            new[b, h], recurrent[b, h], grad[b, h] = by_new, by_new * r, g * z


@kernel
def forward(
    x_BI: Floats,
    start_BH: Floats,
    first_row_T: Array,
    weights: tuple[Floats, ...],
    tape: Floats,
    hidden_BH: Floats,
) -> None:
    """A tape of one step is overwritten."""
    input_blocks, hidden_blocks, plane_biases = weights
    for t in range(len(first_row_T) - 1):
        start, stop = first_row_T[t], first_row_T[t + 1]
        n, at = stop - start, start if stop <= tape.shape[1] else 0
        last = hidden_BH[first_row_T[t - 1] : first_row_T[t - 1] + n] if t else start_BH[:n]
        for gate in range(3):
            matmul(x_BI[start:stop], input_blocks[gate], plane_biases[gate], tape[gate][at : at + n])
            total = tape[_PLANE_OF_HIDDEN_BLOCK[gate]][at : at + n]
            matmul(last, hidden_blocks[gate], total if gate < 2 else plane_biases[3], total)
        end = at + n
        gates(tape[0][at:end], tape[1][at:end], tape[2][at:end], tape[3][at:end], last, hidden_BH[start:stop])


@kernel
def backward(
    x_BI: Floats,
    start_BH: Floats,
    first_row_T: Array,
    weights: tuple[Floats, ...],
    tape: Floats,
    hidden_BH: Floats,
    grad_BH: Floats,
    x_grad_BI: Floats,
    start_grad_BH: Floats,
    grads: tuple[Floats, ...],
) -> None:
    """Adds to `start_grad_BH` and `grads`, and fills `x_grad_BI` unless it is empty. The tape stays whole."""
    (input_blocks, hidden_blocks), (input_grads, hidden_grads, plane_bias_grads) = weights, grads
    planes, zero_1I = np.empty((4, *start_BH.shape), np.float32), np.zeros((1, x_BI.shape[1]), np.float32)
    for t in range(len(first_row_T) - 2, -1, -1):
        start, stop = first_row_T[t], first_row_T[t + 1]
        n = stop - start
        last = hidden_BH[first_row_T[t - 1] : first_row_T[t - 1] + n] if t else start_BH[:n]
        passed_back = start_grad_BH[:n]
        _add(grad_BH[start:stop], passed_back)
        for plane in range(4):
            _copy(tape[plane][start:stop], planes[plane][:n])
        gates_backward(planes[0][:n], planes[1][:n], planes[2][:n], planes[3][:n], last, passed_back)
        for gate in range(3):
            by_input, by_hidden = planes[gate][:n], planes[_PLANE_OF_HIDDEN_BLOCK[gate]][:n]
            if len(x_grad_BI):
                x_grad = x_grad_BI[start:stop]
                matmul(by_input, input_blocks[gate], x_grad if gate else zero_1I, x_grad)
            matmul(by_input.T, x_BI[start:stop], input_grads[gate], input_grads[gate])
            matmul(by_hidden, hidden_blocks[gate], passed_back, passed_back)
            matmul(by_hidden.T, last, hidden_grads[gate], hidden_grads[gate])
        for plane in range(4):
            add_rows(planes[plane][:n], plane_bias_grads[plane])


@kernel
def _add(source_BH: Floats, total_BH: Floats) -> None:
    source, total = source_BH.reshape(-1), total_BH.reshape(-1)
    for i in range(len(total)):
        total[i] += source[i]


@kernel
def _copy(source_BH: Floats, copy_BH: Floats) -> None:
    source, copy = source_BH.reshape(-1), copy_BH.reshape(-1)
    for i in range(len(copy)):
        copy[i] = source[i]
