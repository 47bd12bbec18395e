"""Which stored names may become code. Whatever opens a run, a policy file or a certificate asks `check`.

What is trusted is one name, with its arguments and the file that it leads to. So a run may move, but a
stranger's cannot pass other arguments to a trusted class, or bring its own module of the same name.
"""

import hashlib
import inspect
import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from parl_apps import user_code
from parl_apps.envs.lookup import canonical_name, names_code
from parl_apps.envs.opponents import OWN_PREFIX, with_own_prefix_spelled
from parl_apps.envs.settings import GameSettings, typed
from parl_apps.errors import UserError
from parl_apps.settings import spelled_as_field

Result = TypeVar("Result")
_log = logging.getLogger(__name__)


class NamedCode(NamedTuple):
    name: str
    module: str = ""
    """A program has none: its name holds its path."""
    arguments: str = "{}"
    """As JSON."""

    @property
    def place(self) -> str | None:
        return user_code.place_of(self.module) if self.module else None

    def __str__(self) -> str:
        place = f" ({self.place!r})" if self.place else ""
        return f"{self.name!r}{place}" + (f" with {self.arguments}" if self.arguments != "{}" else "")


_is_told_to_trust = ContextVar("trust_code", default=False)
_accepted: dict[Path, NamedCode] = {}
"""By this process, which so goes on even where the store cannot be written."""


def _as_json(arguments: Any) -> str:
    """Alike from config.yaml, where every value is text, and from a policy file or a certificate."""
    return json.dumps(typed(arguments), sort_keys=True)


def in_game(values: Mapping[str, Any], settings: Any = GameSettings) -> list[NamedCode]:
    """`settings` is the class that will read `values`, and whose shorthands may also name the game."""
    keys = {
        "env",
        "env_args",
        "opponent",
        *(name for name, field in settings.model_fields.items() if field.exclude),
    }
    game = settings.by_field_name({key: values[key] for key in values if spelled_as_field(key) in keys})
    opponents = [code for name in game.get("opponent", ()) for code in in_policy_name(name)]
    if ":" not in (env := str(game.get("env"))) or not names_code(env):
        return opponents
    family, _, argument = (env := canonical_name(env)).partition(":")
    module = "" if family == "unity" else argument.partition(":")[0]
    return [NamedCode(env, module, _as_json(GameSettings.some_of(game, "env_args").env_args)), *opponents]


def in_policy_name(source: object) -> list[NamedCode]:
    name = with_own_prefix_spelled(str(source))
    return [NamedCode(name, name.split(":")[1])] if name.startswith(OWN_PREFIX) else []


def in_method(task_name: str, values: Mapping[str, Any], stock: Any) -> list[NamedCode]:
    """The user's task and classes. Their arguments are the settings that the class `stock` lacks."""
    names = [task_name] * (":" in task_name) + list(stock.code_named_in(values).values())
    declared = {key: value for key, value in values.items() if key not in stock.model_fields}
    return [NamedCode(name, name.partition(":")[0], _as_json(declared)) for name in names]


def in_run(task_name: str, values: Mapping[str, Any], stock: Any) -> list[NamedCode]:
    starts = [value for key, value in values.items() if spelled_as_field(key) == "init_from"]
    from_starts = [code for start in starts for code in in_policy_name(start)]
    return in_game(values, stock) + in_method(task_name, values, stock) + from_starts


def _entry(code: NamedCode, place: str | None) -> Path:
    """A file for each, so that runs which start together need no lock."""
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    store = (data if data.is_absolute() else Path.home() / ".local" / "share") / "parl-apps" / "trusted"
    return store / hashlib.sha256(json.dumps([*code, place]).encode()).hexdigest()


def _accept(named: Iterable[NamedCode]) -> dict[Path, NamedCode]:
    """Also for where the module is not at hand, and so cannot run: playing needs no Algorithm."""
    entries = {_entry(code, place): code for code in named for place in (code.place, None)}
    _accepted.update(entries)
    return entries


def remember(named: Iterable[NamedCode]) -> None:
    try:
        for entry, code in _accept(named).items():
            entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            entry.write_text(f"{code}\n", encoding="utf-8")
    except OSError as error:
        _log.warning("cannot record what you trust (%s), so later commands will need --trust-code", error)


def check(source: object, named: Iterable[NamedCode]) -> None:
    """Call before anything that `source` names is imported or started."""
    entries = {code: _entry(code, code.place) for code in named}
    unknown = [
        code for code, entry in entries.items() if entry not in _accepted and not os.access(entry, os.F_OK)
    ]
    if unknown and not _is_told_to_trust.get():
        raise UserError(
            f"{source} names code that you have not trusted: {'; '.join(map(str, unknown))}. "
            "It would run with all your rights. If you trust it, add --trust-code once"
        )
    remember(unknown)
    _accept(entries)


@contextmanager
def trusting(trust_code: bool) -> Iterator[None]:
    token = _is_told_to_trust.set(trust_code is True or _is_told_to_trust.get())
    try:
        yield
    finally:
        _is_told_to_trust.reset(token)


def takes_trust_code(call: Callable[..., Result]) -> Callable[..., Result]:
    """Gives a public call the keyword `trust_code`, which holds for all that the call opens."""

    @wraps(call)
    def with_keyword(*arguments: Any, trust_code: bool = False, **keywords: Any) -> Result:
        with trusting(trust_code):
            return call(*arguments, **keywords)

    own, keyword = inspect.signature(call), inspect.signature(with_keyword, follow_wrapped=False)
    parameters = sorted([*own.parameters.values(), keyword.parameters["trust_code"]], key=lambda p: p.kind)
    with_keyword.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    return with_keyword


def for_a_child() -> tuple[bool, set[NamedCode]]:
    """For `inherit`, in a process that trains for this one, perhaps on a machine with another store."""
    return _is_told_to_trust.get(), set(_accepted.values())


def inherit(trust_code: bool, named: Iterable[NamedCode]) -> None:
    _is_told_to_trust.set(trust_code)
    _accept(named)
