"""Lossless packing of float32 rows that are mostly zeros and ones, as a battle's observations are.

Each run of 32 values becomes two words of flags (which values are one; which are neither one nor zero),
followed by the bits of the latter.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from parl_apps.envs.contract import Array, Floats
from parl_apps.runtime.compiled import cached
from parl_apps.runtime.lanes import (
    HAS_AVX512,
    WIDTH,
    count_bits,
    if_bit,
    load,
    spread,
    squeeze,
    store,
    unlike_bits,
)


def most_words(width: int) -> int:
    """The size of a packed row that holds no zeros or ones."""
    return width + 2 * -(-width // 32)


@cached()
def append_rows(bits_EW: Array, wanted_E: Array, words_EX: Array, used_E: Array) -> None:
    """Pack each wanted slot's row, given as uint32, after the words that the slot already holds."""
    width = bits_EW.shape[1]
    for slot in range(len(bits_EW)):
        if not wanted_E[slot]:
            continue
        words, at = words_EX[slot], used_E[slot]
        for first in range(0, width, 32):
            flags_at, ones, others = at, 0, 0
            at += 2
            for column in range(first, min(first + 32, width), WIDTH):
                values = load(bits_EW, slot, column)
                not_one = unlike_bits(values, np.float32(1))
                neither = not_one & unlike_bits(values, np.float32(0))
                ones |= (not_one ^ 0xFFFF) << (column - first)
                others |= neither << (column - first)
                if HAS_AVX512:
                    squeeze(words, at, neither, values)
                    at += count_bits(neither)
            left = 0 if HAS_AVX512 else others
            while left:
                words[at] = bits_EW[slot, first + trailing_zeros(left)]  # type: ignore[call-arg, index]
                at += 1
                left &= left - 1
            words[flags_at], words[flags_at + 1] = ones, others
        used_E[slot] = at


@cached()
def unpack_rows(words: Array, bits_RW: Array, row_T: Array) -> None:
    """Write consecutive packed rows to the rows `row_T`. Unsigned indices skip Numba's wraparound."""
    one, at, width = np.uint64(1), np.uint64(0), bits_RW.shape[1]
    for row in row_T:
        for first in range(0, width, 32):
            ones, others = np.uint64(words[at]), np.uint64(words[at + one])
            at += np.uint64(2)
            for column in range(first, min(first + 32, width), WIDTH):
                values = if_bit(ones, np.float32(1), np.float32(0))
                if HAS_AVX512:
                    values = spread(words, at, others, values)
                    at += np.uint64(count_bits(others & np.uint64(0xFFFF)))
                    others >>= np.uint64(WIDTH)
                store(bits_RW, row, column, values)
                ones >>= np.uint64(WIDTH)
            while others:
                bits_RW[row, np.uint64(first) + trailing_zeros(others)] = words[at]  # type: ignore[call-arg]
                at += one
                others &= others - one


def packed(array: Floats) -> Array:
    """A whole array, as one row."""
    words_1X, used_1 = np.empty((1, most_words(array.size)), np.uint32), np.zeros(1, np.int64)
    append_rows(array.ravel().view(np.uint32)[None], np.ones(1, bool), words_1X, used_1)
    return words_1X[0, : used_1[0]]


def unpacked(words: Array, shape: tuple[int, ...]) -> Floats:
    array = np.empty(shape, np.float32)
    unpack_rows(words, array.reshape(1, -1).view(np.uint32), np.zeros(1, np.int64))
    return array
