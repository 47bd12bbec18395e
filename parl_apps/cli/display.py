"""What the user sees while a command works: notes, warnings, and a bar or plain lines of progress."""

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING

from parl_apps.runtime.progress import IN_UPDATES, STARTING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Task

_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_FRAMES = 0.25
_LEAST_SECONDS = 1.0  # of work behind any estimate
_keep_stdout_clear = False


@cache
def _console(stderr: bool) -> "Console":
    from rich.console import Console  # slow to load, and --help needs none of it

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


def _describe(task: "Task", unit: str, note: str) -> str:
    """How far the work is, and how fast it has gone of late."""
    if note.startswith(IN_UPDATES):
        unit, note = IN_UPDATES.strip(), note.removeprefix(IN_UPDATES)
    parts = [f"{task.completed:,.0f}/{task.total:,.0f}", note]
    if task.speed and (task.elapsed or 0) >= _LEAST_SECONDS:
        parts.insert(1, f"{task.speed:,.0f} {unit}/s" if unit else "")
        parts.append(f"{timedelta(seconds=task.time_remaining or 0)} left")
    return "  ".join(filter(None, parts))


@contextmanager
def progress_display(title: str, unit: str = "") -> Iterator[Callable[[float, float, str], None]]:
    """A bar on a terminal; a plain line every few seconds when piped."""
    from rich.progress import BarColumn, Progress, TextColumn  # slow to load, and --help needs none of it

    console = _console(_keep_stdout_clear)
    bar = Progress(
        TextColumn(title, markup=False),
        BarColumn(20),
        TextColumn("{task.description}", markup=False),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=math.inf,  # all the samples that rich keeps: a sweep's may lie hours apart
    )
    bar.add_task("")
    (task,) = bar.tasks
    next_frame = 0.0
    next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def update(done: float, total: float, note: str) -> None:
        nonlocal next_frame, next_line
        now = time.monotonic()
        if now < next_frame:
            return
        next_frame = now + _SECONDS_BETWEEN_FRAMES
        if note == STARTING or done < task.completed:
            bar.reset(task.id, completed=int(done))
        bar.update(task.id, completed=done, total=total)
        text = _describe(task, unit, note)
        if console.is_terminal:
            bar.start()
            bar.update(task.id, description=text, refresh=True)
        elif now >= next_line:
            next_line = now + _SECONDS_BETWEEN_LINES
            say(f"{title}  {text}")

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
