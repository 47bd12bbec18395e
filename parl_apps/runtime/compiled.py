"""Compiling the networks' and the buffers' kernels into a cache that cannot go stale."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

_HERE = Path(__file__)
_CALLED_FILES = (_HERE, _HERE.with_name("lanes.py"), *sorted((_HERE.parents[1] / "nets").rglob("*.py")))
SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in _CALLED_FILES))


def cached(*signature: Any, **options: Any) -> Callable[[Any], Any]:
    """Numba notices a change to a kernel's own file alone, but files its cache under the kernel's name."""

    def compile_kernel(function: Any) -> Any:
        function.__qualname__ += f"_{SOURCES:08x}"
        return njit(*signature, cache=True, nogil=True, **options)(function)  # type: ignore[call-overload]

    return compile_kernel
