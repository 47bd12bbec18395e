"""Named arrays from other projects' weights files, read without running anything that they hold."""

import io
from pathlib import Path
from typing import IO

import numpy as np
import safetensors.numpy

from parl_apps.errors import UserError
from parl_apps.interop import parl, state_dicts
from parl_apps.interop.sb3 import archive as sb3
from parl_apps.interop.weights.file import FORMATS, Refused, WeightsFile, check_count, check_size, open_zip

_OTHER_OPENINGS = {
    b"version https://git-lfs": "a Git LFS pointer, for which `git lfs pull` fetches the weights",
    parl.OPENING: "in Paddle's static format, which names no array, and not PARL 1's dense layers",
    b"\x89HDF": "HDF5, as Keras saves it",
    b"\x93NUMPY": "a single NumPy array",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
}


def read_weights(path: Path | str) -> WeightsFile:
    """The format is told from the content, as these files go under any name."""
    path = Path(path)
    if not path.is_file():
        raise UserError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    try:
        check_size([path.stat().st_size])
        with path.open("rb") as file:
            found = _read_any(file)
        if not found.arrays:
            raise Refused(f"holds no arrays; give {FORMATS}")
        check_count(len(found.arrays))
        for name, array in found.arrays.items():
            if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
                raise Refused(f"holds {name!r}, which is not an array of numbers")
    except Refused as reason:
        raise UserError(f"{path} {reason}") from None
    except PermissionError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # Several parsers, each with its own ways to fail on a damaged file.
        cause = str(error).partition("\n")[0][:160] or type(error).__name__
        raise UserError(f"{path} is damaged or cut short ({cause}); copy or save it again") from None
    return found


def _read_any(file: IO[bytes]) -> WeightsFile:
    opening = file.read(32)
    file.seek(0)
    if opening[7:9] == b"\0{":
        return _read_safetensors(file.read())
    if opening.startswith(b"\x80"):
        return state_dicts.in_pickle(io.BytesIO(file.read()))
    if opening.startswith(parl.OPENING) and (arrays := parl.dense_layers(file.read())):
        return WeightsFile("Paddle", arrays)
    if not opening.startswith(b"PK"):
        known = (what for start, what in _OTHER_OPENINGS.items() if opening.startswith(start))
        if what := next(known, None):
            raise Refused(f"is not a weights file that can be read: it is {what}")
        start = f"it starts with {opening[:16]!r}" if opening else "it is empty"
        raise Refused(f"is not a weights file that can be read: {start}; give {FORMATS}")
    with open_zip(file) as archive:
        names = archive.namelist()
        if sb3.POLICY in names:
            return sb3.read(archive)
        if not all(name.endswith(".npy") for name in names):
            return state_dicts.in_zip(archive)
    check_count(len(names))
    file.seek(0)
    with np.load(file, allow_pickle=False) as stored:
        return WeightsFile("NumPy", dict(stored))


def _read_safetensors(content: bytes) -> WeightsFile:
    try:
        return WeightsFile("safetensors", safetensors.numpy.load(content))
    except KeyError as kind:  # Such as BF16, which NumPy lacks.
        raise Refused(f"holds numbers of the type {kind}; save them as float32 or float16") from None
