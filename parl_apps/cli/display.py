"""What the user sees while a command works: notes, warnings, and a bar or plain lines of progress."""

import logging
import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from parl_apps.runtime.progress import STARTING

if TYPE_CHECKING:
    from rich.console import Console

_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_FRAMES = 0.25
_SPEED_WINDOW = 40
_LEAST_SECONDS = 1.0  # of work behind any estimate
_keep_stdout_clear = False


@cache
def _console(stderr: bool) -> "Console":
    from rich.console import Console

    # No markup: a path such as runs/[old] is text.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(text: str) -> None:
    _console(_keep_stdout_clear).print(text)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            say(record.getMessage())
        else:
            print(f"warning: {record.getMessage()}", file=sys.stderr, flush=True)


def show_notes(*, keep_stdout_clear: bool) -> None:
    """Print what the library logs. With `--json`, all of it goes to standard error."""
    global _keep_stdout_clear
    _keep_stdout_clear = keep_stdout_clear
    logger = logging.getLogger("parl_apps")
    logger.handlers, logger.propagate = [_Notes()], False
    logger.setLevel(logging.INFO)


class _Meter:
    """Words for how far the work is, and how fast it has gone of late."""

    def __init__(self, unit: str, steady: bool) -> None:
        self._unit, self._steady = unit, steady
        self._samples: deque[tuple[float, float]] = deque(maxlen=_SPEED_WINDOW)

    def describe(self, done: float, total: float, note: str) -> str:
        if note == STARTING or (self._samples and done < self._samples[-1][1]):
            self._samples.clear()
        if self._steady and len(self._samples) > 1:
            self._samples.pop()
        if note != STARTING:
            self._samples.append((time.monotonic(), done))
        (then, done_then), now = self._samples[0] if self._samples else (math.inf, 0), time.monotonic()
        speed = (done - done_then) / (now - then) if now - then >= _LEAST_SECONDS else 0.0
        parts = [f"{done:,.0f}/{total:,.0f}"]
        if speed and self._unit:
            parts.append(f"{speed:,.0f} {self._unit}/s")
        parts.append(note)
        if speed:
            parts.append(f"{timedelta(seconds=round((total - done) / speed))} left")
        return "  ".join(part for part in parts if part)


@contextmanager
def progress_display(
    title: str, unit: str = "", *, steady: bool = False
) -> Iterator[Callable[[float, float, str], None]]:
    """A bar on a terminal; a plain line every few seconds when piped.

    `steady` takes the speed since the start, for work that reports in leaps.
    """
    from rich.progress import BarColumn, Progress, TextColumn

    console, meter = _console(_keep_stdout_clear), _Meter(unit, steady)
    columns = (TextColumn(title, markup=False), BarColumn(20), TextColumn("{task.description}", markup=False))
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    row: Any = None
    next_frame = 0.0
    next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def update(done: float, total: float, note: str) -> None:
        nonlocal row, next_frame, next_line
        now = time.monotonic()
        if now < next_frame:
            return
        next_frame = now + _SECONDS_BETWEEN_FRAMES
        text = meter.describe(done, total, note)
        if console.is_terminal:
            if row is None:
                bar.start()
                row = bar.add_task(text)
            bar.update(row, completed=done, total=total, description=text, refresh=True)
        elif now >= next_line:
            next_line = now + _SECONDS_BETWEEN_LINES
            say(f"{title}  {text}")

    try:
        yield update
    finally:
        if row is not None:
            bar.stop()
