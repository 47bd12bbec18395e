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
from numba.extending import intrinsic

from parl_apps.envs.contract import Floats

# A tile fills 12 of AVX2's 16 registers. LLVM splits the vectors to suit whatever processor it compiles for.
_TILE_ROWS, _TILE_COLUMNS = 6, 16
_DEPTH = 96  # of the sum that is taken at once, so that its operands stay in the first-level cache
_MATRIX = types.float32[:, :]
_INT32 = ir.IntType(32)
_VECTOR, _MASK = ir.VectorType(ir.FloatType(), _TILE_COLUMNS), ir.VectorType(ir.IntType(1), _TILE_COLUMNS)


def _splat(builder: Any, value: Any) -> Any:
    undefined = ir.VectorType(value.type, _TILE_COLUMNS)(ir.Undefined)
    lane_zero = ir.VectorType(_INT32, _TILE_COLUMNS)(None)
    return builder.shuffle_vector(builder.insert_element(undefined, value, _INT32(0)), undefined, lane_zero)


def _emit_tile(builder: Any, arrays: list[Any], row: Any, column: Any, depth: Any, mask: Any) -> None:
    """The instructions for one tile. `mask` marks the columns that exist, or is None if all do."""
    a, b, start, out = arrays

    def address(array: Any, i: Any, j: Any) -> Any:
        row_stride, column_stride = cgutils.unpack_tuple(builder, array.strides)
        offset = builder.add(builder.mul(i, row_stride), builder.mul(j, column_stride))
        return builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])

    def masked(operation: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        name = f"llvm.masked.{operation}.v{_TILE_COLUMNS}f32.p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    def load(array: Any, i: Any) -> Any:
        pointer = builder.bitcast(address(array, i, column), _VECTOR.as_pointer())
        if mask is None:
            return builder.load(pointer, align=4)
        return masked("load", _VECTOR, pointer, _INT32(4), mask, _VECTOR(None))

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
            product = builder.fmul(_splat(builder, a_value), b_row, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
    for i, total in zip(rows, sums, strict=True):
        pointer = builder.bitcast(address(out, i, column), _VECTOR.as_pointer())
        if mask is None:
            builder.store(builder.load(total), pointer, align=4)
        else:
            masked("store", ir.VoidType(), builder.load(total), pointer, _INT32(4), mask)


@intrinsic
def _tile(_: Any, a: Any, b: Any, start: Any, out: Any, row: Any, column: Any, first: Any, stop: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: list[Any]) -> None:
        arrays = [context.make_array(_MATRIX)(context, builder, value) for value in values[:4]]
        row, column, *depth = values[4:]
        left = builder.trunc(builder.sub(builder.extract_value(arrays[3].shape, 1), column), _INT32)
        lanes = ir.VectorType(_INT32, _TILE_COLUMNS)(list(range(_TILE_COLUMNS)))
        with builder.if_else(builder.icmp_signed(">=", left, _INT32(_TILE_COLUMNS))) as (whole, partial):
            with whole:
                _emit_tile(builder, arrays, row, column, depth, None)
            with partial:
                mask = builder.icmp_signed("<", lanes, _splat(builder, left))
                _emit_tile(builder, arrays, row, column, depth, mask)

    return types.void(*[_MATRIX] * 4, *[types.intp] * 4), generate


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
            for column in range(0, n_columns, _TILE_COLUMNS):
                _tile(a_MK, b_KN, so_far_MN, out_MN, row, column, first, stop)  # type: ignore[call-arg]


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
