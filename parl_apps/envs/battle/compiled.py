"""How the simulator's functions are compiled."""

from pathlib import Path
from typing import Any

import numpy as np
from numba import extending, njit, types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros

from parl_apps.envs.contract import Array
from parl_apps.runtime.compiled import cached

# Nothing here allocates, so reference counting (`_nrt`) is off.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

inner: Any = njit(no_cpython_wrapper=True, forceinline=True, nogil=True, **_OPTIONS)  # type: ignore[call-overload]
"""For functions that only compiled code calls. Inlined, since each call would pass every array by value."""

entry: Any = cached(files=[Path(__file__).with_name("fitted.py")], **_OPTIONS)
"""For functions that Python calls."""

intrinsic: Any = extending.intrinsic
"""For functions that emit instructions. Kernels call them without their first argument."""

lowest_bit: Any = trailing_zeros
"""The number of the lowest bit that is set."""


def as_records(*tuples: Any) -> Array:
    """Named tuples of one class, in the form that reaches a kernel fastest."""
    return np.array(list(tuples), list(type(tuples[0]).__annotations__.items()))


@intrinsic(prefer_literal=True)
def scratch(_: Any, record: Any, length: Any) -> Any:
    """An array of records on the kernel's stack, so each thread has its own. `length` is a constant."""
    kind = types.Array(record.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, size = context.make_array(kind)(context, builder), record.dtype.size
        # As bytes: Numba would clear a record with one store, which LLVM takes seconds to split up.
        memory = cgutils.alloca_once(builder, cgutils.int8_t, size * length.literal_value)
        memory.align = 64
        cgutils.memset(builder, memory, cgutils.intp_t(size * length.literal_value), 0)
        memory = builder.bitcast(memory, array.data.type)
        shape, strides = [cgutils.intp_t(length.literal_value)], [cgutils.intp_t(size)]
        context.populate_array(array, data=memory, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(record, length), emit
