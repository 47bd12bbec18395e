"""Users' own classes, which settings hold by name so that a run folder stays plain text."""

import importlib
import importlib.util
import pickle
import secrets
import site
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import cloudpickle

from parl_apps.errors import UserError

Code = Callable[..., Any]
Parcel = tuple[bytes, bytes | None]
"""A class pickled as usual, and with its module's own code, for a machine that lacks that module."""
_handed_over: dict[str, Code] = {}
_received: dict[str, Parcel] = {}
_looked_up: set[str] = set()
"""Found by name, and so found afresh each time: a notebook may have reloaded the module."""


class NotFound(UserError):
    """The name leads to no class in this process."""


class Built:
    """Stands for the class of an object that its user has built already."""

    def __init__(self, built: Any) -> None:
        self.built, self.func = built, type(built)  # named as a `functools.partial` is

    def __call__(self, spec: Any) -> Any:
        return self.built


def name_for(code: Code) -> str:
    """`module:Name`. This process remembers the object too, so one from a notebook needs no file."""
    named = getattr(code, "func", code)  # a functools.partial has no name of its own
    name = f"{named.__module__}:{getattr(named, '__qualname__', type(named).__qualname__)}"
    if not isinstance(code, type):
        # Two lambdas share a name yet differ, and a partial must not pass for the bare class.
        known = (known_name for known_name, known_code in _handed_over.items() if known_code is code)
        name = next(known, f"{name}#{secrets.token_hex(4)}")
    _handed_over[name] = code
    _looked_up.discard(name)
    return name


def _lies_only_here(top: str) -> bool:
    """Only then is the working directory searched. It may be a stranger's, and must hide no package."""
    with suppress(ValueError):  # a module that was made in memory
        elsewhere = importlib.util.find_spec(top)
        return not (elsewhere and elsewhere.origin) and bool(PathFinder.find_spec(top, [str(Path.cwd())]))
    return False


def _imported(name: str) -> Any:
    module_name, _, attribute = name.partition(":")
    mend = (
        "it must be MODULE:CLASS, in this folder or on the Python path, or be defined in the calling script"
    )
    if not all(part.isidentifier() for part in attribute.split(".")) or not module_name.strip("."):
        raise NotFound(f"cannot find {name}; {mend}")
    if module_name.endswith(".py") or "/" in module_name or module_name.startswith("."):
        raise NotFound(f"cannot find {name}: name the module, not its file; {mend}")
    if _lies_only_here(module_name.partition(".")[0]) and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise  # the module is there, and its own traceback says what it lacks
        raise NotFound(f"cannot find {name} ({error}); {mend}") from None
    try:
        return reduce(getattr, attribute.split("."), module)
    except AttributeError as error:
        raise NotFound(f"cannot find {name} ({error}); {mend}") from None


def place_of(module_name: str) -> str | None:
    """The file that importing this would run, found without running any. None if there is none."""
    if module_name == "__main__":
        return "the calling script"
    file = getattr(sys.modules.get(module_name), "__file__", None)
    top, *parts = module_name.split(".")
    if file is None and top:
        with suppress(ValueError):  # a module that was made in memory
            with_here = [*sys.path, str(Path.cwd())]
            spec = (
                PathFinder.find_spec(top, with_here)
                if _lies_only_here(top)
                else importlib.util.find_spec(top)
            )
            while spec:
                file, folders = spec.origin or file, list(spec.submodule_search_locations or ())
                spec = PathFinder.find_spec(parts.pop(0), folders) if parts else None
    if file is None:
        return None
    # An installed package is the same one in each of the user's environments.
    is_installed = any(Path(file).is_relative_to(folder) for folder in site.getsitepackages())
    return "an installed package" if is_installed else str(Path(file).resolve())


def _unpacked(parcel: Parcel) -> Code:
    by_name, whole = parcel
    try:
        return pickle.loads(by_name)
    except ModuleNotFoundError:
        if whole is None:
            raise
        return pickle.loads(whole)


def find(name: str, *kinds: type) -> Code:
    """What `name_for` was given, or else an importable subclass of one of `kinds`.

    A name from a stored file must have passed `config.trust.check`.
    """
    if name not in _handed_over and name in _received:
        # Not before now: it may refer to PARL, which only its user knows to load first.
        _handed_over[name] = _unpacked(_received[name])
    if name not in _handed_over or name in _looked_up:
        code = _imported(name)
        if not (isinstance(code, type) and issubclass(code, kinds)):
            raise UserError(f"{name} must be a subclass of {' or '.join(map(_public_name, kinds))}")
        _handed_over[name] = code
        _looked_up.add(name)
    return _handed_over[name]


def defined_here(name: str) -> Code | None:
    """None if it came from another process, which alone has the source of its script."""
    return None if name in _received else _handed_over.get(name)


def _public_name(kind: type) -> str:
    package = kind.__module__.partition(".")[0]
    return f"{'api' if package == 'parl_apps' else package}.{kind.__name__}"


def _packed(name: str) -> Parcel:
    if name in _received:
        return _received[name]
    code, whole = _handed_over[name], None
    try:
        by_name = cloudpickle.dumps(code)
    except (TypeError, pickle.PicklingError) as error:
        raise UserError(f"{name} cannot be sent to an actor ({error}); move it to a module") from None
    module = sys.modules.get(getattr(code, "func", code).__module__)
    if module and module.__name__ not in ("__main__", *cloudpickle.list_registry_pickle_by_value()):
        cloudpickle.register_pickle_by_value(module)
        with suppress(Exception):  # then every machine needs the module
            whole = cloudpickle.dumps(code)
        cloudpickle.unregister_pickle_by_value(module)
    return by_name, whole


def named_in(values: Iterable[object]) -> dict[str, Parcel]:
    """The code that these settings' values name, to be sent along with them to an actor."""
    names = (value.removeprefix("python:") for value in values if isinstance(value, str))
    return {name: _packed(name) for name in names if name in _handed_over or name in _received}


def receive(parcels: dict[str, Parcel]) -> None:
    _received.update({name: parcel for name, parcel in parcels.items() if name not in _handed_over})


def is_at_fault(error: BaseException) -> bool:
    """Whether it was raised under a user's class, whose own traceback then says more than we could."""
    modules = {getattr(code, "func", code).__module__ for code in _handed_over.values()}
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(frame.f_globals.get("__name__") in modules for frame in frames[1:])
