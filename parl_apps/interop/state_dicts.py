"""The state dict in a file that PyTorch or Paddle saved, whether alone or within a checkpoint."""

import io
import re
import zipfile
from collections.abc import Callable
from functools import cache
from typing import IO, Any

from parl_apps.envs.contract import Array
from parl_apps.interop import pickles
from parl_apps.interop.weights.file import (
    FORMATS,
    MAX_WEIGHTS_BYTES,
    Refused,
    WeightsFile,
    check_count,
    check_size,
)

_STATE_DICT_KEYS = ("state_dict", "model_state_dict", "model")
_OLD_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_PADDLE_NAMES = "StructuredToParameterName@@"


def in_zip(archive: zipfile.ZipFile) -> WeightsFile:
    """As PyTorch has saved since 1.6."""
    names = archive.namelist()
    pickled = next((name for name in names if name.endswith("data.pkl")), None)
    if pickled is None:
        raise Refused(f"is a zip of something else ({', '.join(map(repr, names[:4]))}); give {FORMATS}")
    content, _ = pickles.load(io.BytesIO(archive.read(pickled)))
    folder = pickled.removesuffix(".pkl")
    return _arrays_in("PyTorch", content, cache(lambda key: archive.read(f"{folder}/{key}")))


def in_pickle(file: IO[bytes]) -> WeightsFile:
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
        raise Refused(
            f"holds a whole {value.callee[:80]}, whose code is never run;"  # type: ignore[attr-defined]
            " save it with torch.save(model.state_dict(), path)"
        )
    return [*value.items(), *state.items()]


def _arrays_in(kind: str, content: Any, storage: Callable[[str], bytes]) -> WeightsFile:
    if not isinstance(content, dict | list | tuple):
        raise Refused(f"holds a pickled {type(content).__name__}, not a model's state_dict()")
    if isinstance(content, dict):
        if "param_groups" in content:
            raise Refused("holds an optimiser's state; give the file of the agent's network")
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
            if from_paddle and view.dtype == "uint16":  # Paddle's stand-in for a type that NumPy lacks
                view = pickles.as_bfloat16(view)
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
        raise Refused(f"holds no arrays, but a {what} of {str(names)[:200]}; save the model's state_dict()")
    check_count(len(views))
    check_size(map(pickles.solid_bytes, views.values()))
    return WeightsFile(kind, {name: pickles.solid(view) for name, view in views.items()})
