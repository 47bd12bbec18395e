"""`HyperMixer`, forward and backward. `C` counts the columns of all its first layers."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets.elementwise import HALF, ONE, ZERO, add_rows, inner, kernel, relu, relu_backward, tanh
from parl_apps.nets.matmul import BLOCK
from parl_apps.nets.rough import is_rough, product
from parl_apps.nets.threads import row_spans, side_by_side, summed
from parl_apps.nets.transpose import transposed
from parl_apps.nets.workspace import empty, zeros
from parl_apps.runtime.lanes import WIDTH, Lanes, if_above, load, magnitude, splat, store, total_of

_Layer = tuple[Floats, Floats]
_Four = tuple[Floats, ...]
"""One for each hypernetwork."""
_NONE = np.zeros((0, 0), np.float32)


@kernel
def _mix(q_RN: Floats, w1_RNK: Floats, hidden_RK: Floats, w2_RK: Floats, team_q_R: Floats) -> None:
    """`hidden_RK` and `team_q_R` arrive holding their biases."""
    for r in range(len(q_RN)):
        total = splat(ZERO)
        for k in range(0, hidden_RK.shape[1], WIDTH):
            x = load(hidden_RK, r, k)
            for n in range(q_RN.shape[1]):
                x += q_RN[r, n] * magnitude(load(w1_RNK[r], n, k))
            t = tanh(-HALF * magnitude(x))
            hidden = if_above(x, ZERO, x, (t + t) / (ONE - t))  # ELU, as exp(x) - 1 = 2t / (1 - t)
            store(hidden_RK, r, k, hidden)
            total += hidden * magnitude(load(w2_RK, r, k))
        team_q_R[r] += total_of(total)


@inner
def _times_sign(x: Lanes, of: Lanes) -> Lanes:
    return if_above(of, ZERO, x, if_above(ZERO, of, ZERO - x, ZERO))


@kernel
def _mix_backward(
    q_RN: Floats, w1_RNK: Floats, hidden_RK: Floats, w2_RK: Floats, grad_R: Floats, grads: tuple[Floats, ...]
) -> None:
    """Fills `grads`, one for each of the first four. That of `hidden_RK` is by its bias."""
    by_q_RN, by_w1_RNK, by_bias_RK, by_w2_RK = grads
    for r in range(len(q_RN)):
        for k in range(0, hidden_RK.shape[1], WIDTH):
            hidden, w2 = load(hidden_RK, r, k), load(w2_RK, r, k)
            store(by_bias_RK, r, k, grad_R[r] * magnitude(w2) * if_above(hidden, ZERO, ONE, hidden + ONE))
            store(by_w2_RK, r, k, _times_sign(grad_R[r] * hidden, w2))
        for n in range(q_RN.shape[1]):
            q_grad = splat(ZERO)
            for k in range(0, hidden_RK.shape[1], WIDTH):
                by_hidden, w1 = load(by_bias_RK, r, k), load(w1_RNK[r], n, k)
                q_grad += by_hidden * magnitude(w1)
                store(by_w1_RNK[r], n, k, _times_sign(by_hidden * q_RN[r, n], w1))
            by_q_RN[r, n] = total_of(q_grad)


@kernel
def _forward(
    rough: bool,
    state_RS: Floats,
    first: _Layer,
    seconds: tuple[_Layer, ...],
    edges: Array,
    first_RC: Floats,
    outs: _Four,
) -> None:
    """The hypernetworks. One with no second layer has an empty one, and ends in `first_RC`."""
    for top in range(0, len(state_RS), BLOCK):
        rows = slice(top, top + BLOCK)
        product(rough, state_RS[rows], first[0], first[1], first_RC[rows], state_RS[top + BLOCK :][:BLOCK])
        for i in range(4):
            if len(seconds[i][0]):
                hidden = first_RC[rows, edges[i] : edges[i + 1]]
                relu(hidden)
                product(rough, hidden, seconds[i][0], seconds[i][1], outs[i][rows], hidden[:0])


@kernel
def _backward(
    rough: bool,
    state_RS: Floats,
    turned: _Four,
    edges: Array,
    first_RC: Floats,
    by_outs: _Four,
    by_first_RC: Floats,
    zero_1C: Floats,
    grads: tuple[_Layer, ...],
) -> None:
    """`turned` are the second layers' weights, transposed. Adds to `grads`, the first layer's last."""
    for top in range(0, len(state_RS), BLOCK):
        rows = slice(top, top + BLOCK)
        for i in range(4):
            if len(turned[i]):
                columns, grad = slice(edges[i], edges[i + 1]), by_outs[i][rows]
                hidden, by_hidden = first_RC[rows, columns], by_first_RC[rows, columns]
                product(rough, hidden.T, grad, grads[i][0], grads[i][0], hidden[:0])
                add_rows(grad, grads[i][1])
                product(rough, grad, turned[i], zero_1C[:, columns], by_hidden, hidden[:0])
                relu_backward(hidden, by_hidden, by_hidden)
        product(
            rough,
            state_RS[rows].T,
            by_first_RC[rows],
            grads[4][0],
            grads[4][0],
            state_RS[top + BLOCK :][:BLOCK],
        )
        add_rows(by_first_RC[rows], grads[4][1])


def mix(counts: list[int], arrays: list[Floats], _: bool) -> Any:
    """The kernel of `HyperMixer`. `counts` says whether each hypernetwork has two parameters or four.

    Their first layers are joined into one, so that the state is read once.
    """
    q_RN, state_RS, *parameters = arrays
    networks = [parameters[start:stop] for start, stop in pairwise(accumulate(counts, initial=0))]
    first = tuple(np.concatenate([np.atleast_2d(network[i]) for network in networks], axis=1) for i in (0, 1))
    seconds = tuple((network[2], network[3][None]) if network[2:] else (_NONE, _NONE) for network in networks)
    edges = np.array([*accumulate((len(network[1]) for network in networks), initial=0)])
    columns, (n_rows, n_agents) = [slice(*span) for span in pairwise(edges.tolist())], q_RN.shape
    spans, rough = row_spans(n_rows, sum(parameter.size for parameter in parameters)), is_rough(n_rows)

    def room() -> tuple[Floats, list[Floats], list[Floats]]:
        """For the first layer's outputs and the second layers'; and where each hypernetwork's last lie."""
        first_RC, outs = empty(n_rows, edges[-1]), [empty(n_rows, bias.shape[1]) for _, bias in seconds]
        return (
            first_RC,
            outs,
            [out if out.size else first_RC[:, span] for out, span in zip(outs, columns, strict=True)],
        )

    def operands(lasts: list[Floats], rows: slice) -> tuple[Floats, ...]:
        return lasts[0].reshape(n_rows, n_agents, -1)[rows], lasts[1][rows], lasts[2][rows]

    first_RC, outs, lasts = room()

    def forward(rows: slice) -> None:
        _forward(
            rough, state_RS[rows], first, seconds, edges, first_RC[rows], tuple(out[rows] for out in outs)
        )
        _mix(q_RN[rows], *operands(lasts, rows), lasts[3][rows, 0])

    def backward(by_outputs: list[Floats], wanted: list[bool]) -> list[Any]:
        (by_first_RC, by_outs, by_lasts), by_q_RN, rough = room(), np.empty_like(q_RN), is_rough(n_rows)
        by_lasts[3][...], turned = by_outputs[0], tuple(transposed(weight) for weight, _ in seconds)

        def through(rows: slice) -> list[Floats]:
            by_operands = by_q_RN[rows], *operands(by_lasts, rows)
            _mix_backward(q_RN[rows], *operands(lasts, rows), by_lasts[3][rows, 0], by_operands)
            grads = tuple((zeros(*weight.shape), zeros(*bias.shape)) for weight, bias in (*seconds, first))
            by_rows = tuple(by_out[rows] for by_out in by_outs), by_first_RC[rows]
            _backward(
                rough, state_RS[rows], turned, edges, first_RC[rows], *by_rows, np.zeros_like(first[1]), grads
            )
            return [grad for layer in grads for grad in layer]

        *by_seconds, by_weight, by_bias = summed(side_by_side(through, spans))
        by_inputs = [by_q_RN, by_first_RC @ first[0].T if wanted[1] else None]
        for i, span in enumerate(columns):
            by_inputs += by_weight[:, span], by_bias[0, span]
            by_inputs += (by_seconds[2 * i], by_seconds[2 * i + 1][0]) if counts[i] > 2 else ()
        return by_inputs

    side_by_side(forward, spans)
    return [np.ascontiguousarray(lasts[3])], backward
