"""The arrays of an `.npz` or HDF5 file, read a few rows at a time. No size that a file claims is trusted."""

import math
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from parl_apps.envs.contract import Array
from parl_apps.errors import UserError, pip_command
from parl_apps.runtime.memory import describe_bytes

MAX_READ_BYTES = 2**30
"""Of one array at one time."""
_MAX_HEADER_BYTES = 10_000
_HDF5_MAGIC = b"\x89HDF"


@contextmanager
def _blaming(what: object) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # zipfile, NumPy and h5py each raise many kinds for bytes that are wrong
        cause = " ".join(str(error).split())[:120]
        raise UserError(f"{what} is damaged or cut short ({cause}); copy or record it again") from None


@dataclass
class Rows:
    """An array that is read from its first row to its last."""

    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    _read: Callable[[int, int], Array]
    """Given the first row and a count."""
    _at: int = 0

    def fault(self, cause: str) -> UserError:
        return UserError(f"{self.path}: the array {self.name} {cause}")

    def check_size(self, n_rows: int, limit: int = MAX_READ_BYTES) -> None:
        if (n_bytes := n_rows * math.prod(self.shape[1:]) * self.dtype.itemsize) > limit:
            raise self.fault(
                f"unpacks to {describe_bytes(n_bytes)} at one time, over the limit of {describe_bytes(limit)}"
            )

    def take(self, count: int) -> Array:
        self.check_size(count)
        self._at += count
        with _blaming(f"{self.path}: the array {self.name}"):
            return self._read(self._at - count, count)


class Arrays:
    """Only those that are asked for are ever unpacked."""

    names: set[str]

    def __init__(self, path: Path, closing: ExitStack) -> None:
        self.path, self._closing = path, closing

    def __getitem__(self, name: str) -> Rows:
        if name not in self.names:
            raise UserError(f"{self.path} lacks the array {name}; docs/offline.md lists what a dataset holds")
        with _blaming(f"{self.path}: the array {name}"):
            return self._open(name)

    def _open(self, name: str) -> Rows:
        raise NotImplementedError


class _Npz(Arrays):
    def __init__(self, path: Path, closing: ExitStack) -> None:
        super().__init__(path, closing)
        self._archive = closing.enter_context(zipfile.ZipFile(path))
        self.names = {name.removesuffix(".npy") for name in self._archive.namelist() if name.endswith(".npy")}

    def _open(self, name: str) -> Rows:
        entry = self._archive.getinfo(f"{name}.npy")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack unbounded
            raise ValueError("it is not packed as numpy.savez packs")
        member = self._closing.enter_context(self._archive.open(entry))
        is_first_version = npy.read_magic(member) == (1, 0)
        if not is_first_version and int.from_bytes(member.peek(4)[:4], "little") > _MAX_HEADER_BYTES:  # type: ignore[attr-defined]
            raise ValueError("its header is too long")
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, by_columns, dtype = read_header(member)
        row_bytes = math.prod(shape[1:]) * dtype.itemsize

        def read(_: int, count: int) -> Array:
            return np.frombuffer(member.read(count * row_bytes), dtype).reshape(count, *shape[1:])

        rows = Rows(self.path, name, shape, dtype, read)
        if dtype.hasobject:
            raise rows.fault("holds pickled objects, which are never loaded; save it as numbers")
        if by_columns:
            raise rows.fault("is in Fortran's order; save numpy.ascontiguousarray of it")
        if member.tell() + math.prod(shape) * dtype.itemsize != entry.file_size:
            raise ValueError(f"{entry.file_size:,} bytes are not what a shape of {list(shape)} takes")
        return rows


class _Hdf5(Arrays):
    def __init__(self, path: Path, closing: ExitStack) -> None:
        super().__init__(path, closing)
        try:
            import h5py  # an extra
        except ImportError:
            raise UserError(f"reading {path} needs h5py: {pip_command('install', 'h5py')}") from None
        self._h5py, self._file = h5py, closing.enter_context(h5py.File(path, "r"))
        self.names = set(self._file)

    def _open(self, name: str) -> Rows:
        is_link = not isinstance(self._file.get(name, getlink=True), self._h5py.HardLink)
        array: Any = None if is_link else self._file[name]
        if not isinstance(array, self._h5py.Dataset) or array.external or array.is_virtual:
            raise UserError(
                f"{self.path}: the array {name} is a link or a group, and no other file is ever read; "
                "store its numbers under that name"
            )
        block_rows = array.chunks[0] if array.chunks else 1
        block_start, block = 0, np.empty(0)

        def read(first: int, count: int) -> Array:
            """Whole chunks at a time, or each would be unpacked again for every row in it."""
            nonlocal block_start, block
            if first + count > block_start + len(block):
                block_start, block = first, array[first : first + max(count, block_rows)]
            return block[first - block_start :][:count]

        rows = Rows(self.path, name, array.shape or (), array.dtype, read)
        rows.check_size(block_rows)
        return rows


@contextmanager
def open_arrays(path: Path) -> Iterator[Arrays]:
    with ExitStack() as closing:
        with _blaming(path):
            with path.open("rb") as file:
                magic = file.read(4)
            if magic != _HDF5_MAGIC and not magic.startswith(b"PK"):
                raise UserError(f"{path} is neither an .npz nor an HDF5 file; `record` writes a dataset")
            arrays = (_Hdf5 if magic == _HDF5_MAGIC else _Npz)(path, closing)
        yield arrays
