"""How the simulator's functions are compiled."""

import zlib
from pathlib import Path

import numba

inner = numba.njit(
    nogil=True, fastmath=True, error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True
)
"""For functions that only compiled code calls. They allocate nothing, so reference counting is off."""

entry = numba.njit(
    cache=True, nogil=True, fastmath=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True
)
"""For functions that Python calls."""

SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
"""Numba's cache notices a change to a function's own file or closure, but not to a file that it calls into.
An entry that does call into other files therefore closes over this checksum."""
