"""Named arrays from other projects' weights files, read without running anything that they hold."""

import io
import json
import pickle
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import numpy as np
import safetensors.numpy

from parl_apps.envs.contract import Array
from parl_apps.errors import UserError, pip_command

MAX_WEIGHTS_BYTES = 256 * 1024 * 1024
"""Holds for the file, for what it unpacks to, and for its arrays."""
_MAX_SB3_SETTINGS_BYTES = 16 * 1024 * 1024
_FORMATS = "a PyTorch state dict, a Stable-Baselines3 zip, .safetensors or .npz"
_STATE_DICT_KEYS = ("state_dict", "model_state_dict", "model")


class _Refused(Exception):
    """Completes a sentence that starts with the file's name."""


def read_arrays(path: Path | str) -> dict[str, Array]:
    """The format is told from the content, as PyTorch files go under any name."""
    path = Path(path)
    if not path.is_file():
        raise UserError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    try:
        _check_size([path.stat().st_size])
        with path.open("rb") as file:
            arrays = _read_any(file)
        if not arrays:
            raise _Refused(f"holds no arrays; give {_FORMATS}")
        for name, array in arrays.items():
            if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
                raise _Refused(f"holds {name!r}, which is not an array of numbers")
    except _Refused as reason:
        raise UserError(f"{path} {reason}") from None
    except PermissionError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UserError:
        raise
    except Exception as error:  # Four parsers, each with its own ways to fail on a damaged file.
        cause = str(error).partition("\n")[0][:160] or type(error).__name__
        raise UserError(f"{path} is damaged or cut short ({cause}); copy or save it again") from None
    return arrays


def torch_bytes(content: Mapping[str, Any]) -> bytes:
    """What `torch.save` writes, with arrays as tensors, in the layout that PyTorch before 1.6 reads too."""
    torch, file = _import_torch(), io.BytesIO()
    tensors = {
        name: torch.tensor(np.ascontiguousarray(value)) if isinstance(value, np.ndarray) else value
        for name, value in content.items()
    }
    torch.save(tensors, file, _use_new_zipfile_serialization=False)
    return file.getvalue()


def _read_any(file: IO[bytes]) -> dict[str, Array]:
    opening = file.read(9)
    file.seek(0)
    if opening[8:] == b"{":
        return safetensors.numpy.load(file.read())
    if opening.startswith(b"\x80"):
        return _read_torch(file)
    if not opening.startswith(b"PK"):
        raise _Refused(f"is not a weights file; give {_FORMATS}")
    with zipfile.ZipFile(file) as archive:
        _check_size(member.file_size for member in archive.infolist())
        names = archive.namelist()
        if "policy.pth" in names:
            if "data" in names:
                _check_sb3_settings(archive)
            return _read_torch(io.BytesIO(archive.read("policy.pth")))
    file.seek(0)
    if any(name.endswith("data.pkl") for name in names):
        return _read_torch(file)
    if not all(name.endswith(".npy") for name in names):
        raise _Refused(f"is a zip of something else; give {_FORMATS}")
    with np.load(file, allow_pickle=False) as stored:
        return dict(stored)


def _check_sb3_settings(archive: zipfile.ZipFile) -> None:
    """Weights do not show their activation. `data` is JSON; the pickles quoted in it stay text."""
    if archive.getinfo("data").file_size > _MAX_SB3_SETTINGS_BYTES:
        raise _Refused(f"holds settings over the limit of {_MAX_SB3_SETTINGS_BYTES // 2**20} MiB")
    options = json.loads(archive.read("data")).get("policy_kwargs", {})
    activation = str(options.get("activation_fn", ".ReLU'"))
    if ".ReLU'" not in activation:
        raise _Refused(f"uses the activation {activation[:80]}; only ReLU networks can be read")
    if not options.get("normalize_images", True):
        raise _Refused("was trained with normalize_images=False; only frames scaled to [0, 1] are supported")


def _read_torch(file: IO[bytes]) -> dict[str, Array]:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            _check_size(member.file_size for member in archive.infolist())
    file.seek(0)
    torch = _import_torch()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise _Refused(
                "is damaged, or holds Python objects, which are never loaded; "
                "save it with torch.save(model.state_dict(), path)"
            ) from None
    if not isinstance(content, dict):
        raise _Refused("holds no state dict; save it with torch.save(model.state_dict(), path)")
    state = next((content[key] for key in _STATE_DICT_KEYS if isinstance(content.get(key), dict)), content)
    tensors = {str(name): value.detach() for name, value in state.items() if torch.is_tensor(value)}
    # A view with strides of zero lets a few bytes stand for an enormous tensor.
    _check_size(tensor.numel() * max(4, tensor.element_size()) for tensor in tensors.values())
    return {
        name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy().copy()
        for name, tensor in tensors.items()
    }


def _check_size(parts: Iterable[int]) -> None:
    if sum(parts) > MAX_WEIGHTS_BYTES:
        raise _Refused(
            f"is over the limit of {MAX_WEIGHTS_BYTES // 2**20} MiB for weights, packed or unpacked"
        )


def _import_torch() -> ModuleType:
    try:
        import torch
    except ImportError:
        raise UserError(
            f"PyTorch and Stable-Baselines3 files need PyTorch: {pip_command('install', 'torch')}"
        ) from None
    return torch
