"""Memory for the kernels. Each array starts on a cache line, or else every vector would straddle two."""

import math
import threading
import weakref

import numpy as np
from numba import njit

from parl_apps.envs.contract import Floats

_FLOAT = np.dtype(np.float32)
_LARGE = 2**23 - 16
"""Values in 32 MB. From there on, glibc asks the system for each array, which clears every page afresh."""
_spare: list[Floats] = []
_choosing = threading.Lock()


@njit(cache=True)
def bytes_to_a_line(memory: Floats) -> int:
    """In Python, asking for an address takes longer than the allocation."""
    return int((64 - np.int64(memory.ctypes.data) % 64) % 64)


def _borrowed(size: int) -> Floats:
    """The smallest spare memory that holds `size` values, until no array looks at it any more."""
    with _choosing:
        fitting = [
            (len(memory), place) for place, memory in enumerate(_spare) if size <= len(memory) < 2 * size
        ]
        if not fitting:
            _spare.clear()  # so that spare memory never raises the peak
        memory = _spare.pop(min(fitting)[1]) if fitting else np.empty(size + size // 4, _FLOAT)
    loan = np.frombuffer(memory.data, _FLOAT)  # Views of `memory` itself would not keep this one alive.
    weakref.finalize(loan, _spare.append, memory)
    return loan


def empty(*shape: int) -> Floats:
    size = math.prod(shape) + 16
    memory = np.empty(size, _FLOAT) if size < _LARGE else _borrowed(size)
    return np.ndarray(shape, _FLOAT, memory, bytes_to_a_line(memory))


def zeros(*shape: int) -> Floats:
    memory = np.zeros(math.prod(shape) + 16, _FLOAT)
    return np.ndarray(shape, _FLOAT, memory, bytes_to_a_line(memory))


def copied(array: Floats) -> Floats:
    copy = empty(*array.shape)
    copy[...] = array
    return copy
