"""Matrix products whose factors are rounded to bfloat16, and whose sums stay float32.

A processor that has the instruction takes two terms of each sum at once, and so half the time. Two rounded
factors lie in the place of one float32, as a pair, so the tiles are those of `matmul`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numba.np.arrayobj import np_cfarray

from parl_apps.envs.contract import Floats
from parl_apps.nets.elementwise import ZERO, inner, kernel
from parl_apps.nets.matmul import MATRIX, TILE_ROWS, matmul_fetching, tile_of
from parl_apps.nets.workspace import empty
from parl_apps.runtime.compiled import cached
from parl_apps.runtime.lanes import INT32, WIDTH, emit_splat, load, splat, store

HAS_BFLOAT16 = "+avx512bf16" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")
LEAST_ROWS = 256
"""A layer that is given fewer gains too little to be worth the rounding."""
ROWS, _TERMS, _COLUMNS = 192, 256, 64  # rounded at once
_WORDS, _HALVES = ir.VectorType(INT32, WIDTH), ir.VectorType(ir.IntType(16), 2 * WIDTH)
_instructions: Any = intrinsic  # whose stubs count the typing context as an argument
_allowed = ContextVar("rough", default=False)


@contextmanager
def rough_products(allowed: bool = True) -> Iterator[None]:
    """Layers' forward and backward passes that run inside may round."""
    before = _allowed.set(allowed)
    try:
        yield
    finally:
        _allowed.reset(before)


def is_rough(n_rows: int) -> bool:
    """Ask in the thread that called the layer."""
    return HAS_BFLOAT16 and n_rows >= LEAST_ROWS and _allowed.get()


def _emit_instruction(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.avx512bf16.{name}.512")
    return builder.call(function, arguments)


def _emit_shuffle(builder: Any, a: Any, b: Any, places: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(INT32, len(places))(list(places)))


def _emit_multiply_add(builder: Any, total: Any, a_pair: Any, b_pairs: Any) -> Any:
    a_pairs, parts = builder.bitcast(emit_splat(builder, a_pair), _WORDS), []
    for first in range(0, total.type.count, WIDTH):
        part, b = (_emit_shuffle(builder, x, x, range(first, first + WIDTH)) for x in (total, b_pairs))
        parts.append(
            _emit_instruction(builder, "dpbf16ps", part.type, part, a_pairs, builder.bitcast(b, _WORDS))
        )
    while len(parts) > 1:
        halves = zip(parts[::2], parts[1::2], strict=True)
        parts = [_emit_shuffle(builder, a, b, range(2 * a.type.count)) for a, b in halves]
    return parts[0]


_tile_64, _tile_32, _tile_16 = (tile_of(width, False, _emit_multiply_add) for width in (64, 32, 16))
_last_tile = tile_of(16, True, _emit_multiply_add)


def _rounding(places: list[int]) -> Any:
    """Rounds two `Lanes` to the nearest, and puts the 32 results in this order."""

    @intrinsic
    def rounded(_: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: list[Any]) -> Any:
            halves = _emit_instruction(builder, "cvtne2ps2bf16", _HALVES, values[1], values[0])
            return builder.bitcast(_emit_shuffle(builder, halves, halves, places), values[0].type)

        return first(first, second), generate

    return rounded


_in_turn = _rounding(list(range(2 * WIDTH)))
_interleaved = _rounding([lane + side for lane in range(WIDTH) for side in (0, WIDTH)])


@_instructions(prefer_literal=True)
def _on_stack(_: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, *_: Any) -> Any:
        memory = cgutils.alloca_once(builder, ir.FloatType(), size.literal_value)
        memory.align = 64
        return memory

    return types.CPointer(types.float32)(size), generate


@_instructions
def _matrix_at(_: Any, memory: Any, shape: Any) -> Any:
    """`numba.carray`, which kernels that count no references cannot call."""
    return types.float32[:, ::1](memory, types.UniTuple(types.intp, 2)), np_cfarray


@inner
def _pair_columns(x_MK: Floats, pairs_MP: Floats) -> None:
    """Whole lanes have a loop of their own, in which no branch asks where the row ends."""
    for k in range(0, x_MK.shape[1], 2 * WIDTH):
        if k + 2 * WIDTH <= x_MK.shape[1]:
            for m in range(len(x_MK)):
                pairs = _in_turn(load(x_MK, m, k, WIDTH), load(x_MK, m, k + WIDTH, WIDTH))
                store(pairs_MP, m, k // 2, pairs, WIDTH)
        else:
            for m in range(len(x_MK)):
                store(pairs_MP, m, k // 2, _in_turn(load(x_MK, m, k), load(x_MK, m, k + WIDTH)), WIDTH)


@inner
def _pair_rows(x_KN: Floats, pairs_PN: Floats) -> None:
    n_whole, width = len(x_KN) // 2, x_KN.shape[1]
    for left in range(0, width - _COLUMNS + 1, _COLUMNS):
        for p in range(n_whole):
            for lane in range(0, _COLUMNS, WIDTH):
                n = left + lane
                pairs = _interleaved(load(x_KN, 2 * p, n, WIDTH), load(x_KN, 2 * p + 1, n, WIDTH))
                store(pairs_PN, p, n, pairs, WIDTH)
    for n in range(width - width % _COLUMNS, width, WIDTH):
        for p in range(n_whole):
            store(pairs_PN, p, n, _interleaved(load(x_KN, 2 * p, n), load(x_KN, 2 * p + 1, n)))
    for n in range(0, width * (len(x_KN) % 2), WIDTH):
        store(pairs_PN, n_whole, n, _interleaved(load(x_KN, 2 * n_whole, n), splat(ZERO)))


@inner
def _in_whole_lanes(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


_A_SIZE, _B_SIZE = ROWS * _TERMS // 2, _TERMS // 2 * _COLUMNS


@cached(types.void(*[types.boolean] * 2, *[MATRIX] * 5), _nrt=False, error_model="numpy")
def _product(
    rough: bool, is_paired: bool, a_MK: Floats, b_KN: Floats, start_MN: Floats, out_MN: Floats, ahead: Floats
) -> None:
    # A result of few columns, such as a network's last, is never rough: rounding takes longer than it saves.
    if not HAS_BFLOAT16 or not rough or out_MN.shape[1] <= WIDTH:
        matmul_fetching(a_MK, b_KN, start_MN, out_MN, ahead)
        return
    (n_rows, n_columns), depth = out_MN.shape, a_MK.shape[1]
    b_shape = -(-depth // 2) if is_paired else depth, n_columns
    if len(a_MK) != n_rows or b_KN.shape != b_shape or start_MN.shape[1] != n_columns:
        raise ValueError("the matrices' shapes do not match")
    a_memory, panel_PN = _on_stack(_A_SIZE), _matrix_at(_on_stack(_B_SIZE), (_TERMS // 2, _COLUMNS))
    n_terms = -(-depth // 2) * -(-n_rows // TILE_ROWS) * -(-n_columns // _COLUMNS)
    address, pace = np.intp(ahead.ctypes.data), min(len(ahead) * ahead.strides[0] // max(n_terms, 1) + 1, 64)
    for top in range(0, n_rows, ROWS):
        for first in range(0, depth, _TERMS):
            a, out = a_MK[top : top + ROWS, first : first + _TERMS], out_MN[top : top + ROWS]
            so_far = out if first else start_MN[min(top, len(start_MN) - 1) :]
            n_pairs = -(-a.shape[1] // 2)
            if a.strides[1] == 4:
                a_MP = _matrix_at(a_memory, (len(a), _in_whole_lanes(n_pairs)))
                _pair_columns(a, a_MP)
            else:
                a_PM = _matrix_at(a_memory, (n_pairs, _in_whole_lanes(len(a))))
                _pair_rows(a.T, a_PM)
                a_MP = a_PM.T
            for left in range(0, n_columns, _COLUMNS):
                if is_paired:
                    b_PN = b_KN[first // 2 :, left:]
                else:
                    _pair_rows(b_KN[first : first + _TERMS, left : left + _COLUMNS], panel_PN)
                    b_PN = panel_PN
                start, panel, column = so_far[:, left:], out[:, left : left + _COLUMNS], 0
                while column < panel.shape[1]:
                    rest = panel.shape[1] - column
                    for row in range(0, len(out), TILE_ROWS):
                        if rest >= 64:
                            _tile_64(a_MP, b_PN, start, panel, row, column, (0, n_pairs), (address, pace))
                        elif rest >= 32:
                            _tile_32(a_MP, b_PN, start, panel, row, column, (0, n_pairs), (address, pace))
                        elif rest >= 16:
                            _tile_16(a_MP, b_PN, start, panel, row, column, (0, n_pairs), (address, pace))
                        else:
                            _last_tile(a_MP, b_PN, start, panel, row, column, (0, n_pairs), (address, pace))
                        address += pace * n_pairs
                    column += 64 if rest >= 64 else 32 if rest >= 32 else 16


@njit(inline="always")
def product(rough: bool, a_MK: Floats, b_KN: Floats, start_MN: Floats, out_MN: Floats, ahead: Floats) -> None:
    """`matmul_fetching`, and if `rough`, of rounded factors. Then `a` needs contiguous rows or columns."""
    _product(rough, False, a_MK, b_KN, start_MN, out_MN, ahead)


@njit(inline="always")
def by_prepared(
    rough: bool, a_MK: Floats, b: Floats, start_MN: Floats, out_MN: Floats, ahead: Floats
) -> None:
    """`product`, with a `b` that is from `prepared`."""
    _product(rough, True, a_MK, b, start_MN, out_MN, ahead)


@kernel
def _pair_each(b_XKN: Floats, pairs_XPN: Floats) -> None:
    for x in range(len(b_XKN)):
        _pair_rows(b_XKN[x], pairs_XPN[x])


def prepared(rough: bool, b_KN: Floats) -> Floats:
    """A matrix, or a stack of them, rounded once for many products."""
    *stack, depth, width = b_KN.shape
    if not rough or width <= WIDTH:
        return b_KN
    pairs_PN = empty(*stack, -(-depth // 2), width)
    _pair_each(b_KN.reshape(-1, depth, width), pairs_PN.reshape(-1, *pairs_PN.shape[-2:]))
    return pairs_PN
