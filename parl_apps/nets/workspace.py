"""Memory for the kernels. Each array starts on a cache line, or else every vector would straddle two."""

import math

import numpy as np
from numba import njit

from parl_apps.envs.contract import Floats


@njit(cache=True)
def _first_aligned(memory: Floats) -> int:
    """In Python, asking for an address takes longer than the allocation."""
    return int((64 - np.int64(memory.ctypes.data) % 64) % 64 // 4)


def empty(*shape: int) -> Floats:
    size = math.prod(shape)
    memory = np.empty(size + 16, np.float32)
    first = _first_aligned(memory)
    return memory[first : first + size].reshape(shape)


def zeros(*shape: int) -> Floats:
    array = empty(*shape)
    array.fill(0)
    return array


def copied(array: Floats) -> Floats:
    copy = empty(*array.shape)
    copy[...] = array
    return copy
