"""Kill a random process of a run, again and again, and check that nothing comes of it.

    python -m benchmarks.soak [--kills 50] [--seed 0] [--json]

The victim is any process that the run started, or the run itself, which is then resumed. After each kill the
run must write new metrics. In the end its weights, metrics and episodes must equal those of a run left alone,
and no process or temporary file may remain; a port cannot outlive its process.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.command import family, resident_mb, start, timed_run
from parl_apps.runs.metrics import read_metrics
from tests.short_runs import SHORT, flags, what_was_learned

HANG_SECONDS = 180
# Small buffers, so that they are full and turning over for most of the run.
SETTINGS = {
    "actors": 1,
    "envs_per_actor": 16,
    "round_steps": 64,
    "test_steps": 5000,
    "env_steps_per_update": 32,
}


def role(process: psutil.Process, command: psutil.Process) -> str:
    if process == command:
        return "learner"
    if any("libpaddle" in part.path for part in process.memory_maps()):
        return "actor"
    words = " ".join(process.cmdline())
    return "board" if "board_server" in words else "guard" if process.name() == "sh" else process.name()


class TroubledRun:
    def __init__(self, task: str, folder: Path, scratch: Path) -> None:
        self.folder, self.scratch, self.resumes = folder, scratch, 0
        self.seen: set[psutil.Process] = set()
        self.command = self.launch([*flags(task, **SETTINGS, steps=10**9), "--output", folder])

    def launch(self, arguments: list[Any]) -> psutil.Popen:
        return start(arguments, env={**os.environ, "TMPDIR": str(self.scratch)}, stderr=subprocess.DEVNULL)

    def wait_for_progress(self) -> float:
        """Until three new rows are written: one or two may come from a round that was already played."""
        began = time.time()
        while sum(row["unix_time"] > began for row in read_metrics(self.folder)[-3:]) < 3:
            if time.time() - began > HANG_SECONDS:
                self.command.kill()
                raise SystemExit(f"hung: {self.folder}")
            self.seen.update(family(self.command))
            if self.command.poll() is not None:
                self.command = self.launch(["resume", self.folder])
                self.resumes += 1
            time.sleep(0.2)
        return time.time() - began

    def kill_one(self, chance: random.Random) -> str:
        while True:
            victim = chance.choice(family(self.command))
            with suppress(psutil.NoSuchProcess):
                name = role(victim, self.command)
                victim.kill()
                return name

    def finish(self) -> int:
        self.seen.update(family(self.command))
        self.command.send_signal(signal.SIGTERM)
        self.command.wait(HANG_SECONDS)
        steps = int(read_metrics(self.folder)[-1]["env_steps"]) + 20_000
        self.launch(["resume", self.folder, "--steps", steps]).wait(HANG_SECONDS)
        return steps

    def strays(self) -> list[str]:
        time.sleep(2)
        left = [p for p in self.seen if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
        return [*map(str, left), *map(str, self.scratch.iterdir()), *map(str, self.folder.rglob("*.partial"))]


def soak(task: str, kills: int, chance: random.Random, root: Path) -> dict[str, Any]:
    (root / "tmp").mkdir(parents=True)
    run, victims, longest = TroubledRun(task, root / "troubled", root / "tmp"), Counter[str](), 0.0
    run.wait_for_progress()
    for _ in range(kills):
        time.sleep(chance.random())
        victims[run.kill_one(chance)] += 1
        longest = max(longest, run.wait_for_progress())
    steps = run.finish()

    memory_mb: list[float] = []

    def sample(command: psutil.Process) -> None:
        if (
            steps / 4
            < max((row["env_steps"] for row in read_metrics(root / "alone")), default=0)
            < 0.9 * steps
        ):
            memory_mb.append(resident_mb(family(command)))

    timed_run([*flags(task, **SETTINGS, steps=steps), "--no-board"], root / "alone", sample)
    return {
        "killed": dict(victims),
        "resumes": run.resumes,
        "longest_pause_seconds": round(longest, 1),
        "env_steps": steps,
        "identical": what_was_learned(run.folder) == what_was_learned(root / "alone"),
        "strays": run.strays(),
        "mb_once_full_and_at_the_end": [round(mb) for mb in memory_mb[:1] + memory_mb[-1:]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    chance, results = random.Random(args.seed), {}
    with tempfile.TemporaryDirectory() as scratch:
        for place, task in enumerate(SHORT):
            results[task] = soak(
                task, len(range(place, args.kills, len(SHORT))), chance, Path(scratch) / task
            )
            print(task, results[task], file=sys.stderr if args.json else sys.stdout, flush=True)
    if args.json:
        print(json.dumps(results))
    sys.exit(any(result["strays"] or not result["identical"] for result in results.values()))


if __name__ == "__main__":
    main()
