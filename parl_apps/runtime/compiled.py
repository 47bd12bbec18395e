"""Compiling kernels into a cache that goes stale when a kernel that they may call changes."""

import ast
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit


def cached(*signature: Any, files: Sequence[Path] = (), **options: Any) -> Callable[[Any], Any]:
    """`njit` with a cache. Numba notices a change to a kernel's own file alone, but files its cache under the
    kernel's name, so the name gains a checksum of the kernel files that its module imports.

    `files` are any others that are compiled in: those that hold a constant or a named tuple, and no kernel.
    """

    def compile_kernel(function: Any) -> Any:
        function.__qualname__ += f"_{_checksum(kernel_files(function.__module__).union(files)):08x}"
        return njit(*signature, cache=True, nogil=True, **options)(function)  # type: ignore[call-overload]

    return compile_kernel


@cache
def _checksum(files: frozenset[Path]) -> int:
    return zlib.crc32(b"".join(map(Path.read_bytes, sorted(files))))


@cache
def kernel_files(module: str) -> frozenset[Path]:
    """The files through which `module` reaches Numba within its package, with its own if there are any."""
    path = Path(str(sys.modules[module].__file__))
    found: set[Path] = set()
    for imported in _imports(path):
        package = imported.partition(".")[0]
        if package == "numba":
            found.add(path)
        elif package in (module.partition(".")[0], "parl_apps"):
            found |= kernel_files(imported)
    return frozenset({path, *found} if found else ())


def _imports(path: Path) -> Iterator[str]:
    """Only the lines above the first definition are parsed, since every command would wait for the rest."""
    head = re.split(rb"\n\n\n(?:def |class |@)", path.read_bytes(), maxsplit=1)[0]
    for node in ast.parse(head).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in sys.modules else str(node.module)
