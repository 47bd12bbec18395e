"""What the setting `opponent` holds: names, their labels in scores, and the networks behind them."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from os.path import exists, expanduser
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from parl_apps import user_code

STOCK, RIVAL, LEAGUE = "stock", "rival", "league"
SIDES = ("blue", "red")
"""The first army and the second where they are rivals, by their colours in a picture."""
ARMIES = ("allies", "enemies")
"""The same two, as a map names them."""
OWN_PREFIX, WITHOUT = "python:", "without:"
MAX_OPPONENTS = 64
_SHOWN_DIGITS = 8


class Network(NamedTuple):
    content: bytes
    """As `policies/opponent_networks.py` packs it."""
    code: tuple[str, ...]
    """The user's classes that it is built from."""


networks: dict[str, Network] = {}
"""Those at hand in this process, by checksum. Settings hold only that, and take these along to an actor."""


def _words(text: str) -> list[str]:
    """Names stand between spaces or commas, unless the whole is a path."""
    if exists(expanduser(text)):  # noqa: PTH110, PTH111 (these raise nothing, whatever the text)
        return [text]
    if "," in text and shlex.quote(text) == text:
        return [word for part in text.split(",") if part for word in _words(part)]
    try:
        words = shlex.split(text)
    except ValueError:
        return [text]
    return words if words == [text] or "'" in text else [each for word in words for each in _words(word)]


def _name(given: Any) -> Any:
    if isinstance(given, Path):  # so that a folder called `stock` stays one
        return str(given.expanduser().absolute())
    if isinstance(given, type) or (callable(given) and not hasattr(given, "reset")):
        return OWN_PREFIX + user_code.name_for(given)
    if not isinstance(given, str) and type(given).__module__ != "builtins":
        return OWN_PREFIX + user_code.name_for(user_code.Built(given))
    return given


def names_in(given: Any) -> list[Any]:
    """From Python, a class, a function or an object may stand for its name."""
    several = _words(given) if isinstance(given, str) else given
    names = [_name(each) for each in (several if isinstance(several, list | tuple) else [several])]
    return [_spelled(name) if isinstance(name, str) else name for name in names]


def with_own_prefix_spelled(name: str) -> str:
    """`Python: a:B` becomes `python:a:B`. What is trusted and what is imported must be read alike."""
    return OWN_PREFIX + name[len(OWN_PREFIX) :].strip() if name.lower().startswith(OWN_PREFIX) else name


def _spelled(name: str) -> str:
    is_a_word = name.lower() in (STOCK, RIVAL, LEAGUE) or name.lower().startswith(WITHOUT)
    return name.lower() if is_a_word else with_own_prefix_spelled(name)


def label_of(name: str, checksums: Mapping[str, str]) -> str:
    """A file is called by the end of its path and the start of its checksum, which tells two apart."""
    path = PurePath(name)
    if name not in checksums or not path.is_absolute():
        return name
    parts = [part for part in path.parts[1:] if part != "checkpoints"]
    n_parts = 1 + (path.parent.name == "checkpoints")
    n_parts += parts[-n_parts:][0].startswith("seed-")
    return f"{'/'.join(parts[-n_parts:]).removesuffix('.safetensors')}@{checksums[name][:_SHOWN_DIGITS]}"


def identity_of(names: Sequence[str], checksums: Mapping[str, str]) -> list[tuple[str, float]]:
    """Who they are and how often each is drawn, whatever their order and wherever their files lay."""
    counts = Counter(checksums.get(name, name) for name in names)
    return sorted((each, count / len(names)) for each, count in counts.items())


def in_words(labels: Sequence[str]) -> str:
    """What follows "against"."""
    left_out = sorted({label.removeprefix(WITHOUT) for label in labels if label.startswith(WITHOUT)})
    if left_out and (rest := [label for label in labels if not label.startswith(WITHOUT)]):
        return f"{in_words(rest)} without {' or '.join(left_out)}"
    counts = sorted(Counter(labels).items())
    if len(counts) == 1:
        known = {STOCK: "the stock AI", RIVAL: "its own rival", LEAGUE: "the league's scripts"}
        return known.get(labels[0], labels[0])
    *most, last = (label + f" ({count} shares)" * (count > 1) for label, count in counts)
    return f"a mix of {', '.join(most)} and {last}"
