"""Attention within teams, forward and backward, a team at a time.

Rows come as whole teams of `N`. `K` is the width of queries and keys, and `V` that of values, over all heads.
A row has `W` weights, `N` for each head. They lie in its column, so that a softmax takes many rows at once.
"""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.elementwise import HALF, ONE, ZERO, inner, kernel, positive, tanh
from parl_apps.nets.threads import row_spans, side_by_side
from parl_apps.nets.workspace import empty
from parl_apps.runtime.lanes import WIDTH, if_above, load, splat, store, total_of

_LOWEST = np.float32(-3e38)
Three = tuple[Floats, Floats, Floats]
"""Of queries, keys and values."""


@inner
def _product(a_MJ: Floats, b_JU: Floats, out_MU: Floats) -> None:
    """For matrices so small that `matmul` would spend longer setting out. Three rows share each load."""
    last = len(out_MU) - 1
    for u in range(0, out_MU.shape[1], WIDTH):
        for first in range(0, len(out_MU), 3):
            second, third = min(first + 1, last), min(first + 2, last)
            one, two, three = splat(ZERO), splat(ZERO), splat(ZERO)
            for j in range(len(b_JU)):
                b, at = load(b_JU, j, u), np.uint64(j)
                one += a_MJ[np.uint64(first), at] * b
                two += a_MJ[np.uint64(second), at] * b
                three += a_MJ[np.uint64(third), at] * b
            store(out_MU, first, u, one)
            store(out_MU, second, u, two)
            store(out_MU, third, u, three)


@inner
def _dots(a_NU: Floats, b_NU: Floats, out_NN: Floats) -> None:
    for i in range(len(a_NU)):
        for j in range(len(b_NU)):
            total = load(a_NU, i, 0) * load(b_NU, j, 0)
            for u in range(WIDTH, a_NU.shape[1], WIDTH):
                total += load(a_NU, i, u) * load(b_NU, j, u)
            out_NN[np.uint64(i), np.uint64(j)] = total_of(total)


@inner
def _softmax(score_NB: Floats, scale: np.float32, hears_BN: Floats) -> None:
    """In place, for many rows at once. A row that hears nobody gets zeros."""
    for b in range(len(hears_BN)):
        for j in range(len(score_NB)):
            if not hears_BN[np.uint64(b), np.uint64(j)] > 0:
                score_NB[np.uint64(j), np.uint64(b)] = -np.inf
    for b in range(0, len(hears_BN), WIDTH):
        top, total = splat(_LOWEST), splat(ZERO)
        for j in range(len(score_NB)):
            top = if_above(load(score_NB, j, b), top, load(score_NB, j, b), top)
        for j in range(len(score_NB)):
            t = tanh(HALF * scale * (load(score_NB, j, b) - top))  # and so e^x is (1 + t) / (1 - t)
            power = if_above(_LOWEST, load(score_NB, j, b), ZERO, positive((ONE + t) / (ONE - t)))
            store(score_NB, j, b, power)
            total += power
        share = ONE / if_above(HALF, total, ONE, total)  # The largest power is 1, if there is any.
        for j in range(len(score_NB)):
            store(score_NB, j, b, share * load(score_NB, j, b))


@inner
def _softmax_backward(weight_NB: Floats, scale: np.float32, grad_NB: Floats) -> None:
    for b in range(0, weight_NB.shape[1], WIDTH):
        mean = splat(ZERO)
        for j in range(len(weight_NB)):
            mean += load(weight_NB, j, b) * load(grad_NB, j, b)
        for j in range(len(weight_NB)):
            store(grad_NB, j, b, scale * load(weight_NB, j, b) * (load(grad_NB, j, b) - mean))


@kernel
def attend(given: Three, hears_BN: Floats, weight_WB: Floats, out_BV: Floats) -> None:
    (query_BK, key_BK, value_BV), n = given, hears_BN.shape[1]
    n_heads = len(weight_WB) // n
    k, v = key_BK.shape[1] // n_heads, value_BV.shape[1] // n_heads
    for head in range(n_heads):
        keys, values = slice(head * k, head * k + k), slice(head * v, head * v + v)
        weight_NB = weight_WB[head * n : head * n + n]
        for top in range(0, len(out_BV), n):
            team = slice(top, top + n)
            _dots(key_BK[team, keys], query_BK[team, keys], weight_NB[:, team])
        _softmax(weight_NB, np.float32(k**-0.5), hears_BN)
        for top in range(0, len(out_BV), n):
            team = slice(top, top + n)
            _product(weight_NB[:, team].T, value_BV[team, values], out_BV[team, values])


@kernel
def attend_backward(
    given: Three, weight_WB: Floats, grad_BV: Floats, scratch_NB: Floats, grads: Three
) -> None:
    (query_BK, key_BK, value_BV), n = given, len(scratch_NB)
    n_heads = len(weight_WB) // n
    k, v = key_BK.shape[1] // n_heads, value_BV.shape[1] // n_heads
    for head in range(n_heads):
        keys, values = slice(head * k, head * k + k), slice(head * v, head * v + v)
        weight_NB = weight_WB[head * n : head * n + n]
        for top in range(0, len(grad_BV), n):
            team = slice(top, top + n)
            _dots(value_BV[team, values], grad_BV[team, values], scratch_NB[:, team])
            _product(weight_NB[:, team], grad_BV[team, values], grads[2][team, values])
        _softmax_backward(weight_NB, np.float32(k**-0.5), scratch_NB[:, : len(grad_BV)])
        for top in range(0, len(grad_BV), n):
            team = slice(top, top + n)
            _product(scratch_NB[:, team].T, key_BK[team, keys], grads[0][team, keys])
            _product(scratch_NB[:, team], query_BK[team, keys], grads[1][team, keys])


def team_spans(hears_BN: Floats, work_per_row: int) -> list[slice]:
    n_rows, n = hears_BN.shape
    return [slice(n * teams.start, n * teams.stop) for teams in row_spans(n_rows // n, n * work_per_row)]


def attention(hears_BN: Floats, weight_WB: Floats, arrays: list[Floats], _: bool) -> Any:
    """The kernel of `attention`. It fills `weight_WB`."""
    out_BV, n = empty(*arrays[2].shape), hears_BN.shape[1]
    spans = team_spans(hears_BN, 2 * n * out_BV.shape[1])

    def of(three: list[Floats], rows: slice) -> tuple[Floats, ...]:
        return tuple(array[rows] for array in three)

    side_by_side(
        lambda rows: attend(of(arrays, rows), hears_BN[rows], weight_WB[:, rows], out_BV[rows]), spans
    )

    def backward(by_outputs: list[Floats], _: list[bool]) -> list[Floats]:
        grads = [empty(*array.shape) for array in arrays]

        def through(rows: slice) -> None:
            grad_BV, scratch_NB = by_outputs[0][rows], empty(n, rows.stop - rows.start)
            attend_backward(of(arrays, rows), weight_WB[:, rows], grad_BV, scratch_NB, of(grads, rows))

        side_by_side(through, spans)
        return grads

    return [out_BV], backward
