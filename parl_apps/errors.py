"""The two ways a command fails on purpose."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake the user can mend. The message names the cause and the mend; the command exits 2."""


class RunError(Exception):
    """Work that began well could not go on: a game died, a disk filled. The command exits 1."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> UserError:
    """The one-line error for a mistyped name, with the nearest valid one."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.0)
    hint = f"; did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    return UserError(f"unknown {kind} {name!r}{hint}")
