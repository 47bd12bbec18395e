"""`EntityAgent` with its GRU, forward and backward. The layers before and after the GRU each take a block of
rows at a time, so that it stays in cache. `O` counts an agent's own features."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets import gru_kernels, unit_kernels
from parl_apps.nets.columns import Columns, add_runs
from parl_apps.nets.elementwise import ONE, ZERO, add_rows, inner, kernel, relu, relu_backward
from parl_apps.nets.fused.recurrent_agent import GRU_NAMES, output_backward
from parl_apps.nets.matmul import BLOCK, matmul
from parl_apps.nets.threads import row_spans, side_by_side, summed
from parl_apps.nets.unit_kernels import Encoder, Present, blocks_for, rows_from
from parl_apps.nets.units import EntityColumns
from parl_apps.nets.workspace import Workspace, copied, empty, zeros
from parl_apps.runtime.lanes import WIDTH, load, store

_Pair = tuple[Floats, Floats]
_ENCODERS = ("enemies", "allies", "foes", "patients")


class _Seen(NamedTuple):
    """Some rows of the input, taken apart once for every network that reads them."""

    first_row: int
    enemies: Present
    allies: Present
    own_BO: Floats
    """One more column says how far the agent is a healer."""


@kernel
def _read(input_BI: Floats, sides: tuple[tuple[int, int, int], ...], own_runs: Array, seen: _Seen) -> None:
    for top in range(0, len(input_BI), WIDTH):
        rows = input_BI[top : top + WIDTH]
        for side in range(2):
            units = seen.allies if side else seen.enemies
            first, size, first_mark = sides[side]
            unit_kernels.find(rows, first, size, first_mark, rows_from(units, top, len(rows)))
        add_runs(rows, own_runs, seen.own_BO[top : top + WIDTH])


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
def _healing(seen: _Seen, b: int) -> np.float32:
    return min(max(seen.own_BO[b, -1], ZERO), ONE)


@inner
def _patient(seen: _Seen, b: int, target: int) -> int:
    """Its place in the healer's list of allies, or -1."""
    n_agents = seen.allies.n_units + 1
    return target - (target >= (seen.first_row + b) % n_agents) if target < n_agents else -1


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
        unit_kernels.products(rows_from(seen.enemies, top, n), encoders[2], blocks, query_BK, enemy_BJ[:n])
        for b in range(n):
            healing = _healing(seen, top + b)
            for j in range(0, enemy_BJ.shape[1], WIDTH):
                store(
                    q,
                    b,
                    first_target + j,
                    load(q, b, first_target + j) + (ONE - healing) * load(enemy_BJ, b, j),
                )
            if healing:
                unit_kernels.products(
                    rows_from(seen.allies, top + b, 1), encoders[3], blocks, query_BK[b:], ally_1J
                )
                for target in range(seen.allies.n_units + 1):
                    place = _patient(seen, top + b, target)
                    if place >= 0:
                        q[b, first_target + target] += healing * ally_1J[0, place]


@kernel
def _after_backward(
    seen: _Seen,
    encoders: tuple[Encoder, ...],
    heads: tuple[Floats, ...],
    first_target: int,
    scratch: Floats,
    hidden_BH: Floats,
    action_B: Array,
    q_grad_B: Floats,
    grad_BH: Floats,
    grads: tuple[Floats, ...],
) -> None:
    """`grads` are the foes', the patients' and the query's weight and bias, then the moves' weight."""
    query, query_bias, query_KH, moves_AH, zero_1H = heads
    for top in range(0, len(grad_BH), BLOCK):
        rows = slice(top, top + BLOCK)
        hidden, grad = hidden_BH[rows], grad_BH[rows]
        query_BK, by_query_BK = scratch[0][: len(grad)], scratch[1][: len(grad)]
        matmul(hidden, query, query_bias, query_BK)
        by_query_BK[:] = 0
        for b in range(len(grad)):
            row = top + b
            target, healing = action_B[row] - first_target, _healing(seen, row)
            for side in range(2 if target >= 0 else 0):
                units, place = (seen.allies, _patient(seen, row, target)) if side else (seen.enemies, target)
                share = q_grad_B[row] * (healing if side else ONE - healing)
                if share != 0 and 0 <= place < units.n_units:
                    by_layer = grads[2 * side], grads[2 * side + 1]
                    unit_kernels.one_product_backward(
                        units, row, place, encoders[2 + side], share, query_BK[b:], by_query_BK[b:], by_layer
                    )
        matmul(by_query_BK, query_KH, zero_1H, grad)
        matmul(hidden.T, by_query_BK, grads[4], grads[4])
        add_rows(by_query_BK, grads[5])
        output_backward(action_B[rows], q_grad_B[rows], hidden, moves_AH, grad, grads[6])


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
    """`grads` are the enemies', the allies' and the first layer's weight and bias."""
    (blocks, zeros_1BK), by_fc1 = scratch, grads[4]
    n_own, size, zero_1K = seen.own_BO.shape[1] - 1, x_BH.shape[1], zeros_1BK[0][-1:]
    for top in range(0, len(x_BH), BLOCK):
        rows = slice(top, top + BLOCK)
        grad = grad_BH[rows]
        relu_backward(x_BH[rows], grad, grad)
        add_rows(grad, grads[5])
        matmul(seen.own_BO[rows, :n_own].T, grad, by_fc1[:n_own], by_fc1[:n_own])
        for side in range(2):
            by_weight, by_sum = by_fc1[n_own + side * size :][:size], zeros_1BK[0][: len(grad)]
            matmul(sums[side][rows].T, grad, by_weight, by_weight)
            matmul(grad, fc1_2HK[side], zero_1K, by_sum)
            units = rows_from(seen.allies if side else seen.enemies, top, len(grad))
            by_layer = grads[2 * side], grads[2 * side + 1], by_sum[:0]
            unit_kernels.backward(units, encoders[side], blocks, by_sum[:0], by_sum, by_layer)


class FusedEntityAgent:
    """Reads the `agent.` part of `FlatWeights.named` and, if given them, writes `Optimizer.grads`."""

    def __init__(
        self, columns: EntityColumns, weights: Mapping[str, Floats], grads: Mapping[str, Floats] | None
    ) -> None:
        self._columns, self._grads, self._work = columns, grads, Workspace()
        self._weights = {name.removeprefix("agent."): array for name, array in weights.items()}
        self._gru, self.size = [weights[name] for name in GRU_NAMES], len(self._weights["fc1.bias"])
        sides = columns.enemies, columns.allies
        self._most_units = max(side.count for side in sides)
        self.work_per_row = self.size * (10 * self.size + 3 * sum(side.column_JF.size for side in sides))
        own = Columns((0, columns.own), *((len(columns.own), [column]) for column in columns.healer))
        self._own_runs, self._moves_A = np.concatenate(own.runs), np.array(columns.moves)

        def encoder(name: str, n_summed: int) -> Encoder:
            name = name if f"{name}.layer.bias" in self._weights else "allies"  # No row will use it.
            return *self._layer(f"{name}.layer"), np.float32(n_summed**-0.5)

        self._encoders = tuple(
            map(encoder, _ENCODERS, (sides[0].count, sides[1].count, self.size, self.size))
        )

    def _layer(self, name: str) -> _Pair:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"][None]

    def read(self, input_BI: Floats) -> list[tuple[slice, _Seen]]:
        sides = self._columns.enemies, self._columns.allies
        where = tuple((side.first, side.size, side.first_mark) for side in sides)

        def read(rows: slice) -> tuple[slice, _Seen]:
            count = rows.stop - rows.start
            enemies, allies = (Present.room_for(count, side.count, side.n_features) for side in sides)
            seen = _Seen(
                rows.start, enemies, allies, np.zeros((count, len(self._columns.own) + 1), np.float32)
            )
            _read(input_BI[rows], where, self._own_runs, seen)
            return rows, seen

        return side_by_side(read, row_spans(len(input_BI), self.work_per_row // 2))

    def forward(
        self, pieces: list[tuple[slice, _Seen]], first_row_T: Array, start_BH: Floats
    ) -> tuple[Floats, Floats]:
        """Each row's action values and next hidden state, valid until the next call."""
        work, size, n_rows, columns = self._work, self.size, int(first_row_T[-1]), self._columns
        x_BH, q_BA = work("x", n_rows, size), work("q", n_rows, len(self._moves_A))
        sums_2BK = work("sums", 2, n_rows, size)
        heads = *self._layer("query"), *(array.take(self._moves_A, axis=1) for array in self._layer("moves"))

        def before(piece: tuple[slice, _Seen]) -> None:
            rows, seen = piece
            sums = tuple(sum_BK[rows][: None if self._grads else BLOCK] for sum_BK in sums_2BK)
            _before(
                seen, self._encoders, self._layer("fc1"), blocks_for(self._most_units, size), sums, x_BH[rows]
            )

        def after(piece: tuple[slice, _Seen]) -> None:
            (rows, seen), blocks = piece, blocks_for(self._most_units, size)
            scratch = (
                blocks,
                empty(BLOCK, size),
                empty(BLOCK, columns.enemies.count),
                empty(1, columns.allies.count),
            )
            _after(
                seen,
                self._encoders,
                heads,
                columns.first_target,
                scratch,
                unrolled.hidden_BH[rows],
                q_BA[rows],
            )

        side_by_side(before, pieces)
        unrolled = gru_kernels.unroll(x_BH, start_BH, first_row_T, self._gru, taped=bool(self._grads))
        side_by_side(after, pieces)
        self._kept = pieces, sums_2BK, unrolled, heads
        return q_BA, unrolled.hidden_BH

    def backward(self, action_B: Array, q_grad_B: Floats) -> None:
        """The weights' gradients, given the gradient by the value of one action in each row."""
        assert self._grads is not None
        (pieces, sums_2BK, unrolled, (query, query_bias, moves, _)), size = self._kept, self.size
        heads = query, query_bias, copied(query.T), copied(moves.T), zeros(1, size)
        fc1_2HK = copied(self._weights["fc1.weight"][-2 * size :].reshape(2, size, size).swapaxes(1, 2))
        grad_BH = self._work("grad", len(action_B), size)

        def zero_grads(*layers: tuple[Any, ...]) -> tuple[Floats, ...]:
            return tuple(zeros(*array.shape) for layer in layers for array in layer[:2])

        def after(piece: tuple[slice, _Seen]) -> tuple[Floats, ...]:
            (rows, seen), grads = piece, zero_grads(*self._encoders[2:], heads, heads[3:4])
            by_row = (array[rows] for array in (unrolled.hidden_BH, action_B, q_grad_B, grad_BH))
            _after_backward(
                seen, self._encoders, heads, self._columns.first_target, empty(2, BLOCK, size), *by_row, grads
            )
            return grads

        def before(piece: tuple[slice, _Seen]) -> tuple[Floats, ...]:
            (rows, seen), grads = piece, zero_grads(*self._encoders[:2], self._layer("fc1"))
            scratch, sums = (
                (blocks_for(self._most_units, size), zeros(1, BLOCK + 1, size)),
                tuple(sums_2BK[:, rows]),
            )
            _before_backward(
                seen, self._encoders, fc1_2HK, scratch, sums, unrolled.x_BI[rows], x_grad_BH[rows], grads
            )
            return grads

        *late, by_moves_AH = summed(side_by_side(after, pieces))
        x_grad_BH, _, *by_gru = unrolled.backward(grad_BH, input_wanted=True)
        early = summed(side_by_side(before, pieces))
        folding_AM = np.eye(self._moves_A[-1] + 1, dtype=np.float32)[self._moves_A]
        by_moves = by_moves_AH.T @ folding_AM, np.bincount(action_B, q_grad_B, len(folding_AM)) @ folding_AM
        layers = "enemies.layer", "allies.layer", "fc1", "foes.layer", "patients.layer", "query", "moves"
        names = (f"agent.{layer}.{part}" for layer in layers for part in ("weight", "bias"))
        for name, grad in zip((*names, *GRU_NAMES), (*early, *late, *by_moves, *by_gru), strict=True):
            if name in self._grads:
                self._grads[name][...] = grad.reshape(self._grads[name].shape)
