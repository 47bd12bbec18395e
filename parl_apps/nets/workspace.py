"""Memory for the kernels. Each array starts on a cache line, or else every vector would straddle two."""

import math

import numpy as np
from numba import njit

from parl_apps.envs.contract import Floats

_FLOAT = np.dtype(np.float32)


@njit(cache=True)
def bytes_to_a_line(memory: Floats) -> int:
    """In Python, asking for an address takes longer than the allocation."""
    return int((64 - np.int64(memory.ctypes.data) % 64) % 64)


def empty(*shape: int) -> Floats:
    memory = np.empty(math.prod(shape) + 16, _FLOAT)
    return np.ndarray(shape, _FLOAT, memory, bytes_to_a_line(memory))


def zeros(*shape: int) -> Floats:
    memory = np.zeros(math.prod(shape) + 16, _FLOAT)
    return np.ndarray(shape, _FLOAT, memory, bytes_to_a_line(memory))


def copied(array: Floats) -> Floats:
    copy = empty(*array.shape)
    copy[...] = array
    return copy
