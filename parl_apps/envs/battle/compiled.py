"""How the simulator's functions are compiled."""

from pathlib import Path
from typing import Any

from numba import njit

from parl_apps.runtime.compiled import cached

# Nothing here allocates, so reference counting (`_nrt`) is off.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

inner: Any = njit(no_cpython_wrapper=True, forceinline=True, nogil=True, **_OPTIONS)  # type: ignore[call-overload]
"""For functions that only compiled code calls. Inlined, since each call would pass every array by value."""

entry: Any = cached(files=[Path(__file__).with_name("fitted.py")], **_OPTIONS)
"""For functions that Python calls."""
