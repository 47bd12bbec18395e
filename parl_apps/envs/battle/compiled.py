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

_COMPILED = ("combat", "compiled", "movement", "observation", "opponent", "terrain", "units")
SOURCES = zlib.crc32(b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _COMPILED))
"""Numba's cache notices a change to a function's own file or closure, but not to a file that it calls into.
An entry that does call into other files therefore closes over this checksum."""
