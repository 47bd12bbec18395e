"""One clear message for each way in which a user's class can have the wrong form."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parl_apps.errors import UserError
from parl_apps.runtime.backend import paddle


def owner_of(field: str, settings: Any) -> str:
    """What a message calls the class that a setting names."""
    return f"{field} {getattr(settings, field, None) or '(stock)'}"


def accepts(function: Callable[..., Any], *names: str, keywords: Sequence[str] = ()) -> bool:
    try:
        inspect.signature(function).bind(*names, **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def check_signature(
    owner: str, method: str, function: Callable[..., Any], *names: str, keywords: Sequence[str] = ()
) -> None:
    if not accepts(function, *names, keywords=keywords):
        given = ", ".join(map(str, inspect.signature(function).parameters))
        raise UserError(
            f"{owner}: {method} must take ({', '.join([*names, *keywords])}), but takes ({given})"
        )


def check_forward(owner: str, layer: paddle.nn.Layer, *names: str, keywords: Sequence[str] = ()) -> None:
    if type(layer).forward is paddle.nn.Layer.forward:
        raise UserError(f"{owner} has no forward({', '.join(names)})")
    check_signature(owner, "forward", layer.forward, *names, keywords=keywords)


def describe(value: Any) -> str:
    if isinstance(value, paddle.Tensor):
        return f"{list(value.shape)}" + ("" if value.dtype == paddle.float32 else f" of {value.dtype}")
    if isinstance(value, np.ndarray):
        return f"a NumPy array of {list(value.shape)}"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(describe, value))})"
    return "None" if value is None else f"a {type(value).__name__}"


def shaped(owner: str, method: str, output: Any, axes: str, *shape: int) -> paddle.Tensor:
    """A wrong shape would otherwise broadcast silently, or fail far from its cause."""
    if not (
        isinstance(output, paddle.Tensor) and output.shape == [*shape] and output.dtype == paddle.float32
    ):
        raise UserError(
            f"{owner}: {method} must return a tensor of {axes}, here {[*shape]}, but returned "
            f"{describe(output)}"
        )
    return output
