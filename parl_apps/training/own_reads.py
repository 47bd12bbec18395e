"""Which settings a user's classes read. One that the stock code leaves idle may matter to them."""

import inspect
from collections.abc import Callable
from typing import Any

from parl_apps import user_code

_ALL_AT_ONCE = {"__dict__", "model_dump", "model_copy"}


def read_by_own_code(settings: Any, classes: list[str], try_them: Callable[[], None]) -> set[str]:
    """The fields that are read during `try_them`, in a call from the module of one of `classes`."""
    modules = {
        module
        for name in classes
        for module in (name.partition(":")[0], user_code.find(name, object).__module__)
    }
    kind: Any = type(settings)
    here, read = inspect.currentframe(), set[str]()

    def noting(self: Any, name: str) -> Any:
        reader = frame = inspect.currentframe().f_back  # type: ignore[union-attr]
        while frame not in (here, None) and frame.f_globals.get("__name__") not in modules:
            frame = frame.f_back
        if frame not in (here, None):
            read.update(kind.model_fields if frame is reader and name in _ALL_AT_ONCE else [name])
        return object.__getattribute__(self, name)

    kind.__getattribute__ = noting
    try:
        try_them()
    finally:
        del kind.__getattribute__
    return read
