"""Named arrays from other projects' weights files, read without running anything that they hold."""

import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.numpy

from parl_apps.envs.contract import Array
from parl_apps.errors import UserError, pip_command
from parl_apps.interop import parl, pickles

MAX_WEIGHTS_BYTES = 256 * 1024 * 1024
"""Holds for the file, for what it unpacks to, and for its arrays."""
MAX_ARRAYS = 10_000
_MAX_SB3_SETTINGS_BYTES = 16 * 1024 * 1024
_FORMATS = "a Paddle or PyTorch state dict, a Stable-Baselines3 zip, .safetensors or .npz"
_STATE_DICT_KEYS = ("state_dict", "model_state_dict", "model")
_OLD_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_PADDLE_NAMES = "StructuredToParameterName@@"
_OTHER_OPENINGS = {
    b"version https://git-lfs": "a Git LFS pointer, for which `git lfs pull` fetches the weights",
    parl.OPENING: "in Paddle's static format, which names no array, and not PARL 1's dense layers",
    b"\x89HDF": "HDF5, as Keras saves it",
    b"\x93NUMPY": "a single NumPy array",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
}


@dataclass(frozen=True)
class WeightsFile:
    kind: str
    """Paddle, PyTorch, Stable-Baselines3, safetensors or NumPy."""
    arrays: dict[str, Array]
    """Nested names are joined by dots. Paddle's linear layers are turned to PyTorch's `[outputs, inputs]`."""
    activation: str | None = None
    """The name of PyTorch's class for it, if the file says."""

    def __str__(self) -> str:
        listed = [name for name in self.arrays if "bias" not in name][:8] or list(self.arrays)[:8]
        shapes = ", ".join(f"{name[:60]!r} {list(self.arrays[name].shape)}" for name in listed)
        rest = len(self.arrays) - len(listed)
        return f"a {self.kind} file that holds {shapes}" + f" and {rest:,} more" * bool(rest)


class _Refused(Exception):
    """Completes a sentence that starts with the file's name."""


def read_weights(path: Path | str) -> WeightsFile:
    """The format is told from the content, as these files go under any name."""
    path = Path(path)
    if not path.is_file():
        raise UserError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    try:
        _check_size([path.stat().st_size])
        with path.open("rb") as file:
            found = _read_any(file)
        if not found.arrays:
            raise _Refused(f"holds no arrays; give {_FORMATS}")
        _check_count(len(found.arrays))
        for name, array in found.arrays.items():
            if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
                raise _Refused(f"holds {name!r}, which is not an array of numbers")
    except _Refused as reason:
        raise UserError(f"{path} {reason}") from None
    except PermissionError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except pickles.TooLargeError as limit:
        raise UserError(f"{path} is over the limit of {limit}; save the network's weights alone") from None
    except Exception as error:  # Several parsers, each with its own ways to fail on a damaged file.
        cause = str(error).partition("\n")[0][:160] or type(error).__name__
        raise UserError(f"{path} is damaged or cut short ({cause}); copy or save it again") from None
    return found


def torch_bytes(content: Mapping[str, Any]) -> bytes:
    """What `torch.save` writes, with arrays as tensors, in the layout that PyTorch before 1.6 reads too."""
    try:
        import torch
    except ImportError:
        raise UserError(f"writing a PyTorch file needs PyTorch: {pip_command('install', 'torch')}") from None
    tensors = {
        name: torch.tensor(np.ascontiguousarray(value)) if isinstance(value, np.ndarray) else value
        for name, value in content.items()
    }
    torch.save(tensors, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    return file.getvalue()


def _read_any(file: IO[bytes]) -> WeightsFile:
    opening = file.read(32)
    file.seek(0)
    if opening[7:9] == b"\0{":
        return _read_safetensors(file.read())
    if opening.startswith(b"\x80"):
        return _read_pickle(io.BytesIO(file.read()))
    if opening.startswith(parl.OPENING) and (arrays := parl.dense_layers(file.read())):
        return WeightsFile("Paddle", arrays)
    if not opening.startswith(b"PK"):
        known = (what for start, what in _OTHER_OPENINGS.items() if opening.startswith(start))
        if what := next(known, None):
            raise _Refused(f"is not a weights file that can be read: it is {what}")
        start = f"it starts with {opening[:16]!r}" if opening else "it is empty"
        raise _Refused(f"is not a weights file that can be read: {start}; give {_FORMATS}")
    with zipfile.ZipFile(file) as archive:
        _check_size(member.file_size for member in archive.infolist())
        names = archive.namelist()
        if "policy.pth" in names:
            return _read_sb3(archive)
        if pickled := next((name for name in names if name.endswith("data.pkl")), None):
            content, _ = pickles.load(io.BytesIO(archive.read(pickled)))
            folder = pickled.removesuffix(".pkl")
            return _arrays_in("PyTorch", content, cache(lambda key: archive.read(f"{folder}/{key}")))
    if not all(name.endswith(".npy") for name in names):
        raise _Refused(f"is a zip of something else ({', '.join(map(repr, names[:4]))}); give {_FORMATS}")
    _check_count(len(names))
    file.seek(0)
    with np.load(file, allow_pickle=False) as stored:
        return WeightsFile("NumPy", dict(stored))


def _read_safetensors(content: bytes) -> WeightsFile:
    try:
        return WeightsFile("safetensors", safetensors.numpy.load(content))
    except KeyError as kind:  # Such as BF16, which NumPy lacks.
        raise _Refused(f"holds numbers of the type {kind}; save them as float32 or float16") from None


def _read_sb3(archive: zipfile.ZipFile) -> WeightsFile:
    """Its `data` is JSON; the pickles quoted in it stay text."""
    policy = archive.read("policy.pth")
    if policy.startswith(b"PK") and "policy.pth" in zipfile.ZipFile(io.BytesIO(policy)).namelist():
        raise _Refused("holds another zip like itself as its policy.pth")
    found = replace(_read_any(io.BytesIO(policy)), kind="Stable-Baselines3")
    if "data" not in archive.namelist():
        return found
    if archive.getinfo("data").file_size > _MAX_SB3_SETTINGS_BYTES:
        raise _Refused(f"holds settings over the limit of {_MAX_SB3_SETTINGS_BYTES // 2**20} MiB")
    options = json.loads(archive.read("data")).get("policy_kwargs", {})
    if not options.get("normalize_images", True):
        raise _Refused("was trained with normalize_images=False; only frames scaled to [0, 1] are supported")
    default = "Tanh" if any(name.startswith("mlp_extractor.") for name in found.arrays) else "ReLU"
    activation = str(options.get("activation_fn", default)).rpartition(".")[2].strip("'>")
    return replace(found, activation=activation[:80])


def _read_pickle(file: IO[bytes]) -> WeightsFile:
    content, _ = pickles.load(file)
    if not (isinstance(content, int) and content == _OLD_TORCH_MAGIC):
        return _arrays_in("NumPy", content, lambda key: b"")
    _, _, (content, types), (keys, _) = (pickles.load(file) for _ in range(4))
    storages = {}
    for key in keys:
        size = int.from_bytes(file.read(8), "little") * types[key].itemsize
        storages[key] = file.read(min(size, MAX_WEIGHTS_BYTES))
    return _arrays_in("PyTorch", content, storages.__getitem__)


def _parts(value: Any) -> list[tuple[Any, Any]]:
    """Whatever may hold arrays: a dict's items, a list's entries, an object's attributes."""
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    if not isinstance(value, dict) or "param_groups" in value:
        return []
    state = value.state if isinstance(value, pickles.Call) and isinstance(value.state, dict) else {}
    if "_modules" in state or getattr(value, "callee", "").startswith("__torch__"):
        raise _Refused(
            f"holds a whole {value.callee[:80]}, whose code is never run;"  # type: ignore[attr-defined]
            " save it with torch.save(model.state_dict(), path)"
        )
    return [*value.items(), *state.items()]


def _arrays_in(kind: str, content: Any, storage: Callable[[str], bytes]) -> WeightsFile:
    if not isinstance(content, dict | list | tuple):
        raise _Refused(f"holds a pickled {type(content).__name__}, not a model's state_dict()")
    if isinstance(content, dict):
        if "param_groups" in content:
            raise _Refused("holds an optimiser's state; give the file of the agent's network")
        inner = (content[key] for key in _STATE_DICT_KEYS if isinstance(content.get(key), dict))
        content = next(
            (each for each in inner if any(isinstance(part, dict) for _, part in _parts(each))), content
        )
    views: dict[str, Array] = {}
    waiting, seen = [("", content, False)], set()
    while waiting:
        name, value, from_paddle = waiting.pop()
        if (view := pickles.view_of(value, storage)) is not None:
            own_name = re.sub(r"\.b_0$", ".bias", re.sub(r"\.w_0$", ".weight", name))
            from_paddle |= own_name != name or pickles.is_paddle_tensor(value)
            kind = "Paddle" if from_paddle else kind
            views[own_name] = (
                view.T if from_paddle and view.ndim == 2 and own_name.endswith("weight") else view
            )
        elif isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            from_paddle = isinstance(value, dict) and _PADDLE_NAMES in value
            for key, part in reversed(_parts(value)):
                word = key if isinstance(key, str | int) else "?"
                waiting.append((f"{name}.{word}"[-300:].lstrip("."), part, from_paddle))
    if not views:
        names = [getattr(part, "callee", key) for key, part in _parts(content)[:6] if isinstance(key, str)]
        what = getattr(content, "callee", type(content).__name__)[:80]
        raise _Refused(f"holds no arrays, but a {what} of {str(names)[:200]}; save the model's state_dict()")
    _check_count(len(views))
    _check_size(map(pickles.solid_bytes, views.values()))
    return WeightsFile(kind, {name: pickles.solid(view) for name, view in views.items()})


def _check_size(parts: Iterable[int]) -> None:
    if sum(parts) > MAX_WEIGHTS_BYTES:
        raise pickles.TooLargeError(f"{MAX_WEIGHTS_BYTES // 2**20} MiB for weights, packed or unpacked")


def _check_count(n_arrays: int) -> None:
    if n_arrays > MAX_ARRAYS:
        raise pickles.TooLargeError(f"{MAX_ARRAYS:,} arrays")
