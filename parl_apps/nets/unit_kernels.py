"""`UnitEncoder`'s passes. Most units of a battle are dead or out of sight, so all zero, and share one code:
only the `P` that are present are listed and computed."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets.elementwise import ZERO, add_rows, kernel, positive
from parl_apps.nets.matmul import matmul
from parl_apps.nets.workspace import empty
from parl_apps.runtime.lanes import WIDTH, if_above, load, nonzero_bits, splat, store, total_of

_UNITS_AT_ONCE = 192  # so that their codes stay in the first-level cache
_BITS = 48
Encoder = tuple[Floats, Floats, np.float32]
"""A weight, a bias and a scale."""


class Present(NamedTuple):
    n_units: int
    first_B: Array
    """Where each row's units begin, and lastly `P`."""
    place_P: Array
    x_PF: Floats

    @classmethod
    def room_for(cls, n_rows: int, n_units: int, n_features: int) -> "Present":
        most = n_rows * n_units + WIDTH  # The kernels write whole vectors.
        x_PF = np.empty((most, n_features), np.float32)
        return cls(n_units, np.zeros(n_rows + 1, np.int64), np.empty(most, np.int32), x_PF)


@njit(inline="always")  # A function of its own could not return a view, with no references counted.
def rows_from(units: Present, first: int, count: int) -> Present:
    return Present(units.n_units, units.first_B[first : first + count + 1], units.place_P, units.x_PF)


def blocks_for(n_units: int, width: int) -> Floats:
    return empty(2, max(_UNITS_AT_ONCE, n_units), width)


@kernel
def find(input_BI: Floats, first: int, size: int, first_mark: int, units: Present) -> None:
    """Units of `size` features from column `first`, and one more from `first_mark` if that is 0 or more."""
    p, x_PF, marks = units.first_B[0], units.x_PF, first_mark >= 0
    for b in range(len(input_BI)):
        for top in range(0, units.n_units, _BITS):
            # Flags first, so that neither a branch nor an address waits for each unit's test.
            count, present = min(_BITS, units.n_units - top), 0
            for f in range(0, size, WIDTH):
                own = (1 << min(size - f, WIDTH)) - 1
                for j in range(count):
                    present |= (nonzero_bits(load(input_BI, b, first + (top + j) * size + f)) & own != 0) << j
            for j in range(0, count * marks, WIDTH):
                present |= nonzero_bits(load(input_BI, b, first_mark + top + j, count - j)) << j
            while present:
                j = top + trailing_zeros(present)  # type: ignore[call-arg]
                for f in range(0, size, WIDTH):
                    store(x_PF, p, f, load(input_BI, b, first + j * size + f), WIDTH)
                if marks:
                    x_PF[np.uint64(p), np.uint64(size)] = input_BI[np.uint64(b), np.uint64(first_mark + j)]
                units.place_P[np.uint64(p)] = j
                p, present = p + 1, present & (present - 1)
        units.first_B[b + 1] = p


@kernel
def keep_those_with_gradient(units: Present, grad_BJ: Floats, kept: Present) -> None:
    """In Q-learning, that is one at most."""
    at = 0
    for b in range(len(grad_BJ)):
        for p in range(units.first_B[b], units.first_B[b + 1]):
            if grad_BJ[b, np.uint32(units.place_P[p])] != 0:
                for f in range(0, units.x_PF.shape[1], WIDTH):
                    store(kept.x_PF, at, f, load(units.x_PF, p, f, WIDTH), WIDTH)
                kept.place_P[at] = units.place_P[p]
                at += 1
        kept.first_B[b + 1] = at


@kernel
def _encode(units: Present, first: int, weight_FK: Floats, bias_1K: Floats, block: Floats) -> int:
    """The sums before the ReLU, for as many rows from `first` as the block holds. Returns where they stop."""
    stop, first_B = first + 1, units.first_B
    while stop < len(first_B) - 1 and first_B[stop + 1] - first_B[first] <= len(block):
        stop += 1
    x_PF = units.x_PF[first_B[first] : first_B[stop]]
    matmul(x_PF, weight_FK, bias_1K, block[: len(x_PF)])
    return stop


@kernel
def sums(units: Present, layer: Encoder, blocks: Floats, out_BK: Floats) -> None:
    (weight_FK, bias_1K, scale), first, first_B, block = layer, 0, units.first_B, blocks[0]
    while first < len(out_BK):
        stop, offset = _encode(units, first, weight_FK, bias_1K, block), first_B[first]
        for b in range(first, stop):
            n_absent = np.float32(units.n_units - first_B[b + 1] + first_B[b])
            for k in range(0, block.shape[1], WIDTH):
                total = n_absent * positive(load(bias_1K, 0, k))
                for p in range(first_B[b] - offset, first_B[b + 1] - offset):
                    total += positive(load(block, p, k))
                store(out_BK, b, k, scale * total)
        first = stop


@kernel
def products(
    units: Present,
    layer: Encoder,
    blocks: Floats,
    query_BK: Floats,
    out_BJ: Floats,
) -> None:
    (weight_FK, bias_1K, scale), first, first_B, block = layer, 0, units.first_B, blocks[0]
    while first < len(out_BJ):
        stop, offset = _encode(units, first, weight_FK, bias_1K, block), first_B[first]
        for b in range(first, stop):
            total = splat(ZERO)
            for k in range(0, block.shape[1], WIDTH):
                total += load(query_BK, b, k) * positive(load(bias_1K, 0, k))
            for j in range(0, units.n_units, WIDTH):
                store(out_BJ, b, j, scale * total_of(total))
            for p in range(first_B[b], first_B[b + 1]):
                total = splat(ZERO)
                for k in range(0, block.shape[1], WIDTH):
                    total += load(query_BK, b, k) * positive(load(block, p - offset, k))
                out_BJ[b, np.uint32(units.place_P[np.uint64(p)])] = scale * total_of(total)
        first = stop


@kernel
def backward(
    units: Present,
    layer: Encoder,
    blocks: Floats,
    query_BK: Floats,
    grad: Floats,
    grads: tuple[Floats, ...],
) -> None:
    """Of `products`, or of `sums` if there are no queries. Adds to two `grads`, and fills the third."""
    (by_weight, by_bias, by_query), block, by_block = grads, blocks[0], blocks[1]
    (weight_FK, bias_1K, scale), first, first_B, has_query = layer, 0, units.first_B, len(query_BK) > 0
    while first < len(grad):
        stop, offset = _encode(units, first, weight_FK, bias_1K, block), first_B[first]
        for b in range(first, stop):
            # A unit's code has the gradient `share * common`, where a sum's shares are all one.
            all_shares = np.float32(units.n_units)
            if has_query:
                total = splat(ZERO)
                for j in range(0, units.n_units, WIDTH):
                    total += load(grad, b, j)
                all_shares = total_of(total)
            for k in range(0, block.shape[1], WIDTH):
                common, codes, absent = (
                    scale * load(query_BK if has_query else grad, b, k),
                    splat(ZERO),
                    all_shares,
                )
                for p in range(first_B[b], first_B[b + 1]):
                    share = grad[b, np.uint32(units.place_P[np.uint64(p)])] if has_query else np.float32(1)
                    before = load(block, p - offset, k)
                    store(by_block, p - offset, k, if_above(before, ZERO, share * common, ZERO))
                    codes, absent = codes + share * positive(before), absent - share
                bias = load(bias_1K, 0, k)
                store(by_bias, 0, k, load(by_bias, 0, k) + if_above(bias, ZERO, absent * common, ZERO))
                if has_query:
                    store(by_query, b, k, scale * (codes + absent * positive(bias)))
        by_codes = by_block[: first_B[stop] - offset]
        matmul(units.x_PF[offset : first_B[stop]].T, by_codes, by_weight, by_weight)
        add_rows(by_codes, by_bias)
        first = stop


@kernel
def one_product_backward(
    units: Present,
    b: int,
    place: int,
    layer: Encoder,
    grad: np.float32,
    query_1K: Floats,
    by_query_1K: Floats,
    grads: tuple[Floats, Floats],
) -> None:
    """For one unit of one row. Adds to all three gradients."""
    (weight_FK, bias_1K, scale), (by_weight, by_bias), p = layer, grads, units.first_B[b]
    while p < units.first_B[b + 1] and units.place_P[p] != place:
        p += 1
    n_features = len(weight_FK) if p < units.first_B[b + 1] else 0
    for k in range(0, weight_FK.shape[1], WIDTH):
        before = load(bias_1K, 0, k)
        for f in range(n_features):
            before += units.x_PF[p, f] * load(weight_FK, f, k)
        store(by_query_1K, 0, k, load(by_query_1K, 0, k) + grad * scale * positive(before))
        passed = if_above(before, ZERO, grad * scale * load(query_1K, 0, k), ZERO)
        store(by_bias, 0, k, load(by_bias, 0, k) + passed)
        for f in range(n_features):
            store(by_weight, f, k, load(by_weight, f, k) + units.x_PF[p, f] * passed)
