"""Running the real command, and watching all of its processes from outside."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from parl_apps.runs.metrics import read_metrics


@contextmanager
def temporary_trust() -> Iterator[None]:
    """For a benchmark that trains on named code, which must not enter the user's own store of trust."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, XDG_DATA_HOME=folder):
        yield


def start(arguments: Sequence[object], **options: Any) -> psutil.Popen:
    command = [sys.executable, "-m", "parl_apps", *map(str, arguments)]
    return psutil.Popen(command, **{"stdout": subprocess.DEVNULL, **options})


def family(command: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [command, *command.children(recursive=True)]
    return []


def resident_mb(processes: Sequence[psutil.Process]) -> float:
    """Shared libraries count once for each process, so this is more than the machine really gives up."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 1e6


def timed_run(
    arguments: Sequence[object],
    folder: Path,
    each_second: Callable[[psutil.Process], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train into `folder`. Every time counts from the launch of the command."""
    launched, peak_mb = time.time(), 0.0
    command = start([*arguments, "--output", folder], **options)
    while True:
        with suppress(psutil.TimeoutExpired):
            command.wait(1)
            break
        peak_mb = max(peak_mb, resident_mb(family(command)))
        if each_second:
            each_second(command)
    seconds = time.time() - launched
    if command.returncode:
        raise SystemExit(f"{arguments} exited with {command.returncode}")
    summary = json.loads((folder / "summary.json").read_bytes())
    first_row, solved = read_metrics(folder)[0], summary["solved_at"]
    before_the_runs_clock = first_row["unix_time"] - first_row["wall_seconds"] - launched
    return {
        "command_seconds": round(seconds, 1),
        "first_update_seconds": round(before_the_runs_clock + summary["first_update_seconds"], 1),
        "solved_seconds": solved and round(before_the_runs_clock + solved["wall_seconds"], 1),
        "solved_steps": solved and solved["env_steps"],
        "solved_episode": solved and solved["episode"],
        "env_steps": summary["env_steps"],
        "peak_mb": round(peak_mb),
        "saving_share": round(summary["save_seconds"] / seconds, 4),
        "final": {name: round(value, 3) for name, value in summary["final"].items() if type(value) is float},
    }
