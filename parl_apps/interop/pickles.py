"""The arrays in a pickle, as NumPy, Paddle and PyTorch write them. Nothing that it names is ever imported.

Each class or function that a pickle asks for is a stand-in that only remembers what it was given.
"""

import math
import pickle
import pickletools
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.interop.weights.file import over_the_limit

MAX_INSTRUCTIONS = 1_000_000
_TORCH_TYPES = {
    **{"Double": "<f8", "Float": "<f4", "Half": "<f2", "BFloat16": "<u2"},
    **{"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1", "Bool": "?"},
}


class Call(dict):
    """A call that was never made, with the items and the state that its result would have been given."""

    callee = ""
    arguments: tuple[Any, ...]
    state: Any = None
    __hash__ = object.__hash__  # type: ignore[assignment]

    def __new__(cls, *arguments: Any, **_: Any) -> "Call":
        call = super().__new__(cls)
        call.arguments = arguments
        return call

    def __init__(self, *arguments: Any, **_: Any) -> None:
        if self.callee == "collections.OrderedDict" and arguments:  # as Python 2 wrote it
            self.update(arguments[0])

    def __call__(self, *arguments: Any) -> "Call":
        return Call(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def append(self, item: Any) -> None:
        self[len(self)] = item

    @property
    def function(self) -> str:
        return self.callee.rpartition(".")[2]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.storage_types: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        return type("Call", (Call,), {"callee": f"{module}.{name}"})

    def persistent_load(self, pid: Any) -> Any:
        if pid[0] != "storage":
            return pid[1]  # the class of a whole model, in PyTorch's old format
        self.storage_types[str(pid[2])] = _storage_type(pid)
        return pid


def _storage_kind(pid: Any) -> str:
    return str(pid[1].callee.rpartition(".")[2].removesuffix("Storage"))


def _storage_type(pid: Any) -> np.dtype:
    return np.dtype(_TORCH_TYPES[_storage_kind(pid)])


def load(file: IO[bytes]) -> tuple[Any, dict[str, np.dtype]]:
    """The next pickle in `file`, and the type of each PyTorch storage that it refers to."""
    start = file.tell()
    # The unpickler trusts lengths and indices, so that a damaged one would fill the memory.
    for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
        if count > MAX_INSTRUCTIONS:
            raise over_the_limit(f"{MAX_INSTRUCTIONS:,} pickled items")
        if opcode.name.endswith("PUT") and not 0 <= int(argument or 0) <= MAX_INSTRUCTIONS:
            raise ValueError("a pickle's index is out of range")
    end = file.tell()
    file.seek(start)
    unpickler = _Unpickler(file)
    content = unpickler.load()
    file.seek(end)
    return content, unpickler.storage_types


def _bytes(value: Any) -> bytes:
    """Protocol 2 has no bytes, and writes them as text."""
    value = value.arguments[0] if isinstance(value, Call) and value.arguments else value
    return value.encode("latin1") if isinstance(value, str) else b"" if isinstance(value, Call) else value


def _numpy_array(data: Any, dtype: Call, shape: tuple[int, ...], fortran: bool) -> Array | None:
    code = str(dtype.arguments[0])
    if code[0] not in "biuf":
        return None
    return np.frombuffer(_bytes(data), dtype.state[1] + code).reshape(shape, order="F" if fortran else "C")


def _torch_array(storage: Callable[[str], bytes], pid: Any, offset: int, shape: Any, strides: Any) -> Array:
    dtype, view = _storage_type(pid), pid[5] if len(pid) > 5 else None
    start, data = offset + (view[1] if view else 0), storage(str(pid[2]))
    last = start + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    if min(start, 0, *strides) < 0 or (all(shape) and (last + 1) * dtype.itemsize > len(data)):
        raise ValueError("a tensor reaches past its data")
    steps = [stride * dtype.itemsize for stride in strides]
    array: Array = np.ndarray(shape, dtype, data, start * dtype.itemsize, steps)
    return as_bfloat16(array) if _storage_kind(pid) == "BFloat16" else array


def is_paddle_tensor(value: Any) -> bool:
    """As Paddle writes one that is not in a file's outermost dict: its name, then its array."""
    if not (isinstance(value, Call) and value.function == "tuple" and value.arguments):
        return False
    return len(value.arguments[0]) == 2 and isinstance(value.arguments[0][0], str)


def view_of(value: Any, storage: Callable[[str], bytes]) -> Array | None:
    """The array that `value` stands for, if any. It takes no memory until it is `solid`."""
    if not isinstance(value, Call):
        return None
    if is_paddle_tensor(value):
        return view_of(value.arguments[0][1], storage)
    if value.function.startswith("_rebuild_parameter"):
        return view_of(value.arguments[0], storage)
    if value.function in ("_rebuild_tensor", "_rebuild_tensor_v2"):
        return _torch_array(storage, *value.arguments[:4])
    if value.function.startswith("_rebuild_") and value.callee.startswith("torch"):
        raise ValueError(f"a tensor made by {value.callee}")
    if value.callee.startswith("numpy") and value.function == "_reconstruct":
        shape, dtype, fortran, data = value.state[-4:]
        return _numpy_array(data, dtype, shape, fortran)
    if value.callee.startswith("numpy") and value.function == "_frombuffer":
        data, dtype, shape, order = value.arguments[:4]
        array = _numpy_array(data, dtype, shape, order == "F")
        # An array whose axes were reordered is written as it lies in memory, and then their order.
        return array.transpose(value.arguments[4]) if array is not None and order == "K" else array
    return None


def numbers(value: Any) -> Array:
    """A number, or NumPy's scalar or array."""
    if not isinstance(value, Call):
        return np.array(value)
    if value.function == "scalar":
        array = _numpy_array(value.arguments[1], value.arguments[0], (), fortran=False)
    else:
        array = view_of(value, lambda key: b"")
    if array is None:
        raise ValueError(f"{value.callee} in place of numbers")
    return array


def as_bfloat16(bits: Array) -> Array:
    return bits.view([("bfloat16", bits.dtype)])


def solid_bytes(view: Array) -> int:
    """A view with strides of zero lets a few bytes stand for an enormous array."""
    return math.prod(view.shape) * max(4, view.itemsize)


def solid(view: Array) -> Array:
    if view.dtype.names:  # bfloat16 is the upper half of float32
        return np.array(view["bfloat16"].astype(np.uint32) << 16, order="C").view(np.float32)
    return np.array(view, view.dtype.newbyteorder("="), order="C")
