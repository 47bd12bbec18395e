"""`Heads` and `gated_sum`, forward and backward. A head has `D` hidden layers of `U` units, and `O` outputs.

Each of a head's parameters is stacked with those of the other heads. A tape is `[K, D, rows, U]`.
"""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.elementwise import HALF, ONE, ZERO, add_rows, kernel, relu, relu_backward, tanh
from parl_apps.nets.matmul import matmul
from parl_apps.nets.rough import ROWS, is_rough, product
from parl_apps.nets.threads import side_by_side
from parl_apps.nets.transpose import transpose
from parl_apps.nets.workspace import empty, zeros
from parl_apps.runtime.lanes import WIDTH, load, splat, store, total_of

_Stacks = tuple[Floats, ...]


@kernel
def _forward(rough: bool, x_RI: Floats, k: int, stacks: _Stacks, tape_DRU: Floats, out_RKO: Floats) -> None:
    """Head `k`. A tape of one block is overwritten."""
    first_KIU, middle_KDUU, bias_KD1U, last_KUO, last_bias_K1O = stacks
    for top in range(0, len(x_RI), ROWS):
        end, at = min(top + ROWS, len(x_RI)), top if tape_DRU.shape[1] == len(x_RI) else 0
        hidden_DRU = tape_DRU[:, at : at + end - top]
        for d in range(len(hidden_DRU)):
            x, weight = (hidden_DRU[d - 1], middle_KDUU[k, d - 1]) if d else (x_RI[top:end], first_KIU[k])
            ahead = x_RI[end : end + ROWS] if d else tape_DRU[-1, top:end]
            product(rough, x, weight, bias_KD1U[k, d], hidden_DRU[d], ahead)
            relu(hidden_DRU[d])
        matmul(hidden_DRU[-1], last_KUO[k], last_bias_K1O[k], out_RKO[top:end, k])


@kernel
def _backward(
    rough: bool,
    x_RI: Floats,
    k: int,
    turned: _Stacks,
    tape_DRU: Floats,
    grad_RKO: Floats,
    scratch: Floats,
    grads: _Stacks,
) -> None:
    """Adds to `grads`, in which the last weights are turned too. `scratch` is two blocks."""
    middle_KDUU, last_KOU, zero_11U = turned
    by_first, by_middle, by_bias, by_last, by_last_bias = grads
    for top in range(0, len(x_RI), ROWS):
        end = min(top + ROWS, len(x_RI))
        hidden_DRU, grad_RO = tape_DRU[:, top:end], grad_RKO[top:end, k]
        grad, earlier = scratch[0, : end - top], scratch[1, : end - top]
        matmul(grad_RO.T, hidden_DRU[-1], by_last[k], by_last[k])
        add_rows(grad_RO, by_last_bias[k])
        matmul(grad_RO, last_KOU[k], zero_11U[0], grad)
        for d in range(len(hidden_DRU) - 1, -1, -1):
            relu_backward(hidden_DRU[d], grad, grad)
            add_rows(grad, by_bias[k, d])
            x, total = (hidden_DRU[d - 1], by_middle[k, d - 1]) if d else (x_RI[top:end], by_first[k])
            product(rough, x.T, grad, total, total, tape_DRU[d, end : end + ROWS])
            if d:
                product(rough, grad, middle_KDUU[k, d - 1], zero_11U[0], earlier, grad[:0])
                grad, earlier = earlier, grad


@kernel
def _turn_each(x_KMN: Floats, out_KNM: Floats) -> None:
    for k in range(len(x_KMN)):
        transpose(x_KMN[k], out_KNM[k])


def _stacked(arrays: list[Floats], *shape: int) -> Floats:
    stack = empty(*shape)
    if arrays:
        np.concatenate(arrays, axis=None, out=stack.reshape(-1))
    return stack


def through_heads(n_heads: int, arrays: list[Floats], taped: bool) -> Any:
    """The kernel of `Heads`."""
    x_RI, *parameters = arrays
    size = len(parameters) // n_heads
    heads = [parameters[first : first + size] for first in range(0, len(parameters), size)]
    (n_rows, n_inputs), (width, n_outputs), depth = x_RI.shape, heads[0][-2].shape, size // 2 - 1
    stacks = (
        _stacked([head[0] for head in heads], n_heads, n_inputs, width),
        _stacked([weight for head in heads for weight in head[2:-2:2]], n_heads, depth - 1, width, width),
        _stacked([bias for head in heads for bias in head[1:-2:2]], n_heads, depth, 1, width),
        _stacked([head[-2] for head in heads], n_heads, width, n_outputs),
        _stacked([head[-1] for head in heads], n_heads, 1, n_outputs),
    )
    rough, out_RKO = is_rough(n_rows), empty(n_rows, n_heads, n_outputs)
    tape, work = empty(n_heads, depth, n_rows * taped, width), n_rows * sum(x.size for x in heads[0])

    def forward(k: int) -> None:
        _forward(rough, x_RI, k, stacks, tape[k] if taped else empty(depth, ROWS, width), out_RKO)

    def backward(by_outputs: list[Floats], _: list[bool]) -> list[Any]:
        turned = empty(*stacks[1].shape), empty(n_heads, n_outputs, width), zeros(1, 1, width)
        _turn_each(stacks[1].reshape(-1, width, width), turned[0].reshape(-1, width, width))
        _turn_each(stacks[3], turned[1])
        rough, grad_RKO = is_rough(n_rows), by_outputs[0].reshape(out_RKO.shape)
        grads = tuple(zeros(*stack.shape) for stack in (*stacks[:3], turned[1], stacks[4]))

        def through(k: int) -> None:
            _backward(rough, x_RI, k, turned, tape[k], grad_RKO, empty(2, ROWS, width), grads)

        side_by_side(through, range(n_heads), work)
        by_inputs: list[Any] = [None]
        for first, middle, bias, last, last_bias in zip(*grads, strict=True):
            for d in range(depth):
                by_inputs += middle[d - 1] if d else first, bias[d, 0]
            by_inputs += last.T, last_bias[0]
        return by_inputs

    side_by_side(forward, range(n_heads), work)
    return [out_RKO.reshape(n_rows, -1)], backward


@kernel
def _sigmoid(x_1X: Floats, out_1X: Floats) -> None:
    for x in range(0, x_1X.shape[1], WIDTH):
        store(out_1X, 0, x, HALF + HALF * tanh(HALF * load(x_1X, 0, x)))


@kernel
def _gated_sum(key_RK: Floats, first_RKN: Floats, second_RKN: Floats, out_RN: Floats) -> None:
    for r in range(len(key_RK)):
        for n in range(0, out_RN.shape[1], WIDTH):
            total = splat(ZERO)
            for k in range(key_RK.shape[1]):
                total += key_RK[r, k] * load(first_RKN[r], k, n) * load(second_RKN[r], k, n)
            store(out_RN, r, n, total)


@kernel
def _gated_sum_backward(
    key_RK: Floats, first_RKN: Floats, second_RKN: Floats, grad_RN: Floats, grads: _Stacks
) -> None:
    by_key_RK, by_first_RKN, by_second_RKN = grads
    for r in range(len(key_RK)):
        for k in range(key_RK.shape[1]):
            total = splat(ZERO)
            for n in range(0, grad_RN.shape[1], WIDTH):
                first, second = load(first_RKN[r], k, n), load(second_RKN[r], k, n)
                by_key = load(grad_RN, r, n) * first * second
                total += by_key
                store(by_first_RKN[r], k, n, key_RK[r, k] * by_key * (ONE - first))
                store(by_second_RKN[r], k, n, key_RK[r, k] * by_key * (ONE - second))
            by_key_RK[r, k] = total_of(total)


def gated_sum(arrays: list[Floats], _: bool) -> Any:
    key_RK, *logits = arrays
    gates = [empty(*key_RK.shape, x.shape[1] // key_RK.shape[1]) for x in logits]
    for logit_RX, gate_RKN in zip(logits, gates, strict=True):
        _sigmoid(logit_RX.reshape(1, -1), gate_RKN.reshape(1, -1))
    _gated_sum(key_RK, *gates, out_RN := empty(len(key_RK), gates[0].shape[2]))

    def backward(by_outputs: list[Floats], _: list[bool]) -> list[Floats]:
        grads = tuple(empty(*x.shape) for x in (key_RK, *gates))
        _gated_sum_backward(key_RK, *gates, by_outputs[0], grads)
        return [grad.reshape(len(key_RK), -1) for grad in grads]

    return [out_RN], backward
