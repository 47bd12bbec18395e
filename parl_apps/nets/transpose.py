"""Turning a matrix over, 16 rows and columns at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from parl_apps.envs.contract import Floats
from parl_apps.nets.matmul import MATRIX
from parl_apps.nets.workspace import empty
from parl_apps.runtime.compiled import cached
from parl_apps.runtime.lanes import INT32, WIDTH, emit_address

_HALF = WIDTH // 2
_ZIPS = [[first + lane + side for lane in range(_HALF) for side in (0, WIDTH)] for first in (0, _HALF)]


@intrinsic
def _turn_square(_: Any, x: Any, out: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: list[Any]) -> None:
        def pointer(matrix: Any, top: Any, left: Any, i: int) -> Any:
            array = context.make_array(MATRIX)(context, builder, matrix)
            address = emit_address(builder, array, builder.add(top, top.type(i)), left)
            return builder.bitcast(address, ir.VectorType(ir.FloatType(), WIDTH).as_pointer())

        x, out, row, column = values
        rows = [builder.load(pointer(x, row, column, i), align=4) for i in range(WIDTH)]
        for _ in range(4):  # Each round moves one bit of a row's number into the column's.
            rows = [
                builder.shuffle_vector(rows[i], rows[i + _HALF], ir.VectorType(INT32, WIDTH)(places))
                for i in range(_HALF)
                for places in _ZIPS
            ]
        for i, value in enumerate(rows):
            builder.store(value, pointer(out, column, row, i), align=4)

    return types.void(MATRIX, MATRIX, types.intp, types.intp), generate


@cached(types.void(MATRIX, MATRIX), _nrt=False)
def transpose(x_MN: Floats, out_NM: Floats) -> None:
    """The rows of both must be contiguous."""
    n_rows, n_columns = x_MN.shape
    if min(n_rows, n_columns) < WIDTH:
        for m in range(n_rows):
            for n in range(n_columns):
                out_NM[n, m] = x_MN[m, n]
        return
    for m in range(0, n_rows, WIDTH):
        for n in range(0, n_columns, WIDTH):  # The last squares overlap those before them.
            _turn_square(x_MN, out_NM, min(m, n_rows - WIDTH), min(n, n_columns - WIDTH))  # type: ignore[call-arg]


def transposed(x_MN: Floats) -> Floats:
    transpose(x_MN, out_NM := empty(*x_MN.shape[::-1]))
    return out_NM
