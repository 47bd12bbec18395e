"""Reading single values from a game. Each function gives a clean value or raises `BadValueError`."""

import math
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.envs.faults import BadValueError, shown

MASK = "action_mask"
MAX_REPORTED = 100
_OUR_OWN_NAMES = re.compile(
    r"env|game|seed|obs_noise|episodes|reward|steps|mean_(return|length|score)|.*_ci95|.*_episodes"
)
"""What scores and metrics already call something else."""


def as_numbers(value: Any) -> Array | None:
    try:
        array = np.asarray(value)
    except ValueError:  # rows of unequal length
        return None
    if array.dtype.kind in "biuf":
        return array
    if array.dtype == object and all(isinstance(item, Real) for item in array.flat):
        return array.astype(np.float64)
    return None


def numbers(what: str, value: Any, shape: tuple[int, ...]) -> Array:
    """Axes of length one may be missing or spare. Nothing is broadcast."""
    array = as_numbers(value)
    if array is None:
        raise BadValueError(f"{shown(value)} as {what}, which must be {'numbers' if shape else 'a number'}")
    if array.shape == shape:
        return array
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        needed = f"have shape {shape}" if shape else "be one number"
        raise BadValueError(
            f"{shown(array.tolist())}, of shape {array.shape}, as {what}, which must {needed}"
        )
    return array.reshape(shape)


def number(what: str, value: Any) -> float:
    return value if isinstance(value, float) else float(numbers(what, value, ()))


def bits(what: str, value: Any, shape: tuple[int, ...]) -> Array:
    array = numbers(what, value, shape)
    truth = array.astype(np.bool_)
    if np.count_nonzero(truth != array):
        raise BadValueError(
            f"{shown(array.tolist())} as {what}, which may hold only true and false, or 1 and 0"
        )
    return truth


def flag(what: str, value: Any) -> bool:
    return bool(value if isinstance(value, (bool, np.bool_)) else bits(what, value, ()))


def mapping(what: str, value: Any) -> Mapping[Any, Any]:
    if type(value) is not dict and not isinstance(value, Mapping):
        raise BadValueError(f"{shown(value)} as {what}, which must be a dict")
    return value


def info_of(value: Any, what: str = "info") -> Mapping[Any, Any]:
    return {} if value is None else mapping(what, value)


def entry(what: str, values: Mapping[Any, Any], key: Any) -> Any:
    if key not in values:
        raise BadValueError(f"nothing for {key!r} in {what}, whose keys are {shown(list(values))}")
    return values[key]


def entries(what: str, value: Any, count: int) -> Sequence[Any]:
    listed = value.ndim > 0 if isinstance(value, np.ndarray) else isinstance(value, (tuple, list))
    if not listed or len(value) != count:
        raise BadValueError(f"{shown(value)} as {what}, which must have {count} entries")
    return value


def picture(value: Any) -> Array:
    """A copy as RGB bytes, since games draw into one buffer. Grey, RGBA and floats up to 1 are converted."""
    frame = as_numbers(value)
    if frame is not None and frame.ndim == 2:
        frame = frame[..., None]
    if frame is None or frame.ndim != 3 or frame.shape[2] not in (1, 3, 4) or not frame.size:
        given = shown(value) if frame is None else f"an array of shape {frame.shape}"
        raise BadValueError(f"{given} from render(), which must be a picture of shape (height, width, 3)")
    if frame.dtype != np.uint8:
        if not np.isfinite(frame).all():
            raise BadValueError("a picture with nan or inf in it")
        frame = (frame * (255.0 if frame.dtype.kind in "fb" and frame.max() <= 1 else 1.0)).clip(0, 255)
    return np.array(np.broadcast_to(frame[..., :3], (*frame.shape[:2], 3)), np.uint8, order="C")


def reported_numbers(infos: Iterable[Mapping[Any, Any]], measures: Container[str] = ()) -> dict[str, float]:
    """The finite numbers in an episode's last infos, each averaged over the agents that give it."""
    given = defaultdict(list)
    for info in infos:
        for key, value in info.items():
            if isinstance(value, np.ndarray) and value.size == 1 and key != MASK:
                value = value.item()
            if isinstance(key, str) and isinstance(value, (Real, np.bool_)) and math.isfinite(value):
                name = re.sub(r"\W+", "_", key)
                is_taken = name in measures or _OUR_OWN_NAMES.fullmatch(name)
                given[f"{name}_info" if is_taken else name].append(float(value))
    return {name: sum(values) / len(values) for name, values in list(given.items())[:MAX_REPORTED]}
