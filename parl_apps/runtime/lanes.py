"""Sixteen float32 at once, as a value that Numba kernels can load, compute with and store.

LLVM's own vectoriser uses half of an AVX-512 register, and spends more on entering a loop over a row of 32
than on the row. Other processors get the same arithmetic in narrower pieces.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")
Lanes = Any
INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _Type(types.Type):
    pass


_LANES = _Type("lanes")


@register_model(_Type)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def emit_splat(builder: Any, value: Any, width: int = WIDTH) -> Any:
    undefined, lane_zero = ir.VectorType(value.type, width)(ir.Undefined), ir.VectorType(INT32, width)(None)
    return builder.shuffle_vector(builder.insert_element(undefined, value, INT32(0)), undefined, lane_zero)


def emit_address(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    row_stride, column_stride = cgutils.unpack_tuple(builder, matrix.strides)
    offset = builder.add(builder.mul(row, row_stride), builder.mul(column, column_stride))
    return builder.gep(builder.bitcast(matrix.data, cgutils.voidptr_t), [offset])


def _emit_call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments, **options)


def emit_prefetch(builder: Any, address: Any) -> None:
    """Into the second-level cache. No address can make it fail."""
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    _emit_call(builder, "prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(2), INT32(1))


def _emit_first(builder: Any, count: Any) -> Any:
    lanes = ir.VectorType(INT32, WIDTH)(list(range(WIDTH)))
    return builder.icmp_signed("<", lanes, emit_splat(builder, builder.trunc(count, INT32)))


def emit_partial_load(builder: Any, pointer: Any, count: Any) -> Any:
    mask = _emit_first(builder, count)
    return _emit_call(builder, "masked.load.v16f32.p0", _VECTOR, pointer, INT32(4), mask, _VECTOR(None))


def emit_partial_store(builder: Any, pointer: Any, count: Any, value: Any) -> None:
    mask = _emit_first(builder, count)
    _emit_call(builder, "masked.store.v16f32.p0", ir.VoidType(), value, pointer, INT32(4), mask)


def _in_kernels(result: Any) -> Callable[[Any], Any]:
    """The decorated function takes a builder and the arguments, and emits instructions. What replaces it is
    called in kernels, without the builder. A float32 stands for sixteen copies of itself."""

    def define(emit: Any, name: Any = None) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
            def prepared(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Array):
                    return context.make_array(kind)(context, builder, value)
                if isinstance(kind, types.Integer):
                    return context.cast(builder, value, kind, types.intp)
                return emit_splat(builder, value) if kind == types.float32 else value

            emitted = emit(builder, *map(prepared, signature.args, values))
            return context.get_dummy_value() if emitted is None else emitted

        def of_any(a: Any, b: Any = None, c: Any = None, d: Any = None, e: Any = None) -> Any:
            return result

        def of_lanes(a: Any, b: Any) -> Any:
            return result if _LANES in (a, b) and {a, b} <= {_LANES, types.float32} else None

        if name is None:
            type_callable(emit)(lambda _: of_any)
            lower_builtin(emit, types.VarArg(types.Any))(lower)
        else:
            type_callable(name)(lambda _: of_lanes)
            for kinds in ((_LANES, _LANES), (_LANES, types.float32), (types.float32, _LANES)):
                lower_builtin(name, *kinds)(lower)
        return emit

    return define


def _arithmetic(instruction: str, *operators: Any) -> None:
    define: Any = _in_kernels(_LANES)
    for name in operators:
        define(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]), name)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)
_arithmetic("fdiv", operator.truediv)


def _pointer_and_count(builder: Any, matrix: Any, row: Any, column: Any, count: Any) -> tuple[Any, Any]:
    pointer = builder.bitcast(emit_address(builder, matrix, row, column), _VECTOR.as_pointer())
    return pointer, builder.sub(builder.extract_value(matrix.shape, 1), column) if count is None else count


@_in_kernels(_LANES)
def load(builder: Any, matrix: Any, row: Any, column: Any, count: Any = None) -> Any:
    """From a contiguous row of 32-bit values. Lanes past `count`, or else past the row's end, are zero."""
    pointer, count = _pointer_and_count(builder, matrix, row, column, count)
    value = cgutils.alloca_once(builder, _VECTOR)
    # A branch, since some processors are slow at a masked access even where the mask is full.
    with builder.if_else(builder.icmp_signed(">=", count, count.type(WIDTH)), likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(pointer, align=4), value)
        with part:
            builder.store(emit_partial_load(builder, pointer, count), value)
    return builder.load(value)


@_in_kernels(types.void)
def store(builder: Any, matrix: Any, row: Any, column: Any, value: Any, count: Any = None) -> None:
    pointer, count = _pointer_and_count(builder, matrix, row, column, count)
    with builder.if_else(builder.icmp_signed(">=", count, count.type(WIDTH)), likely=True) as (whole, part):
        with whole:
            builder.store(value, pointer, align=4)
        with part:
            emit_partial_store(builder, pointer, count, value)


@_in_kernels(_LANES)
def splat(builder: Any, value: Any) -> Any:
    return value


@_in_kernels(_LANES)
def if_above(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then if a > b else otherwise`, lane by lane."""
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@_in_kernels(_LANES)
def magnitude(builder: Any, value: Any) -> Any:
    return _emit_call(builder, "fabs.v16f32", _VECTOR, value)


def _emit_by_halves(builder: Any, value: Any, join: Callable[[Any, Any], Any]) -> Any:
    for half in (8, 4, 2, 1):
        parts = (ir.VectorType(INT32, half)(list(range(first, first + half))) for first in (0, half))
        value = join(*(builder.shuffle_vector(value, value, part) for part in parts))
    return builder.extract_element(value, INT32(0))


@_in_kernels(types.float32)
def total_of(builder: Any, value: Any) -> Any:
    """Summed by halves, so in one order on every processor."""
    return _emit_by_halves(builder, value, builder.fadd)


@_in_kernels(types.float32)
def largest_of(builder: Any, value: Any) -> Any:
    return _emit_by_halves(builder, value, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@_in_kernels(types.int64)
def nonzero_bits(builder: Any, value: Any) -> Any:
    """A bit for each lane, the lowest for the first."""
    return _emit_bits(builder, builder.fcmp_unordered("!=", value, _VECTOR(None)))


def _emit_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(64))


def _emit_flags(builder: Any, bits: Any) -> Any:
    return builder.bitcast(builder.trunc(bits, ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH))


@_in_kernels(_LANES)
def if_bit(builder: Any, bits: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(_emit_flags(builder, bits), then, otherwise)


@_in_kernels(_LANES)
def spread(builder: Any, words: Any, first: Any, bits: Any, otherwise: Any) -> Any:
    """`words[first]` and those after it, one to each lane whose bit is set. Quick only with AVX-512."""
    pointer = builder.bitcast(builder.gep(words.data, [first]), ir.FloatType().as_pointer())
    return _emit_call(
        builder, "masked.expandload.v16f32", _VECTOR, pointer, _emit_flags(builder, bits), otherwise
    )


@_in_kernels(types.void)
def squeeze(builder: Any, words: Any, first: Any, bits: Any, value: Any) -> None:
    """The reverse of `spread`, and as slow without AVX-512."""
    pointer, flags = builder.gep(words.data, [first]), _emit_flags(builder, bits)
    if not HAS_AVX512:
        _emit_call(builder, "masked.compressstore.v16f32", ir.VoidType(), value, pointer, flags)
        return
    # In two steps, since compressing straight into memory is slow on AMD's processors.
    value = _emit_call(builder, "x86.avx512.mask.compress.v16f32", _VECTOR, value, _VECTOR(None), flags)
    emit_partial_store(builder, builder.bitcast(pointer, _VECTOR.as_pointer()), builder.ctpop(bits), value)


@_in_kernels(types.int64)
def unlike_bits(builder: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which the two differ as stored, so that -0 is unlike 0."""
    flags = builder.icmp_unsigned("!=", *(builder.bitcast(x, ir.VectorType(INT32, WIDTH)) for x in (a, b)))
    return _emit_bits(builder, flags)


@_in_kernels(types.int64)
def count_bits(builder: Any, bits: Any) -> Any:
    return builder.ctpop(bits)
