"""The zip: a PyTorch state dict, beside JSON in which pickles are quoted. Those are read as stand-ins."""

import base64
import io
import json
import math
import zipfile
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.errors import UserError
from parl_apps.interop import pickles, state_dicts
from parl_apps.interop.weights.file import Refused, WeightsFile, open_zip

POLICY = "policy.pth"
_SETTINGS = "data"
_MAX_SETTINGS_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Space:
    kind: str
    """The name of Gymnasium's class."""
    shape: tuple[int, ...]
    counts: tuple[int, ...] = ()
    """The size of each choice, if it is made of choices."""
    bounds: tuple[Array, Array] | None = None

    @property
    def size(self) -> int:
        """As a network reads it, with a one-hot for each choice that is not a bit."""
        return sum(self.counts) if "Discrete" in self.kind else math.prod(self.shape)

    @property
    def is_picture(self) -> bool:
        if self.bounds is None or len(self.shape) != 3:
            return False
        low, high = self.bounds
        return bool(low.dtype == np.uint8 and (low == 0).all() and (high == 255).all())

    def __str__(self) -> str:
        return f"{self.kind} {list(self.counts if 'Discrete' in self.kind else self.shape)}"


def read(archive: zipfile.ZipFile) -> WeightsFile:
    policy = io.BytesIO(archive.read(POLICY))
    is_zipped = policy.getvalue().startswith(b"PK")
    arrays = (state_dicts.in_zip(open_zip(policy)) if is_zipped else state_dicts.in_pickle(policy)).arrays
    if _SETTINGS not in archive.namelist():
        return WeightsFile("PyTorch", arrays)
    if archive.getinfo(_SETTINGS).file_size > _MAX_SETTINGS_BYTES:
        raise Refused(f"holds settings over the limit of {_MAX_SETTINGS_BYTES // 2**20} MiB")
    return WeightsFile("Stable-Baselines3", arrays, dict(json.loads(archive.read(_SETTINGS))))


def unquoted(entry: dict[str, Any]) -> Any:
    return pickles.load(io.BytesIO(base64.b64decode(entry[":serialized:"])))[0]


def class_name(text: str) -> str:
    """A class among the policy's options is written as Python prints it."""
    return text.removeprefix("<class '").removesuffix("'>")[:120]


def by_key(value: Any) -> dict[str, Any]:
    """A Dict's parts, in order. Anything else is one part with no key."""
    is_keyed = isinstance(value, dict) and getattr(value, "function", "OrderedDict") == "OrderedDict"
    return dict(value) if is_keyed else {"": value}


def _space(space: pickles.Call) -> Space:
    kind, state = space.function, space.state
    if kind == "Box":
        low, high = (pickles.numbers(state[side]) for side in ("low", "high"))
        return Space(kind, low.shape, bounds=(low, high))
    if kind == "MultiBinary":
        shape = tuple(state.get("_shape") or state["shape"])
        return Space(kind, shape, (2,) * math.prod(shape))
    if kind not in ("Discrete", "MultiDiscrete"):
        raise UserError(f"it was trained on a space of its own kind, {space.callee[:80]}")
    if pickles.numbers(state.get("start", 0)).any():
        raise UserError(f"its {kind} space does not start at 0, which Stable-Baselines3 ignores")
    counts = pickles.numbers(state["n" if kind == "Discrete" else "nvec"])
    return Space(kind, counts.shape, tuple(counts.ravel().tolist()))


def spaces_in(entry: dict[str, Any]) -> dict[str, Space]:
    space = unquoted(entry)
    parts = space.state["spaces"] if space.function == "Dict" else space
    return {key: _space(part) for key, part in by_key(parts).items()}
