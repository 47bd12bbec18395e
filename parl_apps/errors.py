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


def _slips(typed: str, meant: str) -> int:
    """Letters added, dropped, changed or swapped with their neighbour."""
    rows = [list(range(len(meant) + 1))]
    for i, letter in enumerate(typed):
        row = [i + 1]
        for j, other in enumerate(meant):
            row.append(min(row[j] + 1, rows[i][j + 1] + 1, rows[i][j] + (letter != other)))
            if i and j and (typed[i - 1], letter) == (other, meant[j - 1]):
                row[-1] = min(row[-1], rows[i - 1][j - 1] + 1)
        rows.append(row)
    return rows[-1][-1]


def _likeness(typed: str, meant: str) -> float:
    return difflib.SequenceMatcher(None, typed, meant).ratio()


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def near_miss(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that `name` mistypes, or else the only one that it shortens by whole words."""
    words = _words(name)
    typed = "".join(words)
    letters = {candidate: "".join(_words(candidate)) for candidate in valid}
    allowed = sum(len(typed) >= length for length in (2, 8, 16))
    slips = {
        candidate: _slips(typed, meant)
        for candidate, meant in letters.items()
        if abs(len(meant) - len(typed)) <= allowed and (len(typed) > 2 or meant[:1] == typed[:1])
    }
    if near := [candidate for candidate, count in slips.items() if count <= allowed]:
        # Among equals the last, which of a game's versions is the newest.
        return max(near, key=lambda each: (-slips[each], _likeness(name, each), each))
    longer = [candidate for candidate in letters if words and set(words) <= set(_words(candidate))]
    return longer[0] if len(longer) == 1 else None


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> UserError:
    """The one-line error for a name that is not among `valid`: the near miss, or else the choices."""
    choices, name = list(dict.fromkeys(valid)), name[:200]
    if meant := near_miss(name, choices):
        return UserError(f"unknown {kind} {name!r}; did you mean {meant!r}?")
    listed = ", ".join(choices)
    if len(choices) > _MOST_LISTED:
        by_likeness = sorted(choices, key=lambda each: -_likeness(name, each))
        listed = f"{', '.join(by_likeness[:20])} and {len(choices) - 20:,} more"
    return UserError(f"unknown {kind} {name!r}" + (f"; choose from {listed}" if choices else ""))
