"""How work on an actor shows that it is not hung. Outside an actor nobody looks, so these cost nothing."""

import time
from collections.abc import Iterator, MutableSequence
from contextlib import contextmanager

SILENCE_SECONDS = 10.0

# The time of the last tick and the silence allowed after it. A job keeps these in memory shared with the
# process that watches it, because a hang that holds the GIL would silence any thread of its own.
_pulse: MutableSequence[float] = [0.0, SILENCE_SECONDS]


def tick() -> None:
    """Say that the work is advancing. Silence for `SILENCE_SECONDS` counts as a hang."""
    _pulse[0] = time.monotonic()


@contextmanager
def patience(seconds: float) -> Iterator[None]:
    """Allow `seconds` between ticks, for a step known to be slow. It never shortens an outer patience."""
    outer = _pulse[1]
    tick()
    _pulse[1] = max(seconds, outer)
    try:
        yield
    finally:
        tick()
        _pulse[1] = outer


def report_to(pulse: MutableSequence[float]) -> None:
    """Keep the pulse in `pulse` from now on."""
    global _pulse
    _pulse = pulse
