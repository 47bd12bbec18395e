"""How work on an actor shows that it is not hung. Outside an actor nobody looks, so these cost nothing."""

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

SILENCE_SECONDS = 10.0

# The time of the last tick and the silence allowed after it. A job keeps these in memory shared with the
# process that watches it, because a hang that holds the GIL would silence any thread of its own.
_pulse: Any = [0.0, math.inf]


def tick() -> None:
    """Say that the work is advancing. Silence for `SILENCE_SECONDS` counts as a hang."""
    _pulse[0] = time.monotonic()


def patience(seconds: float) -> AbstractContextManager[None]:
    """A `with` block in which a slow step may take `seconds` before it counts as a hang.

    It never shortens an outer patience.
    """
    return _allowing(max(seconds, _pulse[1]))


def watched() -> AbstractContextManager[None]:
    """The work inside must tick. Outside it a job is idle, and may be silent for ever."""
    return _allowing(SILENCE_SECONDS)


def report_to(pulse: Any) -> None:
    """Keep the pulse in `pulse`, an array of two floats, from now on."""
    global _pulse
    pulse[0], pulse[1] = _pulse
    _pulse = pulse


@contextmanager
def _allowing(seconds: float) -> Iterator[None]:
    outer = _pulse[1]
    tick()
    _pulse[1] = seconds
    try:
        yield
    finally:
        tick()
        _pulse[1] = outer
