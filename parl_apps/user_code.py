"""Users' own games and models, which settings hold by name so that a run folder stays plain text."""

import importlib
import secrets
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from parl_apps.errors import UserError

Code = Callable[..., Any]
_handed_over: dict[str, Code] = {}


def name_for(code: Code) -> str:
    """`module:Name`. This process remembers the object too, so one from a notebook needs no file."""
    named = getattr(code, "func", code)  # a functools.partial has no name of its own
    name = f"{named.__module__}:{getattr(named, '__qualname__', type(named).__qualname__)}"
    if not isinstance(code, type):
        # Two lambdas share a name yet differ, and a partial must not pass for the bare class.
        known = (known_name for known_name, known_code in _handed_over.items() if known_code is code)
        name = next(known, f"{name}#{secrets.token_hex(4)}")
    _handed_over[name] = code
    return name


def find(name: str, *kinds: type) -> Code:
    """What `name_for` was given, or else an importable subclass of one of `kinds`.

    The name may come from someone else's run folder, which must not get to call any function it likes.
    """
    if name in _handed_over:
        return _handed_over[name]
    module, _, attribute = name.partition(":")
    try:
        code: Any = reduce(getattr, attribute.split("."), importlib.import_module(module))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"cannot find {name} ({error}); it must be MODULE:CLASS on the Python path, or be defined in the "
            "script that loads this run"
        ) from None
    if not (isinstance(code, type) and issubclass(code, kinds)):
        raise UserError(f"{name} must be a subclass of {' or '.join(kind.__name__ for kind in kinds)}")
    _handed_over[name] = code
    return code


def named_in(values: Iterable[object]) -> dict[str, Code]:
    """The code that these settings' values name, to be sent along with them to an actor."""
    names = (value.removeprefix("python:") for value in values if isinstance(value, str))
    return {name: _handed_over[name] for name in names if name in _handed_over}


def receive(code_by_name: dict[str, Code]) -> None:
    for name, code in code_by_name.items():
        _handed_over.setdefault(name, code)
