"""A GRU over packed episodes, forward and backward, a step at a time so that it stays in cache.

Weights come as three blocks: reset, update and new gate. A tape is four planes of [rows, H]: the three gates,
then the hidden state's share of the new gate. A stream is one place in every step.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets.elementwise import HALF, ONE, add, add_rows, inner, kernel, tanh
from parl_apps.nets.rough import by_prepared, is_rough, prepared, product
from parl_apps.nets.threads import side_by_side, stream_spans, summed
from parl_apps.nets.transpose import transpose
from parl_apps.nets.workspace import copied, empty, zeros
from parl_apps.runtime.lanes import WIDTH, load, store

_PLANE_OF_HIDDEN_BLOCK = (0, 1, 3)
Blocks = tuple[Floats, ...]
Weights = tuple[Floats, Floats, Floats, bool]
"""The input's and the hidden state's, both `prepared`; the biases; and whether products are rough."""


@kernel
def arrange(weight: Floats, bias: Floats, blocks: Floats, last_plane: int, plane_biases: Floats) -> None:
    size = blocks.shape[2]
    for gate in range(3):
        transpose(weight[gate * size : (gate + 1) * size], blocks[gate])
        for h in range(size):
            plane_biases[gate if gate < 2 else last_plane, 0, h] += bias[gate * size + h]


def forward_weights(
    weight_ih: Floats, weight_hh: Floats, bias_ih: Floats, bias_hh: Floats, *, rough: bool = False
) -> Weights:
    """An actor arranges them at every step."""
    size, n_inputs = weight_hh.shape[1], weight_ih.shape[1]
    input_blocks, hidden_blocks = empty(3, n_inputs, size), empty(3, size, size)
    plane_biases = np.zeros((4, 1, size), np.float32)
    arrange(weight_ih, bias_ih, input_blocks, 2, plane_biases)
    arrange(weight_hh, bias_hh, hidden_blocks, 3, plane_biases)
    return prepared(rough, input_blocks), prepared(rough, hidden_blocks), plane_biases, rough


def backward_weights(weight_ih: Floats, weight_hh: Floats, *, rough: bool = False) -> Weights:
    input_blocks, hidden_blocks = (
        prepared(rough, copied(x.reshape(3, -1, x.shape[1]))) for x in (weight_ih, weight_hh)
    )
    return input_blocks, hidden_blocks, np.zeros((1, 1, weight_ih.shape[1]), np.float32), rough


def zero_grads(weights: Weights) -> Blocks:
    """For `step_backward` to add to."""
    n_inputs, size = weights[0].shape[2], weights[1].shape[2]
    return zeros(3, size, n_inputs), zeros(3, size, size), zeros(4, 1, size)


def by_parameter(grads: Sequence[Floats]) -> list[Floats]:
    """In the order of `forward_weights`'s arguments."""
    by_weights = [grad.reshape(-1, grad.shape[2]) for grad in grads[:2]]
    return by_weights + [grads[2][planes].ravel() for planes in ([0, 1, 2], [0, 1, 3])]


@inner
def rows_of(first_row_T: Array, t: int, streams: tuple[int, int]) -> tuple[int, int]:
    """Where these streams' rows begin at step `t`, and how many still run."""
    t = max(t, 0)
    start = first_row_T[t] + streams[0]
    return start, max(0, min(first_row_T[t + 1] - start, streams[1] - streams[0]))


@njit(inline="always")  # A function of its own could not return a view, with no references counted.
def coming(tape: Floats, x_BI: Floats, hidden_BH: Floats, at: int, hidden_at: int, count: int) -> Blocks:
    """What the next step will touch, for this one to fetch."""
    rows = slice(at, at + count)
    return (
        tape[0][rows],
        tape[1][rows],
        tape[2][rows],
        tape[3][rows],
        x_BI[rows],
        hidden_BH[hidden_at:][:count],
    )


@kernel
def recur(last_BH: Floats, weights: Weights, tape: Floats, at: int, out_BH: Floats, ahead: Blocks) -> None:
    """The rest of a `step`, once the input's share of each gate is on the tape."""
    (_, hidden_blocks, plane_biases, rough), end = weights, at + len(last_BH)
    for gate in range(3):
        total = tape[_PLANE_OF_HIDDEN_BLOCK[gate]][at:end]
        start = total if gate < 2 else plane_biases[3]
        by_prepared(rough, last_BH, hidden_blocks[gate], start, total, ahead[gate])
    reset, update, new, recurrent = tape[0][at:end], tape[1][at:end], tape[2][at:end], tape[3][at:end]
    # Two passes, since one long chain of dependent operations leaves the processor waiting.
    for b in range(len(out_BH)):
        for h in range(0, tape.shape[2], WIDTH):
            store(reset, b, h, HALF + HALF * tanh(HALF * load(reset, b, h)))
            store(update, b, h, HALF + HALF * tanh(HALF * load(update, b, h)))
    for b in range(len(out_BH)):
        for h in range(0, tape.shape[2], WIDTH):
            n = tanh(load(new, b, h) + load(reset, b, h) * load(recurrent, b, h))
            store(new, b, h, n)
            store(out_BH, b, h, n + load(update, b, h) * (load(last_BH, b, h) - n))


@kernel
def step(
    x_BI: Floats, last_BH: Floats, weights: Weights, tape: Floats, at: int, out_BH: Floats, ahead: Blocks
) -> None:
    """Fills the tape from row `at`."""
    input_blocks, _, plane_biases, rough = weights
    for gate in range(3):
        share = tape[gate][at : at + len(x_BI)]
        by_prepared(rough, x_BI, input_blocks[gate], plane_biases[gate], share, ahead[gate])
    recur(last_BH, weights, tape, at, out_BH, ahead[3:])


@kernel
def recur_backward(
    last_BH: Floats,
    weights: Weights,
    tape: Floats,
    at: int,
    planes: Floats,
    grad_BH: Floats,
    grads: Blocks,
    ahead: Blocks,
) -> None:
    """Leaves in the first three `planes` the gradient by the input's share of each gate."""
    (_, hidden_blocks, _, rough), (_, hidden_grads, bias_grads), count = weights, grads, len(last_BH)
    for b in range(count):
        for h in range(0, tape.shape[2], WIDTH):
            r, z, n = load(tape[0], at + b, h), load(tape[1], at + b, h), load(tape[2], at + b, h)
            grad = load(grad_BH, b, h)
            by_new = grad * (ONE - z) * (ONE - n * n)
            store(planes[0], b, h, by_new * load(tape[3], at + b, h) * r * (ONE - r))
            store(planes[1], b, h, grad * (load(last_BH, b, h) - n) * z * (ONE - z))
            store(planes[2], b, h, by_new)
            store(planes[3], b, h, by_new * r)
            store(grad_BH, b, h, grad * z)
    for gate in range(3):
        by_hidden = planes[_PLANE_OF_HIDDEN_BLOCK[gate]][:count]
        by_prepared(rough, by_hidden, hidden_blocks[gate], grad_BH, grad_BH, ahead[3 + gate])
        product(rough, by_hidden.T, last_BH, hidden_grads[gate], hidden_grads[gate], ahead[gate])
    for plane in range(4):
        add_rows(planes[plane][:count], bias_grads[plane])


@kernel
def step_backward(
    x_BI: Floats,
    last_BH: Floats,
    weights: Weights,
    tape: Floats,
    at: int,
    planes: Floats,
    grad_BH: Floats,
    x_grad_BI: Floats,
    grads: Blocks,
    ahead: Blocks,
) -> None:
    """`grad_BH` becomes the gradient by the last state. Fills `x_grad_BI` unless it is empty, and adds to
    `grads`. `planes` is scratch space like one step of the tape, which stays whole."""
    recur_backward(last_BH, weights, tape, at, planes, grad_BH, grads, ahead)
    (input_blocks, _, zero_11I, rough), input_grads = weights, grads[0]
    for gate in range(3):
        by_input = planes[gate][: len(x_BI)]
        if len(x_grad_BI):
            start = x_grad_BI if gate else zero_11I[0]
            by_prepared(rough, by_input, input_blocks[gate], start, x_grad_BI, x_BI[:0])
        product(rough, by_input.T, x_BI, input_grads[gate], input_grads[gate], x_BI[:0])


@njit(inline="always")
def state_before(
    start_BH: Floats, hidden_BH: Floats, first_row_T: Array, t: int, first_stream: int, count: int
) -> Floats:
    return (hidden_BH[first_row_T[t - 1] :] if t else start_BH)[first_stream : first_stream + count]


@kernel
def _forward(
    x_BI: Floats,
    start_BH: Floats,
    first_row_T: Array,
    streams: tuple[int, int],
    weights: Weights,
    tape: Floats,
    hidden_BH: Floats,
) -> None:
    """A tape of one step is overwritten."""
    for t in range(len(first_row_T) - 1):
        start, n = rows_of(first_row_T, t, streams)
        last = state_before(start_BH, hidden_BH, first_row_T, t, streams[0], n)
        at = start if tape.shape[1] == len(x_BI) else streams[0]
        following = first_row_T[t + 1] + streams[0]
        ahead = coming(tape, x_BI, hidden_BH, following, following, n)
        step(x_BI[start : start + n], last, weights, tape, at, hidden_BH[start : start + n], ahead)


@kernel
def _backward(
    x_BI: Floats,
    start_BH: Floats,
    first_row_T: Array,
    streams: tuple[int, int],
    weights: Weights,
    tape: Floats,
    hidden_BH: Floats,
    grad_BH: Floats,
    planes: Floats,
    input_grads: tuple[Floats, Floats],
    grads: Blocks,
) -> None:
    """`input_grads` are by `x_BI`, which may be empty, and by `start_BH`, which starts at zero."""
    x_grad_BI, passed_back = input_grads[0], input_grads[1][streams[0] :]
    for t in range(len(first_row_T) - 2, -1, -1):
        start, n = rows_of(first_row_T, t, streams)
        add(grad_BH[start : start + n], passed_back)
        rows, last = slice(start, start + n), state_before(start_BH, hidden_BH, first_row_T, t, streams[0], n)
        ahead = coming(
            tape,
            x_BI,
            hidden_BH,
            rows_of(first_row_T, t - 1, streams)[0],
            rows_of(first_row_T, t - 2, streams)[0],
            n,
        )
        step_backward(
            x_BI[rows], last, weights, tape, start, planes, passed_back[:n], x_grad_BI[rows], grads, ahead
        )


def unroll(first_row_T: Array, arrays: list[Floats], taped: bool) -> Any:
    """The kernel of `GRU`."""
    x_BI, start_BH, *parameters = arrays
    size, given = start_BH.shape[1], (x_BI, start_BH, first_row_T)
    weights = forward_weights(*parameters, rough=is_rough(len(x_BI)))
    tape, hidden_BH = empty(4, len(x_BI if taped else start_BH), size), empty(len(x_BI), size)
    spans = stream_spans(first_row_T, parameters[0].size + parameters[1].size)
    side_by_side(lambda streams: _forward(*given, streams, weights, tape, hidden_BH), spans)

    def backward(by_outputs: list[Floats], wanted: list[bool]) -> list[Floats]:
        turned = backward_weights(*parameters[:2], rough=is_rough(len(x_BI)))
        by_inputs = empty(len(x_BI) * wanted[0], x_BI.shape[1]), zeros(*start_BH.shape)

        def through(streams: tuple[int, int]) -> Blocks:
            grads, planes = zero_grads(turned), empty(4, streams[1] - streams[0], size)
            _backward(*given, streams, turned, tape, hidden_BH, by_outputs[0], planes, by_inputs, grads)
            return grads

        return [*by_inputs, *by_parameter(summed(side_by_side(through, spans)))]

    return [hidden_BH], backward
