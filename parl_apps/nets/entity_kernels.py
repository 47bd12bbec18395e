"""`EntityAgent`'s layers before and after its GRU, forward and backward. Each takes a block of rows at a
time, so that it stays in cache. `O` counts an agent's own features."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets import unit_kernels
from parl_apps.nets.elementwise import ONE, ZERO, add_rows, inner, kernel, relu, relu_backward
from parl_apps.nets.matmul import BLOCK, matmul
from parl_apps.nets.recurrent_kernels import output_backward
from parl_apps.nets.threads import row_spans, side_by_side, summed
from parl_apps.nets.unit_kernels import Encoder, Present, blocks_for, rows_from
from parl_apps.nets.workspace import copied, empty, zeros
from parl_apps.runtime.lanes import WIDTH, load, nonzero_bits, store

_Pair = tuple[Floats, Floats]
_USUAL_WIDTH = 32


class Side(NamedTuple):
    """Where a row lists units: `n_units` of `size` features from column `first`."""

    first: int
    n_units: int
    size: int
    first_mark: int
    """Unless negative, the columns from here give each unit one more feature."""

    @property
    def stop(self) -> int:
        return self.first + self.n_units * self.size

    @property
    def n_features(self) -> int:
        return self.size + (self.first_mark >= 0)


class Layout(NamedTuple):
    """How a battle's input and actions divide among the units."""

    enemies: Side
    allies: Side
    own: tuple[tuple[int, int], ...]
    """The spans of the other columns. The last is the agent's id, and ends the row."""
    healer: tuple[int, ...]
    first_target: int
    n_actions: int

    @property
    def n_own(self) -> int:
        return sum(stop - first for first, stop in self.own)

    def weight_shapes(self, width: int) -> list[list[int]]:
        """Of the layers that `features` and then `values` take."""
        sides = [[self.enemies.n_features, width], [self.allies.n_features, width]]
        return [
            *sides,
            [self.n_own + 2 * width, width],
            *sides,
            [width, width],
            [width, self.first_target + 1],
        ]


class _Seen(NamedTuple):
    """Some rows of the input, taken apart once for every network that reads them."""

    enemies: Present
    allies: Present
    own_BO: Floats
    """One more column says how far the agent is a healer."""


Pieces = list[tuple[slice, _Seen]]


@kernel
def _read(input_BI: Floats, sides: tuple[Side, Side], own: Array, healer: Array, seen: _Seen) -> None:
    for top in range(0, len(input_BI), WIDTH):
        rows, own_BO = input_BI[top : top + WIDTH], seen.own_BO[top : top + WIDTH]
        for i in range(2):
            units, side = rows_from(seen.allies if i else seen.enemies, top, len(rows)), sides[i]
            unit_kernels.find(rows, side.first, side.size, side.first_mark, units)
        for b in range(len(rows)):
            at, healing = 0, ZERO
            for span in range(len(own)):
                for column in range(own[span, 0], own[span, 1], WIDTH):
                    count = min(own[span, 1] - column, WIDTH)
                    store(own_BO, b, at, load(rows, b, column), count)
                    at += count
            for i in range(len(healer)):
                healing += rows[b, healer[i]]
            own_BO[b, at] = min(max(healing, ZERO), ONE)


@kernel
def _before(
    seen: _Seen, encoders: tuple[Encoder, ...], fc1: _Pair, blocks: Floats, sums: _Pair, x_BH: Floats
) -> None:
    """Sums of one block are overwritten."""
    n_own, size = seen.own_BO.shape[1] - 1, x_BH.shape[1]
    for top in range(0, len(x_BH), BLOCK):
        x, at = x_BH[top : top + BLOCK], top if len(sums[0]) == len(x_BH) else 0
        matmul(seen.own_BO[top : top + BLOCK, :n_own], fc1[0][:n_own], fc1[1], x)
        for side in range(2):
            units, total = seen.allies if side else seen.enemies, sums[side][at : at + len(x)]
            unit_kernels.sums(rows_from(units, top, len(x)), encoders[side], blocks, total)
            matmul(total, fc1[0][n_own + side * size :][:size], x, x)
        relu(x)


@inner
def _patient(seen: _Seen, b: int, target: int) -> int:
    """Its place in the healer's list of allies, or -1. That list skips the healer, whose id ends its row."""
    n_agents, place = seen.allies.n_units + 1, target
    for agent in range(min(target + 1, n_agents)):
        place -= seen.own_BO[b, agent - n_agents - 1] > 0
    return place if target < n_agents else -1


@kernel
def _after(
    seen: _Seen,
    encoders: tuple[Encoder, ...],
    heads: tuple[Floats, ...],
    first_target: int,
    scratch: tuple[Floats, ...],
    hidden_BH: Floats,
    q_BA: Floats,
) -> None:
    (query, query_bias, moves, moves_bias), (blocks, query_BK, enemy_BJ, ally_1J) = heads, scratch
    for top in range(0, len(q_BA), BLOCK):
        hidden, q = hidden_BH[top : top + BLOCK], q_BA[top : top + BLOCK]
        n = len(q)
        matmul(hidden, moves, moves_bias, q)
        matmul(hidden, query, query_bias, query_BK[:n])
        unit_kernels.products(rows_from(seen.enemies, top, n), encoders[0], blocks, query_BK, enemy_BJ[:n])
        for b in range(n):
            healing = seen.own_BO[top + b, -1]
            for j in range(0, enemy_BJ.shape[1], WIDTH):
                store(
                    q,
                    b,
                    first_target + j,
                    load(q, b, first_target + j) + (ONE - healing) * load(enemy_BJ, b, j),
                )
            if healing:
                unit_kernels.products(
                    rows_from(seen.allies, top + b, 1), encoders[1], blocks, query_BK[b:], ally_1J
                )
                for target in range(seen.allies.n_units + 1):
                    place = _patient(seen, top + b, target)
                    if 0 <= place < seen.allies.n_units:
                        q[b, first_target + target] += healing * ally_1J[0, place]


@kernel
def _target_backward(
    seen: _Seen,
    row: int,
    target: int,
    grad: np.float32,
    encoders: tuple[Encoder, ...],
    query_1K: Floats,
    by_query_1K: Floats,
    grads: tuple[Floats, ...],
) -> None:
    healing = seen.own_BO[row, -1]
    for side in range(2 if healing else 1):
        units, place = (seen.allies, _patient(seen, row, target)) if side else (seen.enemies, target)
        share = grad * (healing if side else ONE - healing)
        if share != 0 and 0 <= place < units.n_units:
            by_layer = grads[2 * side], grads[2 * side + 1]
            unit_kernels.one_product_backward(
                units, row, place, encoders[side], share, query_1K, by_query_1K, by_layer
            )


@kernel
def _after_backward(
    seen: _Seen,
    encoders: tuple[Encoder, ...],
    heads: tuple[Floats, ...],
    first_target: int,
    scratch: Floats,
    hidden_BH: Floats,
    q_grad_BA: Floats,
    grad_BH: Floats,
    grads: tuple[Floats, ...],
) -> None:
    """`grads` are by the foes', the patients', the query's and the moves' weight and bias."""
    query, query_bias, query_KH, moves_AH, zero_1H = heads
    for top in range(0, len(grad_BH), BLOCK):
        rows = slice(top, top + BLOCK)
        hidden, grad, q_grad = hidden_BH[rows], grad_BH[rows], q_grad_BA[rows]
        query_BK, by_query_BK = scratch[0][: len(grad)], scratch[1][: len(grad)]
        matmul(hidden, query, query_bias, query_BK)
        by_query_BK[:] = 0
        for b in range(len(grad)):
            for first in range(first_target, q_grad.shape[1], WIDTH):
                left = nonzero_bits(load(q_grad, b, first))  # Few targets have a gradient.
                while left:
                    action, left = first + trailing_zeros(left), left & (left - 1)  # type: ignore[call-arg]
                    query_1K, by_query_1K, target = query_BK[b:], by_query_BK[b:], action - first_target
                    _target_backward(
                        seen, top + b, target, q_grad[b, action], encoders, query_1K, by_query_1K, grads
                    )
        matmul(by_query_BK, query_KH, zero_1H, grad)
        matmul(hidden.T, by_query_BK, grads[4], grads[4])
        add_rows(by_query_BK, grads[5])
        output_backward(q_grad, hidden, moves_AH, grad, grads[6:])


@kernel
def _before_backward(
    seen: _Seen,
    encoders: tuple[Encoder, ...],
    fc1_2HK: Floats,
    scratch: tuple[Floats, ...],
    sums: _Pair,
    x_BH: Floats,
    grad_BH: Floats,
    grads: tuple[Floats, ...],
) -> None:
    """`grads` are by the enemies', the allies' and the first layer's weight and bias."""
    (blocks, zeros_2BK), by_fc1 = scratch, grads[4]
    n_own, size, zero_1K = seen.own_BO.shape[1] - 1, x_BH.shape[1], zeros_2BK[0][-1:]
    for top in range(0, len(x_BH), BLOCK):
        rows = slice(top, top + BLOCK)
        grad = zeros_2BK[1][: len(x_BH[rows])]
        relu_backward(x_BH[rows], grad_BH[rows], grad)
        add_rows(grad, grads[5])
        matmul(seen.own_BO[rows, :n_own].T, grad, by_fc1[:n_own], by_fc1[:n_own])
        for side in range(2):
            by_weight, by_sum = by_fc1[n_own + side * size :][:size], zeros_2BK[0][: len(grad)]
            matmul(sums[side][rows].T, grad, by_weight, by_weight)
            matmul(grad, fc1_2HK[side], zero_1K, by_sum)
            units = rows_from(seen.allies if side else seen.enemies, top, len(grad))
            by_layer = grads[2 * side], grads[2 * side + 1], by_sum[:0]
            unit_kernels.backward(units, encoders[side], blocks, by_sum[:0], by_sum, by_layer)


def read(input_BI: Floats, layout: Layout) -> Pieces:
    sides = layout.enemies, layout.allies
    own, healer = np.array(layout.own, np.int64), np.array(layout.healer, np.int64)

    def read_rows(rows: slice) -> tuple[slice, _Seen]:
        count = rows.stop - rows.start
        enemies, allies = (Present.room_for(count, side.n_units, side.n_features) for side in sides)
        seen = _Seen(enemies, allies, empty(count, layout.n_own + 1))
        _read(input_BI[rows], sides, own, healer, seen)
        return rows, seen

    work_per_row = _USUAL_WIDTH * (5 * _USUAL_WIDTH + 3 * input_BI.shape[1] // 2)
    return side_by_side(read_rows, row_spans(len(input_BI), work_per_row))


def _encoders(parameters: list[Floats], scales: list[float]) -> tuple[Encoder, ...]:
    return tuple((parameters[2 * i], parameters[2 * i + 1][None], np.float32(scales[i])) for i in (0, 1))


def _blocks(layout: Layout, size: int) -> Floats:
    return blocks_for(max(layout.enemies.n_units, layout.allies.n_units), size)


def _zeros_like(*arrays: Floats) -> tuple[Floats, ...]:
    """A bias's as one row."""
    return tuple(zeros(*np.atleast_2d(array).shape) for array in arrays)


def _shaped_like(arrays: list[Floats], grads: Any) -> list[Floats]:
    return [grad.reshape(array.shape) for array, grad in zip(arrays, grads, strict=True)]


def features(layout: Layout, pieces: Pieces, scales: list[float], arrays: list[Floats], taped: bool) -> Any:
    """The kernel of `EntityAgent._features`."""
    encoders, fc1 = _encoders(arrays, scales), (arrays[4], arrays[5][None])
    n_rows, size = pieces[-1][0].stop, len(arrays[5])
    x_BH, sums_2BK = empty(n_rows, size), empty(2, n_rows, size)

    def forward(piece: tuple[slice, _Seen]) -> None:
        rows, seen = piece
        sums = tuple(sum_BK[rows][: None if taped else BLOCK] for sum_BK in sums_2BK)
        _before(seen, encoders, fc1, _blocks(layout, size), sums, x_BH[rows])

    def backward(by_outputs: list[Floats], _: list[bool]) -> list[Floats]:
        fc1_2HK = copied(fc1[0][-2 * size :].reshape(2, size, size).swapaxes(1, 2))

        def through(piece: tuple[slice, _Seen]) -> tuple[Floats, ...]:
            (rows, seen), grads = piece, _zeros_like(*arrays)
            scratch, sums = (_blocks(layout, size), zeros(2, BLOCK + 1, size)), tuple(sums_2BK[:, rows])
            _before_backward(seen, encoders, fc1_2HK, scratch, sums, x_BH[rows], by_outputs[0][rows], grads)
            return grads

        return _shaped_like(arrays, summed(side_by_side(through, pieces)))

    side_by_side(forward, pieces)
    return [x_BH], backward


def values(layout: Layout, pieces: Pieces, scales: list[float], arrays: list[Floats], _: bool) -> Any:
    """The kernel of `EntityAgent._values`."""
    hidden_BH, *parameters = arrays
    (query, query_bias, moves, moves_bias), first_target = parameters[4:], layout.first_target
    encoders, size, n_rows = _encoders(parameters, scales), len(query_bias), pieces[-1][0].stop
    if hidden_BH.shape != (n_rows, size):
        raise ValueError(f"expected features of shape {[n_rows, size]}, but got {list(hidden_BH.shape)}")
    move_A, q_BA = np.minimum(np.arange(layout.n_actions), first_target), empty(n_rows, layout.n_actions)
    heads = query, query_bias[None], moves.take(move_A, axis=1), moves_bias[None].take(move_A, axis=1)

    def forward(piece: tuple[slice, _Seen]) -> None:
        (rows, seen), n_enemies, n_allies = piece, layout.enemies.n_units, layout.allies.n_units
        scratch = _blocks(layout, size), empty(BLOCK, size), empty(BLOCK, n_enemies), empty(1, n_allies)
        _after(seen, encoders, heads, first_target, scratch, hidden_BH[rows], q_BA[rows])

    def backward(by_outputs: list[Floats], _: list[bool]) -> list[Floats]:
        turned, grad_BH = (
            (*heads[:2], copied(query.T), copied(heads[2].T), zeros(1, size)),
            empty(n_rows, size),
        )

        def through(piece: tuple[slice, _Seen]) -> tuple[Floats, ...]:
            (rows, seen), grads = piece, _zeros_like(*parameters[:6], turned[3], heads[3])
            by_row = hidden_BH[rows], by_outputs[0][rows], grad_BH[rows]
            _after_backward(seen, encoders, turned, first_target, empty(2, BLOCK, size), *by_row, grads)
            return grads

        *by_others, by_moves_AH, by_moves_bias_1A = summed(side_by_side(through, pieces))
        folding_AM = np.eye(first_target + 1, dtype=np.float32)[move_A]
        by_moves = by_moves_AH.T @ folding_AM, by_moves_bias_1A @ folding_AM
        return _shaped_like(arrays, [grad_BH, *by_others, *by_moves])

    side_by_side(forward, pieces)
    return [q_BA], backward
