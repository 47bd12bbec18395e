"""Lossless packing of float32 rows that are mostly zeros and ones, as a battle's observations are.

Each run of 32 values becomes two words of flags (which values are one; which are neither one nor zero),
followed by the bits of the latter.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from parl_apps.envs.contract import Array
from parl_apps.runtime.compiled import cached
from parl_apps.runtime.lanes import HAS_AVX512, WIDTH, count_bits, if_bit, spread, store

_ONE = np.float32(1).view(np.uint32)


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
        bits, words, at = bits_EW[slot], words_EX[slot], used_E[slot]
        for first in range(0, width, 32):
            flags_at, ones, others = at, 0, 0
            at += 2
            for i in range(min(32, width - first)):
                value = bits[np.uint64(first + i)]
                is_one, is_other = int(value == _ONE), int((value != _ONE) & (value != 0))
                # Writing every value and keeping some avoids a branch that cannot be predicted.
                words[np.uint64(at)] = value
                at += is_other
                ones |= is_one << i
                others |= is_other << i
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
