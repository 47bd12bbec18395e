"""`Messages`, forward and backward: alone, a block of teams at a time, and inside a GRU, a step at a time.

A row's projection is `P` wide: its queries, its keys and its values. A tape is the projections, the weights
and what was added to each row.
"""

from typing import Any

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets import gru_kernels
from parl_apps.nets.attention_kernels import Three, attend, attend_backward, team_spans
from parl_apps.nets.elementwise import add, add_rows, inner, kernel, positive, relu_backward
from parl_apps.nets.gru_kernels import Blocks, coming, rows_of, state_before, step, step_backward
from parl_apps.nets.matmul import BLOCK, matmul
from parl_apps.nets.threads import side_by_side, stream_spans, summed
from parl_apps.nets.workspace import copied, empty, zeros
from parl_apps.runtime.lanes import WIDTH, load, store


@inner
def _sum(a_BH: Floats, b_BH: Floats, out_BH: Floats) -> None:
    for b in range(len(out_BH)):
        for h in range(0, out_BH.shape[1], WIDTH):
            store(out_BH, b, h, load(a_BH, b, h) + load(b_BH, b, h))


@kernel
def _talk(x_BH: Floats, hears_BN: Floats, layer: Blocks, tape: Three, at: int, out_BH: Floats) -> None:
    """Fills the tape from row `at`."""
    rows, k = slice(at, at + len(x_BH)), (tape[0].shape[1] - x_BH.shape[1]) // 2
    said_BP, added_BH = tape[0][rows], tape[2][rows]
    matmul(x_BH, layer[0], layer[1], said_BP)
    attend((said_BP[:, :k], said_BP[:, k : 2 * k], said_BP[:, 2 * k :]), hears_BN, tape[1][:, rows], added_BH)
    for b in range(len(x_BH)):
        for h in range(0, x_BH.shape[1], WIDTH):
            added = positive(load(x_BH, b, h) + load(added_BH, b, h))
            store(added_BH, b, h, added)
            store(out_BH, b, h, load(x_BH, b, h) + added)


@kernel
def _talk_backward(
    x_BH: Floats,
    weight_PH: Floats,
    tape: Three,
    at: int,
    grad_BH: Floats,
    scratch: Three,
    x_grad_BH: Floats,
    grads: Blocks,
) -> None:
    """Fills `x_grad_BH`, and adds to `grads`. `scratch` is like a piece of the tape, with one head."""
    rows, k = slice(at, at + len(x_BH)), (tape[0].shape[1] - x_BH.shape[1]) // 2
    said_BP, by_said_BP, by_heard_BH = tape[0][rows], scratch[0][: len(x_BH)], scratch[2][: len(x_BH)]
    relu_backward(tape[2][rows], grad_BH, by_heard_BH)
    attend_backward(
        (said_BP[:, :k], said_BP[:, k : 2 * k], said_BP[:, 2 * k :]),
        tape[1][:, rows],
        by_heard_BH,
        scratch[1],
        (by_said_BP[:, :k], by_said_BP[:, k : 2 * k], by_said_BP[:, 2 * k :]),
    )
    _sum(grad_BH, by_heard_BH, x_grad_BH)
    matmul(by_said_BP, weight_PH, x_grad_BH, x_grad_BH)
    matmul(x_BH.T, by_said_BP, grads[0], grads[0])
    add_rows(by_said_BP, grads[1])


@inner
def _block(n_agents: int) -> int:
    return n_agents * max(1, BLOCK // n_agents)


@kernel
def exchange(x_BH: Floats, hears_BN: Floats, layer: Blocks, tape: Three, at: int, out_BH: Floats) -> None:
    size = _block(hears_BN.shape[1])
    for top in range(0, len(x_BH), size):
        rows = slice(top, top + size)
        _talk(x_BH[rows], hears_BN[rows], layer, tape, at + top, out_BH[rows])


@kernel
def exchange_backward(
    x_BH: Floats,
    weight_PH: Floats,
    tape: Three,
    at: int,
    grad_BH: Floats,
    scratch: Three,
    x_grad_BH: Floats,
    grads: Blocks,
) -> None:
    size = _block(len(scratch[1]))
    for top in range(0, len(x_BH), size):
        rows = slice(top, top + size)
        _talk_backward(x_BH[rows], weight_PH, tape, at + top, grad_BH[rows], scratch, x_grad_BH[rows], grads)


def scratch_for(weight_HP: Floats, n_agents: int, n_rows: int = BLOCK) -> Three:
    n_rows = max(n_rows, n_agents)
    return empty(n_rows, weight_HP.shape[1]), empty(n_agents, n_rows), empty(n_rows, len(weight_HP))


def messages(hears_BN: Floats, weight_WB: Floats, arrays: list[Floats], _: bool) -> Any:
    """The kernel of `Messages.forward`. It fills `weight_WB`."""
    (x_BH, weight_HP, bias_P), n = arrays, hears_BN.shape[1]
    layer, out_BH = (copied(weight_HP), bias_P[None]), empty(*x_BH.shape)
    tape = empty(len(x_BH), len(bias_P)), weight_WB, empty(*x_BH.shape)
    spans = team_spans(hears_BN, 2 * weight_HP.size)
    side_by_side(
        lambda rows: exchange(x_BH[rows], hears_BN[rows], layer, tape, rows.start, out_BH[rows]), spans
    )

    def backward(by_outputs: list[Floats], _: list[bool]) -> list[Floats]:
        weight_PH, x_grad_BH = copied(weight_HP.T), empty(*x_BH.shape)

        def through(rows: slice) -> Blocks:
            scratch, grad_BH = scratch_for(weight_HP, n), by_outputs[0][rows]
            grads = zeros(*weight_HP.shape), zeros(1, len(bias_P))
            exchange_backward(
                x_BH[rows], weight_PH, tape, rows.start, grad_BH, scratch, x_grad_BH[rows], grads
            )
            return grads

        by_weight_HP, by_bias_1P = summed(side_by_side(through, spans))
        return [x_grad_BH, by_weight_HP, by_bias_1P[0]]

    return [out_BH], backward


@kernel
def _unroll(
    given: Blocks,
    first_row_T: Array,
    streams: tuple[int, int],
    layer: Blocks,
    gru: Blocks,
    tape: Three,
    gates: Floats,
    hidden_BH: Floats,
) -> None:
    """`gates` is the GRU's tape with two more planes: what goes into the messages, and what comes out."""
    x_BH, start_BH, hears_BN = given
    for t in range(len(first_row_T) - 1):
        start, n = rows_of(first_row_T, t, streams)
        rows, following = slice(start, start + n), first_row_T[t + 1] + streams[0]
        last = state_before(start_BH, hidden_BH, first_row_T, t, streams[0], n)
        _sum(x_BH[rows], last, gates[4][rows])
        _talk(gates[4][rows], hears_BN[rows], layer, tape, start, gates[5][rows])
        ahead = coming(gates, gates[5], hidden_BH, following, following, n)
        step(gates[5][rows], last, gru, gates, start, hidden_BH[rows], ahead)


@kernel
def _unroll_backward(
    given: Blocks,
    first_row_T: Array,
    streams: tuple[int, int],
    weight_PH: Floats,
    gru: Blocks,
    tape: Three,
    gates: Floats,
    scratch: Three,
    planes: Floats,
    input_grads: Blocks,
    grads: Blocks,
    gru_grads: Blocks,
) -> None:
    """`input_grads` are by the features, and by the first state, which starts at zero."""
    (start_BH, hidden_BH, grad_BH), x_grad_BH = given, input_grads[0]
    for t in range(len(first_row_T) - 2, -1, -1):
        start, n = rows_of(first_row_T, t, streams)
        rows, passed_back, by_input = slice(start, start + n), input_grads[1][streams[0] :][:n], planes[4][:n]
        add(grad_BH[rows], passed_back)
        last = state_before(start_BH, hidden_BH, first_row_T, t, streams[0], n)
        earlier = rows_of(first_row_T, t - 1, streams)[0]
        ahead = coming(gates, gates[5], hidden_BH, earlier, rows_of(first_row_T, t - 2, streams)[0], n)
        step_backward(
            gates[5][rows], last, gru, gates, start, planes, passed_back, by_input, gru_grads, ahead
        )
        _talk_backward(gates[4][rows], weight_PH, tape, start, by_input, scratch, x_grad_BH[rows], grads)
        add(x_grad_BH[rows], passed_back)


def inside(first_row_T: Array, hears_BN: Floats, weight_WB: Floats, arrays: list[Floats], _: bool) -> Any:
    """The kernel of `Messages.inside`. It fills `weight_WB`."""
    (x_BH, start_BH, weight_HP, bias_P, *gru), n = arrays, hears_BN.shape[1]
    weights = (copied(weight_HP), bias_P[None]), gru_kernels.forward_weights(*gru)
    tapes = (empty(len(x_BH), len(bias_P)), weight_WB, empty(*x_BH.shape)), empty(6, *x_BH.shape)
    given, hidden_BH = (x_BH, start_BH, hears_BN), empty(*x_BH.shape)
    spans = stream_spans(first_row_T, sum(array.size for array in arrays[2:]), n)
    side_by_side(lambda streams: _unroll(given, first_row_T, streams, *weights, *tapes, hidden_BH), spans)

    def backward(by_outputs: list[Floats], _: list[bool]) -> list[Floats]:
        turned = copied(weight_HP.T), gru_kernels.backward_weights(*gru[:2])
        known, by_inputs = (start_BH, hidden_BH, by_outputs[0]), (empty(*x_BH.shape), zeros(*start_BH.shape))

        def through(streams: tuple[int, int]) -> Blocks:
            count = streams[1] - streams[0]
            scratch = scratch_for(weight_HP, n, count), empty(5, count, x_BH.shape[1])
            grads = (zeros(*weight_HP.shape), zeros(1, len(bias_P))), gru_kernels.zero_grads(turned[1])
            _unroll_backward(known, first_row_T, streams, *turned, *tapes, *scratch, by_inputs, *grads)
            return *grads[0], *grads[1]

        by_weight_HP, by_bias_1P, *by_gru = summed(side_by_side(through, spans))
        return [*by_inputs, by_weight_HP, by_bias_1P[0], *gru_kernels.by_parameter(by_gru)]

    return [hidden_BH], backward
