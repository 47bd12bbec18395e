"""The two ways a command fails on purpose, and the hints that go with them."""

import difflib
import re
import shlex
import sys
from collections.abc import Iterable

_MOST_LISTED = 100


class UserError(Exception):
    """A mistake the user can mend. The message names the cause and the mend; the command exits 2."""


class RunError(Exception):
    """Work that began well could not go on: a game died, a disk filled. The command exits 1."""


def pip_command(*arguments: str) -> str:
    """A bare `pip` would reach another environment than the one that `run.sh` made."""
    return shlex.join([sys.executable, "-m", "pip", *arguments])


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def near_miss(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that `name` mistypes, or else the only one that it shortens by whole words."""
    words = _words(name)
    typed = "".join(words)
    letters = {candidate: "".join(_words(candidate)) for candidate in valid}
    n_slips = sum(len(typed) >= length for length in (2, 8, 16))
    as_long = {meant: each for each, meant in letters.items() if abs(len(meant) - len(typed)) <= n_slips}
    # Each slip costs a letter's share of the likeness. Among equals difflib takes the last: a game's newest.
    if len(typed) <= 2:  # Half of so short a name must be right, and its first letter says most.
        as_long = {meant: each for meant, each in as_long.items() if meant[:1] == typed[:1]}
    if near := difflib.get_close_matches(typed, as_long, 1, cutoff=0.99 - n_slips / max(2, len(typed))):
        return as_long[near[0]]
    longer = [candidate for candidate in letters if words and set(words) <= set(_words(candidate))]
    return longer[0] if len(longer) == 1 else None


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> UserError:
    """The one-line error for a name that is not among `valid`: the near miss, or else the choices."""
    choices, name = list(dict.fromkeys(valid)), name[:200]
    if meant := near_miss(name, choices):
        return UserError(f"unknown {kind} {name!r}; did you mean {meant!r}?")
    listed = ", ".join(choices)
    if len(choices) > _MOST_LISTED:
        by_likeness = difflib.get_close_matches(name, choices, 20, cutoff=0)
        listed = f"{', '.join(by_likeness)} and {len(choices) - 20:,} more"
    return UserError(f"unknown {kind} {name!r}" + (f"; choose from {listed}" if choices else ""))
