"""How the simulator's functions are compiled."""

import zlib
from pathlib import Path
from typing import Any

import numba

_njit: Any = numba.njit  # Its type stubs leave out the options below.
# Nothing here allocates, so reference counting (`_nrt`) is off.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

inner: Any = _njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
"""For functions that only compiled code calls. Inlined, since each call would pass every array by value."""

CALLED_FILES = (*sorted(Path(__file__).parent.glob("*.py")), Path(__file__).parents[1] / "simulator.py")
SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in CALLED_FILES))


def entry(function: Any) -> Any:
    """For functions that Python calls. Numba's cache notices a change to a function's own file, but not to
    one that it calls into, so the name that it is cached under holds a checksum of them all."""
    function.__qualname__ += f"_{SOURCES:08x}"
    return _njit(cache=True, **_OPTIONS)(function)
