"""`RecurrentAgent` over whole episodes, forward and backward, all its layers a step at a time.

A row is fresh unless its input is the same as at the step before, as a dead agent's is. Only fresh rows are
projected to the input's shares of the gates, `G` columns in all. `place_B` is each row's place among its
step's fresh rows, or -1. Of `S` streams, `shares_2SG` holds those rows' shares, and then a row for each
stream that is not fresh; backward, it holds their gradients.

The tape has a fifth plane, for the GRU's input in the fresh rows. With `Messages` before the last layer,
`talk` holds their arrays. Without them it is None, and Numba compiles a form that has no trace of them.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets import gru_kernels
from parl_apps.nets.elementwise import ZERO, add, add_rows, inner, kernel, relu, relu_backward
from parl_apps.nets.gru_kernels import (
    Blocks,
    Weights,
    arrange,
    coming,
    recur,
    recur_backward,
    rows_of,
    state_before,
)
from parl_apps.nets.matmul import matmul_fetching
from parl_apps.nets.message_kernels import exchange, exchange_backward, scratch_for
from parl_apps.nets.rough import by_prepared, is_rough, prepared, product
from parl_apps.nets.threads import side_by_side, stream_spans, summed
from parl_apps.nets.transpose import transpose, transposed
from parl_apps.nets.workspace import bytes_to_a_line, copied, empty, zeros
from parl_apps.runtime.compiled import cached
from parl_apps.runtime.lanes import WIDTH, load, nonzero_bits, store, unlike_bits

_INPUT = 4


@inner
def _copy_row(x_BI: Floats, row: int, out_BI: Floats, out_row: int) -> None:
    for i in range(0, x_BI.shape[1], WIDTH):
        store(out_BI, out_row, i, load(x_BI, row, i))


@inner
def _are_alike(x_BI: Floats, row: int, other: int) -> bool:
    i = 0
    while i < x_BI.shape[1] and not unlike_bits(load(x_BI, row, i), load(x_BI, other, i)):
        i += WIDTH
    return i >= x_BI.shape[1]


@kernel
def _gather_fresh(
    input_BI: Floats,
    start: int,
    before: int,
    count: int,
    place_B: Array,
    fresh_SI: Floats,
    shares_2SG: Floats,
) -> int:
    """Of the `count` rows from `start`, which follow those from `before`. Returns how many are fresh."""
    n_fresh = 0
    for s in range(count):
        if before < start and _are_alike(input_BI, start + s, before + s):
            place_B[start + s] = -1
            if place_B[before + s] >= 0:
                _copy_row(shares_2SG, place_B[before + s], shares_2SG, len(fresh_SI) + s)
        else:
            place_B[start + s] = n_fresh
            _copy_row(input_BI, start + s, fresh_SI, n_fresh)
            n_fresh += 1
    return n_fresh


@kernel
def _hand_out(shares_2SG: Floats, place_S: Array, tape: Floats, at: int) -> None:
    size = tape.shape[2]
    for s in range(len(place_S)):
        row = place_S[s] if place_S[s] >= 0 else len(shares_2SG) // 2 + s
        for h in range(0, size, WIDTH):
            for gate in range(3):
                store(tape[gate], at + s, h, load(shares_2SG, row, gate * size + h))


@kernel
def _collect(planes: Floats, place_S: Array, next_place_S: Array, shares_2SG: Floats) -> None:
    """The reverse of `_hand_out`: a row's gradient goes back to the last fresh row of its stream."""
    size = planes.shape[2]
    for s in range(len(place_S)):
        own, is_repeated = len(shares_2SG) // 2 + s, s < len(next_place_S) and next_place_S[s] < 0
        row = place_S[s] if place_S[s] >= 0 else own
        for h in range(0, size, WIDTH):
            for gate in range(3):
                grad, column = load(planes[gate], s, h), gate * size + h
                if is_repeated:
                    grad += load(shares_2SG, own, column)
                store(shares_2SG, row, column, grad, size - h)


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
    fresh: tuple[Array, Floats, Floats],
    talk: Any,
) -> None:
    """A tape of one step is overwritten."""
    (fc1, fc1_bias, share_HG, share_bias, fc2, fc2_bias), (place_B, fresh_SI, shares_2SG) = dense, fresh
    for t in range(len(first_row_T) - 1):
        start, n = rows_of(first_row_T, t, streams)
        rows, at = slice(start, start + n), start if tape.shape[1] == len(input_BI) else streams[0]
        before, following = rows_of(first_row_T, t - 1, streams)[0], first_row_T[t + 1] + streams[0]
        n_fresh = _gather_fresh(input_BI, start, before, n, place_B, fresh_SI, shares_2SG)
        x, ahead = (
            tape[_INPUT][at : at + n_fresh],
            coming(tape, tape[_INPUT], hidden_BH, following, following, n),
        )
        by_prepared(gru[3], fresh_SI[:n_fresh], fc1, fc1_bias, x, ahead[0])
        relu(x)
        by_prepared(
            gru[3], x, share_HG, share_bias, shares_2SG[:n_fresh], input_BI[following : following + n]
        )
        _hand_out(shares_2SG, place_B[rows], tape, at)
        last = state_before(start_BH, hidden_BH, first_row_T, t, streams[0], n)
        recur(last, gru, tape, at, hidden_BH[rows], ahead[1:4])
        features = hidden_BH[rows]
        if talk is not None:
            hears_BN, weight_HP, bias_1P, said_BP, weight_WB, added_BH, told_BH = talk
            own, features = slice(at, at + n), told_BH[at : at + n]
            talk_tape = said_BP[own], weight_WB[:, rows], added_BH[own]
            exchange(hidden_BH[rows], hears_BN[rows], (weight_HP, bias_1P), talk_tape, 0, features)
        matmul_fetching(features, fc2, fc2_bias, q_BA[rows], ahead[5])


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
    share_HG, share_bias = blocks[0].reshape(size, -1), biases[:3].reshape(1, -1)
    transpose(weight_ih, share_HG)
    arrange(weight_hh, bias_hh, blocks[1], 3, biases)
    for g in range(3 * size):
        share_bias[0, g] += bias_ih[g]
    dense = fc1, fc1_bias.reshape(1, -1), share_HG, share_bias, fc2, fc2_bias.reshape(1, -1)
    gru, first_row_T = (blocks[0], blocks[1], biases, np.bool_(False)), np.arange(2) * n_rows
    fresh = (
        np.empty(n_rows, np.int64),
        np.empty(input_BI.shape, np.float32),
        np.empty((2 * n_rows, 3 * size), np.float32),
    )
    tape, hidden_BH = np.empty((5, n_rows, size), np.float32), np.empty((n_rows, size), np.float32)
    q_BA = np.empty((n_rows, len(fc2_bias)), np.float32)
    _forward(
        input_BI, start_BH, first_row_T, (np.intp(0), n_rows), dense, gru, tape, hidden_BH, q_BA, fresh, None
    )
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
    turned: tuple[Floats, Floats],
    gru: Weights,
    tape: Floats,
    hidden_BH: Floats,
    scratch: Floats,
    dense_grads: tuple[Floats, ...],
    gru_grads: Blocks,
    fresh: tuple[Array, Floats, Floats],
    talk: Any,
) -> None:
    """`scratch` is six zeroed planes of one step, and the last becomes the gradient by the first state.
    An output that has no gradient has an empty one."""
    (q_grad_BA, hidden_grad_BH), (fc1_grad, fc1_bias_grad, share_grad_GH) = by_outputs, dense_grads[:3]
    (share_GH, fc2_AH), (place_B, fresh_SI, shares_2SG), n_steps = turned, fresh, len(first_row_T) - 1
    for t in range(n_steps - 1, -1, -1):
        start, n = rows_of(first_row_T, t, streams)
        x_grad, hidden_grad = scratch[4][:n], scratch[5][:n]
        rows = slice(start, start + n)
        add(hidden_grad_BH[rows], hidden_grad)
        if len(q_grad_BA):
            if talk is None:
                output_backward(q_grad_BA[rows], hidden_BH[rows], fc2_AH, hidden_grad, dense_grads[3:])
            else:
                weight_PH, talk_tape, told_BH, talk_scratch, talk_grads = talk
                by_told = scratch[0][:n]
                by_told.fill(ZERO)
                output_backward(q_grad_BA[rows], told_BH[rows], fc2_AH, by_told, dense_grads[3:])
                exchange_backward(
                    hidden_BH[rows], weight_PH, talk_tape, start, by_told, talk_scratch, x_grad, talk_grads
                )
                add(x_grad, hidden_grad)
        last = state_before(start_BH, hidden_BH, first_row_T, t, streams[0], n)
        earlier = rows_of(first_row_T, t - 1, streams)[0]
        ahead = coming(tape, tape[_INPUT], hidden_BH, earlier, rows_of(first_row_T, t - 2, streams)[0], n)
        recur_backward(last, gru, tape, start, scratch, hidden_grad, gru_grads, ahead)
        following, n_next = rows_of(first_row_T, t + 1, streams) if t + 1 < n_steps else (start, 0)
        _collect(scratch, place_B[rows], place_B[following : following + n_next], shares_2SG)
        n_fresh = 0
        for row in range(start, start + n):
            if place_B[row] >= 0:
                _copy_row(input_BI, row, fresh_SI, n_fresh)
                n_fresh += 1
        x, x_grad, by_shares = tape[_INPUT][start : start + n_fresh], x_grad[:n_fresh], shares_2SG[:n_fresh]
        product(gru[3], by_shares.T, x, share_grad_GH, share_grad_GH, input_BI[earlier : earlier + n])
        by_prepared(gru[3], by_shares, share_GH, gru[2][0], x_grad, q_grad_BA[earlier : earlier + n])
        relu_backward(x, x_grad, x_grad)
        product(gru[3], fresh_SI[:n_fresh].T, x_grad, fc1_grad, fc1_grad, x[:0])
        add_rows(x_grad, fc1_bias_grad)


def unroll(
    first_row_T: Array, hears_BN: Floats | None, weight_WB: Floats | None, arrays: list[Floats], taped: bool
) -> Any:
    """The kernel of `RecurrentAgent`; with `hears_BN`, of `Messages.after`, which fills `weight_WB`."""
    (input_BI, start_BH, fc1, fc1_bias, fc2, fc2_bias), gru, say = arrays[:6], arrays[6:10], arrays[10:]
    (size, n_actions), n_rows, given = fc2.shape, len(input_BI), (input_BI, start_BH, first_row_T)
    blocks = gru_kernels.forward_weights(*gru, rough=(rough := is_rough(n_rows)))
    shares = prepared(rough, transposed(gru[0])), blocks[2][:3].reshape(1, -1)
    dense = prepared(rough, copied(fc1)), fc1_bias[None], *shares, fc2, fc2_bias[None]
    tape, talk, team = empty(5 + 2 * bool(say), n_rows if taped else len(start_BH), size), None, 1
    if hears_BN is not None:
        talk_tape, team = (empty(tape.shape[1], len(say[1])), weight_WB, tape[5]), hears_BN.shape[1]
        talk = hears_BN, copied(say[0]), say[1][None], *talk_tape, tape[6]
    hidden_BH, q_BA, place_B = empty(n_rows, size), empty(n_rows, n_actions), np.empty(n_rows, np.int64)
    spans = stream_spans(first_row_T, sum([array.size for array in arrays[2:]]), team)

    def fresh(streams: tuple[int, int]) -> tuple[Array, Floats, Floats]:
        return place_B, empty(count := streams[1] - streams[0], len(fc1)), empty(2 * count, 3 * size)

    def forward(streams: tuple[int, int]) -> None:
        _forward(*given, streams, dense, blocks, tape, hidden_BH, q_BA, fresh(streams), talk)

    def backward(grads: list[Floats | None], _: list[bool]) -> list[Floats | None]:
        by_outputs = tuple(hidden_BH[:0] if grad is None else grad for grad in grads)
        rough = is_rough(n_rows)
        turned = (
            (prepared(rough, copied(gru[0])), copied(fc2.T)),
            gru_kernels.backward_weights(*gru[:2], rough=rough),
        )
        by_start_BH = empty(*start_BH.shape)

        def through(streams: tuple[int, int]) -> tuple[Floats, ...]:
            by_dense = zeros(*fc1.shape), zeros(1, size), zeros(n_actions, size), zeros(1, n_actions)
            by_gru, scratch = gru_kernels.zero_grads(turned[1]), zeros(6, streams[1] - streams[0], size)
            by_say = (zeros(*say[0].shape), zeros(1, len(say[1]))) if say else ()
            back = (copied(say[0].T), talk_tape, tape[6], scratch_for(say[0], team), by_say) if say else None
            totals = (*by_dense[:2], by_gru[0].reshape(-1, size), *by_dense[2:]), by_gru
            _backward(
                *given, streams, by_outputs, *turned, tape, hidden_BH, scratch, *totals, fresh(streams), back
            )
            by_start_BH[slice(*streams)] = scratch[5]
            return *by_dense, *by_gru, *by_say

        by_fc1, by_fc1_bias, by_fc2, by_fc2_bias, *rest = summed(side_by_side(through, spans))
        by_dense = by_fc1, by_fc1_bias[0], by_fc2.T, by_fc2_bias[0]
        by_say = (rest[3], rest[4][0]) if say else ()
        return [None, by_start_BH, *by_dense, *gru_kernels.by_parameter(rest[:3]), *by_say]

    side_by_side(forward, spans)
    return [q_BA, hidden_BH], backward
