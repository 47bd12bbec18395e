"""A matrix product for the thin matrices of a recurrent step, callable from other Numba kernels.

BLAS repacks both operands and clears the result on every call, which at width 64 costs a fifth of the time,
and NumPy offers no way to add to a result. This one works in place, a tile of the result at a time.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from parl_apps.envs.contract import Floats
from parl_apps.runtime.compiled import cached
from parl_apps.runtime.lanes import (
    HAS_AVX512,
    emit_address,
    emit_partial_load,
    emit_partial_store,
    emit_prefetch,
    emit_splat,
)

# A tile of 16 columns fills 12 of AVX2's 16 registers, and one of 64 fills 24 of AVX-512's 32. LLVM splits
# the vectors to suit the processor, and each sum is taken in the same order whatever the tile.
TILE_ROWS = 6
BLOCK = 96
"""Rows, and terms of each sum, that are taken at once, so that their operands stay in cache."""
MATRIX = types.float32[:, :]


def _emit_multiply_add(builder: Any, total: Any, a_value: Any, b_row: Any) -> Any:
    product = builder.fmul(emit_splat(builder, a_value, b_row.type.count), b_row, flags=["contract"])
    return builder.fadd(total, product, flags=["contract"])


def _emit_tile(
    builder: Any,
    multiply_add: Any,
    arrays: list[Any],
    row: Any,
    column: Any,
    depth: Any,
    ahead: Any,
    width: int,
    count: Any = None,
) -> None:
    """The instructions for one tile. `count` is how many of its columns exist, or None if all do."""
    (a, b, start, out), vector = arrays, ir.VectorType(ir.FloatType(), width)

    def address(array: Any, i: Any, j: Any) -> Any:
        return emit_address(builder, array, i, j)

    def load(array: Any, i: Any) -> Any:
        pointer = builder.bitcast(address(array, i, column), vector.as_pointer())
        return builder.load(pointer, align=4) if count is None else emit_partial_load(builder, pointer, count)

    def clamp(i: Any, array: Any) -> Any:
        last = builder.sub(builder.extract_value(array.shape, 0), i.type(1))
        return builder.select(builder.icmp_signed("<", i, last), i, last)

    # Rows past the end repeat the last one, harmlessly: all loads come before any store.
    rows = [clamp(builder.add(row, row.type(i)), out) for i in range(TILE_ROWS)]
    sums = [cgutils.alloca_once_value(builder, load(start, clamp(i, start))) for i in rows]
    with cgutils.for_range(builder, depth[1], start=depth[0]) as loop:
        emit_prefetch(
            builder, builder.add(ahead[0], builder.mul(builder.sub(loop.index, depth[0]), ahead[1]))
        )
        b_row = load(b, loop.index)
        for i, total in zip(rows, sums, strict=True):
            a_value = builder.load(builder.bitcast(address(a, i, loop.index), ir.FloatType().as_pointer()))
            builder.store(multiply_add(builder, builder.load(total), a_value, b_row), total)
    for i, total in zip(rows, sums, strict=True):
        pointer = builder.bitcast(address(out, i, column), vector.as_pointer())
        if count is None:
            builder.store(builder.load(total), pointer, align=4)
        else:
            emit_partial_store(builder, pointer, count, builder.load(total))


def tile_of(width: int, masked: bool = False, multiply_add: Any = _emit_multiply_add) -> Any:
    @intrinsic
    def tile(
        _: Any, a: Any, b: Any, start: Any, out: Any, row: Any, column: Any, depth: Any, ahead: Any
    ) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: list[Any]) -> None:
            arrays = [context.make_array(MATRIX)(context, builder, value) for value in values[:4]]
            row, column, depth, ahead = (
                *values[4:6],
                *(cgutils.unpack_tuple(builder, pair) for pair in values[6:]),
            )
            count = builder.sub(builder.extract_value(arrays[3].shape, 1), column) if masked else None
            _emit_tile(builder, multiply_add, arrays, row, column, depth, ahead, width, count)

        return types.void(*[MATRIX] * 4, *[types.intp] * 2, *[types.UniTuple(types.intp, 2)] * 2), generate

    return tile


_tile_64, _tile_32, _tile_16, _last_tile = tile_of(64), tile_of(32), tile_of(16), tile_of(16, masked=True)


def _compiled(n_matrices: int) -> Any:
    return cached(types.void(*[MATRIX] * n_matrices), _nrt=False)


@_compiled(5)
def matmul_fetching(a_MK: Floats, b_KN: Floats, start_MN: Floats, out_MN: Floats, ahead: Floats) -> None:
    """As `matmul`. Meanwhile it brings `ahead` into cache bit by bit, so that later work need not wait."""
    (n_rows, n_columns), depth = out_MN.shape, len(b_KN)
    if a_MK.shape != (n_rows, depth) or b_KN.shape[1] != n_columns or start_MN.shape[1] != n_columns:
        raise ValueError("the matrices' shapes do not match")
    widest = 64 if HAS_AVX512 else 16
    n_terms = depth * -(-n_rows // TILE_ROWS) * -(-n_columns // widest)
    address, pace = np.intp(ahead.ctypes.data), min(len(ahead) * ahead.strides[0] // max(n_terms, 1) + 1, 64)
    for top in range(0, n_rows, BLOCK):
        for first in range(0, depth, BLOCK):
            so_far_MN, terms, column = out_MN if first else start_MN, (first, min(first + BLOCK, depth)), 0
            while column < n_columns:
                left = n_columns - column
                width = min(widest, 64 if left >= 64 else 32 if left >= 32 else 16)
                for row in range(top, min(top + BLOCK, n_rows), TILE_ROWS):
                    if HAS_AVX512 and width == 64:
                        _tile_64(a_MK, b_KN, so_far_MN, out_MN, row, column, terms, (address, pace))
                    elif HAS_AVX512 and width == 32:
                        _tile_32(a_MK, b_KN, so_far_MN, out_MN, row, column, terms, (address, pace))
                    elif left >= 16:
                        _tile_16(a_MK, b_KN, so_far_MN, out_MN, row, column, terms, (address, pace))
                    else:
                        _last_tile(a_MK, b_KN, so_far_MN, out_MN, row, column, terms, (address, pace))
                    address += pace * (terms[1] - first)
                column += width


@_compiled(4)
def matmul(a_MK: Floats, b_KN: Floats, start_MN: Floats, out_MN: Floats) -> None:
    """out = start + a @ b, where `start` is a single row, such as a bias, or `out` itself.

    `a` may be any view; the others' rows must be contiguous.
    """
    matmul_fetching(a_MK, b_KN, start_MN, out_MN, out_MN[:0])
