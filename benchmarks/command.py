"""Running the real command, and watching all of its processes from outside."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import yaml

from benchmarks.record import ROOT
from parl_apps.errors import UserError
from parl_apps.nets.threads import THREADS_VARIABLE, n_cores
from parl_apps.runs.files import write_json
from parl_apps.runs.folder import RunFolder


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


def watched(
    arguments: Sequence[object], each_second: Callable[[psutil.Process], None] | None = None, **options: Any
) -> dict[str, float]:
    """The time from the launch of the command to its end, its processor time, and its peak memory."""
    launched, before, peak_mb = time.monotonic(), os.times(), 0.0
    command = start(arguments, **options)
    while True:
        with suppress(psutil.TimeoutExpired):
            command.wait(1)
            break
        peak_mb = max(peak_mb, resident_mb(family(command)))
        if each_second:
            each_second(command)
    if command.returncode:
        raise SystemExit(f"{arguments} exited with {command.returncode}")
    cpu_seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return {"seconds": time.monotonic() - launched, "cpu_seconds": cpu_seconds, "peak_mb": peak_mb}


def timed_run(
    arguments: Sequence[object],
    folder: Path,
    each_second: Callable[[psutil.Process], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train into `folder`. Returns the run's summary, with the command's costs."""
    costs = watched([*arguments, "--output", folder], each_second, **options)
    return json.loads((folder / "summary.json").read_bytes()) | costs


def _kept_run(folder: Path, arguments: Sequence[object]) -> dict[str, Any]:
    """A run that was stopped begins again, so that its costs are those of one command."""
    if not (figures := folder / "benchmark.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        write_json(figures, timed_run(arguments, folder, env=os.environ | {THREADS_VARIABLE: "1"}))
    return json.loads(figures.read_bytes())


def side_by_side(runs: dict[Path, Sequence[object]]) -> dict[Path, dict[str, Any]]:
    """`timed_run` for each folder that lacks its figures, on one thread and with a core for each."""
    with ProcessPoolExecutor(n_cores()) as pool:
        return dict(zip(runs, pool.map(_kept_run, runs, runs.values()), strict=True))


def add_sweep_flags(parser: ArgumentParser, seeds: list[int], maps: list[str] | None = None) -> None:
    parser.add_argument("--seeds", nargs="+", type=int, default=seeds)
    parser.add_argument("--maps", nargs="+", default=maps, metavar="MAP", help="only these of the sweep's")
    parser.add_argument("--steps", type=int, help="in place of the sweep's own")


def swept(
    name: str, args: Namespace, each_second: Callable[[psutil.Process], None] | None = None
) -> dict[str, dict[str, list[RunFolder]]]:
    """Trains what is left of a shipped sweep in FOLDER/runs. Returns its runs by map and algorithm."""
    content = yaml.safe_load((ROOT / "configs" / "sweeps" / f"{name}.yaml").read_bytes())
    games = {(g["env"] if isinstance(g, dict) else g).removeprefix("battle:"): g for g in content["games"]}
    maps, file, runs = args.maps or list(games), args.folder / f"{name}.yaml", args.folder / "runs"
    if unknown := set(maps) - set(games):
        raise UserError(f"the sweep {name} has no {', '.join(sorted(unknown))}; it has {', '.join(games)}")
    args.folder.mkdir(parents=True, exist_ok=True)
    file.write_text(yaml.safe_dump(content | {"games": [games[each] for each in maps], "seeds": args.seeds}))
    steps = ["--steps", args.steps] if args.steps else []
    watched(["sweep", file, *steps, "--no-board", "--output", runs], each_second)
    found: dict[str, dict[str, list[RunFolder]]] = {each: {} for each in maps}
    for seed in args.seeds:
        for summary in sorted(runs.glob(f"*/*/seed-{seed}/summary.json")):
            run = RunFolder(summary.parent)
            if (played := run.read_summary()["env"].removeprefix("battle:")) in found:
                found[played].setdefault(run.path.parent.name, []).append(run)
    return found
