"""`RecurrentAgent` over whole episodes, forward and backward, all its layers a step at a time.

The tape has a fifth plane, for the GRU's input. With `Messages` before the last layer, `talk` holds their
arrays. Without them it is None, and Numba compiles a form that has no trace of them.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets import gru_kernels
from parl_apps.nets.elementwise import ZERO, add, add_rows, kernel, relu, relu_backward
from parl_apps.nets.gru_kernels import (
    Blocks,
    Weights,
    arrange,
    coming,
    rows_of,
    state_before,
    step,
    step_backward,
)
from parl_apps.nets.matmul import BLOCK, matmul
from parl_apps.nets.message_kernels import exchange, exchange_backward, scratch_for
from parl_apps.nets.rough import is_rough, product
from parl_apps.nets.threads import side_by_side, stream_spans, summed
from parl_apps.nets.workspace import bytes_to_a_line, copied, empty, zeros
from parl_apps.runtime.compiled import cached
from parl_apps.runtime.lanes import WIDTH, load, nonzero_bits, store

_INPUT = 4


@kernel
def _forward(
    input_BI: Floats,
    start_BH: Floats,
    first_row_T: Array,
    streams: tuple[int, int],
    dense: tuple[Floats, ...],
    gru: Weights,
    tape: Floats,
    hidden_BH: Floats,
    q_BA: Floats,
    talk: Any,
) -> None:
    """A tape of one step is overwritten."""
    fc1, fc1_bias, fc2, fc2_bias = dense
    for t in range(len(first_row_T) - 1):
        start, n = rows_of(first_row_T, t, streams)
        rows, at = slice(start, start + n), start if tape.shape[1] == len(input_BI) else streams[0]
        x, following = tape[_INPUT][at : at + n], first_row_T[t + 1] + streams[0]
        product(gru[3], input_BI[rows], fc1, fc1_bias, x, input_BI[following : following + n])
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
        features = hidden_BH[rows]
        if talk is not None:
            hears_BN, weight_HP, bias_1P, said_BP, weight_WB, added_BH, told_BH = talk
            own, features = slice(at, at + n), told_BH[at : at + n]
            talk_tape = said_BP[own], weight_WB[:, rows], added_BH[own]
            exchange(hidden_BH[rows], hears_BN[rows], (weight_HP, bias_1P), talk_tape, 0, features)
        matmul(features, fc2, fc2_bias, q_BA[rows])


@cached(error_model="numpy")
def one_step(
    input_BI: Floats,
    start_BH: Floats,
    fc1: Floats,
    fc1_bias: Floats,
    fc2: Floats,
    fc2_bias: Floats,
    weight_ih: Floats,
    weight_hh: Floats,
    bias_ih: Floats,
    bias_hh: Floats,
) -> tuple[Floats, Floats]:
    """`unroll` for an actor's few rows, since in Python making the room takes longer than the step."""
    n_rows, size = start_BH.shape
    memory, biases = np.empty(6 * size * size + WIDTH, np.float32), np.zeros((4, 1, size), np.float32)
    blocks = memory[bytes_to_a_line(memory) // 4 :][: 6 * size * size].reshape(2, 3, size, size)
    arrange(weight_ih, bias_ih, blocks[0], 2, biases)
    arrange(weight_hh, bias_hh, blocks[1], 3, biases)
    dense = fc1, fc1_bias.reshape(1, -1), fc2, fc2_bias.reshape(1, -1)
    gru, first_row_T = (blocks[0], blocks[1], biases, np.bool_(False)), np.arange(2) * n_rows
    tape, hidden_BH = np.empty((5, n_rows, size), np.float32), np.empty((n_rows, size), np.float32)
    q_BA = np.empty((n_rows, len(fc2_bias)), np.float32)
    _forward(input_BI, start_BH, first_row_T, (np.intp(0), n_rows), dense, gru, tape, hidden_BH, q_BA, None)
    return q_BA, hidden_BH


@kernel
def output_backward(
    q_grad_BA: Floats, hidden_BH: Floats, weight_AH: Floats, grad_BH: Floats, grads: tuple[Floats, Floats]
) -> None:
    """Adds to the last two. Few actions have a gradient, in Q-learning only the one taken, so skipping the
    others beats a matrix product."""
    by_weight_AH, by_bias_1A = grads
    for b in range(len(grad_BH)):
        for first in range(0, q_grad_BA.shape[1], WIDTH):
            left = nonzero_bits(load(q_grad_BA, b, first))
            while left:
                action, left = first + trailing_zeros(left), left & (left - 1)  # type: ignore[call-arg]
                q_grad = q_grad_BA[b, np.uint64(action)]
                by_bias_1A[0, np.uint64(action)] += q_grad
                for h in range(0, grad_BH.shape[1], WIDTH):
                    store(grad_BH, b, h, load(grad_BH, b, h) + q_grad * load(weight_AH, action, h))
                    store(
                        by_weight_AH,
                        action,
                        h,
                        load(by_weight_AH, action, h) + q_grad * load(hidden_BH, b, h),
                    )


@kernel
def _backward(
    input_BI: Floats,
    start_BH: Floats,
    first_row_T: Array,
    streams: tuple[int, int],
    by_outputs: tuple[Floats, Floats],
    fc2_AH: Floats,
    gru: Weights,
    tape: Floats,
    hidden_BH: Floats,
    scratch: Floats,
    dense_grads: tuple[Floats, ...],
    gru_grads: Blocks,
    talk: Any,
) -> None:
    """`scratch` is six zeroed planes of one step, and the last becomes the gradient by the first state.
    An output that has no gradient has an empty one."""
    (q_grad_BA, hidden_grad_BH), (fc1_grad, fc1_bias_grad) = by_outputs, dense_grads[:2]
    for t in range(len(first_row_T) - 2, -1, -1):
        start, n = rows_of(first_row_T, t, streams)
        x, x_grad, hidden_grad = tape[_INPUT][start : start + n], scratch[4][:n], scratch[5][:n]
        rows = slice(start, start + n)
        add(hidden_grad_BH[rows], hidden_grad)
        if len(q_grad_BA):
            if talk is None:
                output_backward(q_grad_BA[rows], hidden_BH[rows], fc2_AH, hidden_grad, dense_grads[2:])
            else:
                weight_PH, talk_tape, told_BH, talk_scratch, talk_grads = talk
                by_told = scratch[0][:n]
                by_told.fill(ZERO)
                output_backward(q_grad_BA[rows], told_BH[rows], fc2_AH, by_told, dense_grads[2:])
                exchange_backward(
                    hidden_BH[rows], weight_PH, talk_tape, start, by_told, talk_scratch, x_grad, talk_grads
                )
                add(x_grad, hidden_grad)
        last = state_before(start_BH, hidden_BH, first_row_T, t, streams[0], n)
        earlier = rows_of(first_row_T, t - 1, streams)[0]
        ahead = coming(tape, tape[_INPUT], hidden_BH, earlier, rows_of(first_row_T, t - 2, streams)[0], n)
        step_backward(x, last, gru, tape, start, scratch, hidden_grad, x_grad, gru_grads, ahead)
        relu_backward(x, x_grad, x_grad)
        product(gru[3], input_BI[rows].T, x_grad, fc1_grad, fc1_grad, input_BI[earlier : earlier + n])
        add_rows(x_grad, fc1_bias_grad)


def unroll(
    first_row_T: Array, hears_BN: Floats | None, weight_WB: Floats | None, arrays: list[Floats], taped: bool
) -> Any:
    """The kernel of `RecurrentAgent`; with `hears_BN`, of `Messages.after`, which fills `weight_WB`."""
    (input_BI, start_BH, fc1, fc1_bias, fc2, fc2_bias), gru, say = arrays[:6], arrays[6:10], arrays[10:]
    (size, n_actions), n_rows, given = fc2.shape, len(input_BI), (input_BI, start_BH, first_row_T)
    dense = copied(fc1) if n_rows > BLOCK else fc1, fc1_bias[None], fc2, fc2_bias[None]
    blocks = gru_kernels.forward_weights(*gru, rough=is_rough(n_rows))
    tape, talk, team = empty(5 + 2 * bool(say), n_rows if taped else len(start_BH), size), None, 1
    if hears_BN is not None:
        talk_tape, team = (empty(tape.shape[1], len(say[1])), weight_WB, tape[5]), hears_BN.shape[1]
        talk = hears_BN, copied(say[0]), say[1][None], *talk_tape, tape[6]
    hidden_BH, q_BA = empty(n_rows, size), empty(n_rows, n_actions)
    spans = stream_spans(first_row_T, sum([array.size for array in arrays[2:]]), team)
    side_by_side(lambda streams: _forward(*given, streams, dense, blocks, tape, hidden_BH, q_BA, talk), spans)

    def backward(grads: list[Floats | None], _: list[bool]) -> list[Floats | None]:
        by_outputs = tuple(hidden_BH[:0] if grad is None else grad for grad in grads)
        turned = copied(fc2.T), gru_kernels.backward_weights(*gru[:2], rough=blocks[3])
        by_start_BH = empty(*start_BH.shape)

        def through(streams: tuple[int, int]) -> tuple[Floats, ...]:
            by_dense = zeros(*fc1.shape), zeros(1, size), zeros(n_actions, size), zeros(1, n_actions)
            by_gru, scratch = gru_kernels.zero_grads(turned[1]), zeros(6, streams[1] - streams[0], size)
            by_say = (zeros(*say[0].shape), zeros(1, len(say[1]))) if say else ()
            back = (copied(say[0].T), talk_tape, tape[6], scratch_for(say[0], team), by_say) if say else None
            _backward(*given, streams, by_outputs, *turned, tape, hidden_BH, scratch, by_dense, by_gru, back)
            by_start_BH[slice(*streams)] = scratch[5]
            return *by_dense, *by_gru, *by_say

        by_fc1, by_fc1_bias, by_fc2, by_fc2_bias, *rest = summed(side_by_side(through, spans))
        by_dense = by_fc1, by_fc1_bias[0], by_fc2.T, by_fc2_bias[0]
        by_say = (rest[3], rest[4][0]) if say else ()
        return [None, by_start_BH, *by_dense, *gru_kernels.by_parameter(rest[:3]), *by_say]

    return [q_BA, hidden_BH], backward
