"""A matrix product for the thin matrices of a recurrent step, callable from other Numba kernels.

BLAS repacks both operands and clears the result on every call, which at width 64 costs a fifth of the time,
and NumPy offers no way to add to a result. This one works in place, a tile of the result at a time.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from parl_apps.envs.contract import Floats

# A tile of 16 columns fills 12 of AVX2's 16 registers, and one of 64 fills 24 of AVX-512's 32. LLVM splits
# the vectors to suit the processor, and each sum is taken in the same order whatever the tile.
_TILE_ROWS = 6
_HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")
_DEPTH = 96  # of the sum that is taken at once, so that its operands stay in the first-level cache
_MATRIX = types.float32[:, :]
_INT32 = ir.IntType(32)


def _splat(builder: Any, value: Any, width: int) -> Any:
    undefined, lane_zero = ir.VectorType(value.type, width)(ir.Undefined), ir.VectorType(_INT32, width)(None)
    return builder.shuffle_vector(builder.insert_element(undefined, value, _INT32(0)), undefined, lane_zero)


def _emit_tile(
    builder: Any, arrays: list[Any], row: Any, column: Any, depth: Any, width: int, mask: Any = None
) -> None:
    """The instructions for one tile. `mask` marks the columns that exist, or is None if all do."""
    (a, b, start, out), vector = arrays, ir.VectorType(ir.FloatType(), width)

    def address(array: Any, i: Any, j: Any) -> Any:
        row_stride, column_stride = cgutils.unpack_tuple(builder, array.strides)
        offset = builder.add(builder.mul(i, row_stride), builder.mul(j, column_stride))
        return builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])

    def masked(operation: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        name = f"llvm.masked.{operation}.v{width}f32.p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    def load(array: Any, i: Any) -> Any:
        pointer = builder.bitcast(address(array, i, column), vector.as_pointer())
        if mask is None:
            return builder.load(pointer, align=4)
        return masked("load", vector, pointer, _INT32(4), mask, vector(None))

    def clamp(i: Any, array: Any) -> Any:
        last = builder.sub(builder.extract_value(array.shape, 0), i.type(1))
        return builder.select(builder.icmp_signed("<", i, last), i, last)

    # Rows past the end repeat the last one, harmlessly: all loads come before any store.
    rows = [clamp(builder.add(row, row.type(i)), out) for i in range(_TILE_ROWS)]
    sums = [cgutils.alloca_once_value(builder, load(start, clamp(i, start))) for i in rows]
    with cgutils.for_range(builder, depth[1], start=depth[0]) as loop:
        b_row = load(b, loop.index)
        for i, total in zip(rows, sums, strict=True):
            a_value = builder.load(builder.bitcast(address(a, i, loop.index), ir.FloatType().as_pointer()))
            product = builder.fmul(_splat(builder, a_value, width), b_row, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
    for i, total in zip(rows, sums, strict=True):
        pointer = builder.bitcast(address(out, i, column), vector.as_pointer())
        if mask is None:
            builder.store(builder.load(total), pointer, align=4)
        else:
            masked("store", ir.VoidType(), builder.load(total), pointer, _INT32(4), mask)


def _tile_of(width: int, masked: bool = False) -> Any:
    @intrinsic
    def tile(
        _: Any, a: Any, b: Any, start: Any, out: Any, row: Any, column: Any, first: Any, stop: Any
    ) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: list[Any]) -> None:
            arrays = [context.make_array(_MATRIX)(context, builder, value) for value in values[:4]]
            row, column, *depth = values[4:]
            left = builder.trunc(builder.sub(builder.extract_value(arrays[3].shape, 1), column), _INT32)
            lanes = ir.VectorType(_INT32, width)(list(range(width)))
            mask = builder.icmp_signed("<", lanes, _splat(builder, left, width)) if masked else None
            _emit_tile(builder, arrays, row, column, depth, width, mask)

        return types.void(*[_MATRIX] * 4, *[types.intp] * 4), generate

    return tile


_tile_64, _tile_32, _tile_16, _last_tile = _tile_of(64), _tile_of(32), _tile_of(16), _tile_of(16, masked=True)


@njit(types.void(*[_MATRIX] * 4), cache=True, nogil=True)
def matmul(a_MK: Floats, b_KN: Floats, start_MN: Floats, out_MN: Floats) -> None:
    """out = start + a @ b, where `start` is a single row, such as a bias, or `out` itself.

    `a` may be any view; the others' rows must be contiguous.
    """
    (n_rows, n_columns), depth = out_MN.shape, len(b_KN)
    if a_MK.shape != (n_rows, depth) or b_KN.shape[1] != n_columns or start_MN.shape[1] != n_columns:
        raise ValueError("the matrices' shapes do not match")
    for first in range(0, depth, _DEPTH):
        so_far_MN, stop = out_MN if first else start_MN, min(first + _DEPTH, depth)
        for row in range(0, n_rows, _TILE_ROWS):
            column = 0
            while _HAS_AVX512 and column + 64 <= n_columns:
                _tile_64(a_MK, b_KN, so_far_MN, out_MN, row, column, first, stop)
                column += 64
            if _HAS_AVX512 and column + 32 <= n_columns:
                _tile_32(a_MK, b_KN, so_far_MN, out_MN, row, column, first, stop)
                column += 32
            while column + 16 <= n_columns:
                _tile_16(a_MK, b_KN, so_far_MN, out_MN, row, column, first, stop)
                column += 16
            if column < n_columns:
                _last_tile(a_MK, b_KN, so_far_MN, out_MN, row, column, first, stop)


class Workspace:
    """Named float32 arrays that are reused from batch to batch. Each starts on a cache line."""

    def __init__(self) -> None:
        self._memory: dict[str, Floats] = {}

    def __call__(self, name: str, *shape: int) -> Floats:
        size = math.prod(shape)
        if name not in self._memory or len(self._memory[name]) < size:
            memory = np.empty(size + size // 4 + 16, np.float32)
            self._memory[name] = memory[-memory.ctypes.data % 64 // 4 :]
        return self._memory[name][:size].reshape(shape)

    def copy(self, name: str, array: Floats) -> Floats:
        kept = self(name, *array.shape)
        kept[...] = array
        return kept

    def zeros(self, name: str, *shape: int) -> Floats:
        array = self(name, *shape)
        array.fill(0)
        return array
