"""What another program said before it failed."""

from pathlib import Path

_LINES, _MAX_CHARACTERS = 3, 400


def last_words(log: Path) -> str:
    """The end of a log, as a clause to append to a one-line error; empty if there is none."""
    lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
    ending = " | ".join(" ".join(line.split()) for line in lines[-_LINES:])[-_MAX_CHARACTERS:]
    return f" (its log ends: {ending})" if ending else ""
