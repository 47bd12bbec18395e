"""One file being read: what became of each of its keys, so that none is dropped in silence."""

import math
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from parl_apps.errors import UserError
from parl_apps.interop.pymarl.projects import project_of
from parl_apps.settings import spelled_as_field

_CHOICES = ("env", "runner", "learner", "mac", "agent", "mixer", "optimizer", "action_selector", "run")
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "null": None, "none": None, "~": None}


def typed(value: Any) -> Any:
    """YAML and flags reach us as text."""
    if isinstance(value, Mapping):
        return {name: typed(item) for name, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return int(value)
    with suppress(ValueError):
        if math.isfinite(number := float(value)):
            return int(number) if number.is_integer() else number
    return _WORDS.get(value.lower(), value) if value else None


def flat(values: Mapping[str, Any]) -> dict[str, Any]:
    """With the game's arguments as `env_args.NAME`, which is how their command lines name them."""
    keys: dict[str, Any] = {}
    for key, value in values.items():
        key = spelled_as_field(key)
        nested = key == "env_args" and isinstance(value, Mapping)
        for name, item in {f"{key}.{k}": v for k, v in value.items()}.items() if nested else [(key, value)]:
            is_a_choice = name in _CHOICES and isinstance(item, str) and ":" not in item
            item = typed(item.strip().lower() if is_a_choice else item)
            if name in keys and keys[name] != item:
                raise UserError(f"{name!r} is given twice; keep one")
            keys[name] = item
    return keys


def shown(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool | None) else str(value)[:60]


class Reading:
    def __init__(self, written: Mapping[str, Any], flags: Mapping[str, Any]) -> None:
        """`flags` are our settings that the command gives, which override the file."""
        self._flags = flags
        self.written, self.project = dict(written), project_of(written)
        defaults, qmix = self.project.defaults, self.project.qmix
        self._beneath = {**qmix, **defaults} if "learner" in written else {**defaults, **qmix}
        self.settings: dict[str, Any] = {}
        self.sources: dict[str, tuple[str, ...]] = {}
        """For each of our settings, the keys that decided it."""
        self.differences: list[str] = []
        """How the run will still differ from theirs."""
        self._accounted_for: set[str] = set()
        self._meaningless: list[str] = []
        self._refusals: list[str] = []

    def get(self, key: str, default: Any = None) -> Any:
        self._accounted_for.add(key)
        return self.written.get(key, self._beneath.get(key, default))

    def number(self, key: str) -> Any:
        value = self.get(key)
        if type(value) not in (int, float) or not 0 < value < 2**63:
            raise UserError(f"{key} must be a number above 0 (got {shown(value)!r})")
        return value

    def give(self, *keys: str, **settings: Any) -> None:
        """These settings of ours follow from those keys."""
        self._accounted_for.update(keys)
        self.settings |= settings
        self.sources |= dict.fromkeys(settings, keys)

    def copy(self, *keys: str, **renamed: str) -> None:
        """Under the same name, or as `ours="theirs"`. A key that has no value stays unset."""
        for name, key in ({key: key for key in keys} | renamed).items():
            if key in self.written or key in self._beneath:
                self.give(key, **{name: self.get(key)})

    def require(self, key: str, *allowed: Any, mend: str = "") -> None:
        """For a key that would change the result at any value but these."""
        self._accounted_for.add(key)
        if key in self.written and key not in self._flags and self.written[key] not in allowed:
            self.refuse(key, mend or f"here it can only be {' or '.join(map(shown, allowed))}")

    def refuse(self, key: str, reason: str) -> None:
        self._accounted_for.add(key)
        self._refusals.append(f"{key}: {shown(self.get(key))} ({reason})")

    def ignore(self, *keys: str) -> None:
        """For keys that cannot change what is learned."""
        self._meaningless += [key for key in keys if key in self.unread]
        self._accounted_for.update(keys)

    @property
    def unread(self) -> list[str]:
        return [key for key in self.written if key not in self._accounted_for]

    def check(self) -> None:
        if self._refusals:
            listed = "; ".join(self._refusals[:20])
            raise UserError(f"cannot honour {listed}; change or remove that")

    def account(self) -> str:
        """What was mapped, what the project's defaults filled in, and what has no meaning here."""
        mapped, filled = list[str](), list[str]()
        for name, keys in self.sources.items():
            written = [key for key in keys if key in self.written]
            if name not in self._flags and (written or self.settings[name] is not None):
                origin = f"{'+'.join(written)}\xa0->\xa0" if written and written != [name] else ""
                (mapped if written else filled).append(f"{origin}{name}={shown(self.settings[name])}")
        parts = {
            "mapped": mapped,
            f"as in {self.project.name}": filled,
            "overridden by flags": [name for name in self.sources if name in self._flags],
            "no meaning here": self._meaningless,
            "differs": ["; ".join(self.differences)] if self.differences else [],
        }
        lines = (f"{title}: {', '.join(items)}" for title, items in parts.items() if items)
        wrapped = (textwrap.fill(line, 110, initial_indent="  ", subsequent_indent="    ") for line in lines)
        return "\n".join(wrapped).replace("\xa0", " ")
