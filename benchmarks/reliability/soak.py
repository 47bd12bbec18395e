"""Send a random signal to a random process of a run, again and again, and check that nothing comes of it.

    python -m benchmarks.reliability.soak [--tasks NAME ...] [--kills 300] [--seed 0] [--json]

The victim is any process that the run started, or the run itself, which is then resumed. After each, the
run must write new metrics. One that asks the run to stop must lose nothing and print no traceback; for the
run itself, SIGPIPE stands for closing its output. In the end its weights, metrics and episodes must equal
those of a run left alone, and no process or temporary file may remain; a port cannot outlive its process.
"""

import argparse
import json
import os
import random
import resource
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
from parl_apps.runs.checkpoints import find_checkpoint
from parl_apps.runs.metrics import read_metrics
from parl_apps.runtime.signals import STOP_SIGNALS
from tests.short_runs import SHORT, flags, what_was_learned

HANG_SECONDS = 180
COMPILING_SECONDS = 900
SAVING = (*STOP_SIGNALS, signal.SIGPIPE)
SIGNALS = (*SAVING, signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGSTOP)
# Small buffers, so that they are full and turning over for most of the run.
SETTINGS = {
    "actors": 1,
    "envs_per_actor": 16,
    "round_steps": 64,
    "test_steps": 900,
    "env_steps_per_update": 128,
}


def command_for(task: str, steps: int) -> list[str]:
    """The two runs are given different totals, so a schedule that followed the total would set them apart."""
    settings = {name: value for name, value in SETTINGS.items() if name in SHORT[task]}
    return flags(task, **settings, steps=steps, lr_anneal_steps=10**6)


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
        self.errors = folder.with_name("errors.txt")
        self.seen: set[psutil.Process] = set()
        self.faults: list[str] = []
        self.command = self.launch([*command_for(task, 10**9), "--output", folder])

    def launch(self, arguments: list[Any]) -> psutil.Popen:
        with self.errors.open("w") as errors:
            environment = {**os.environ, "TMPDIR": str(self.scratch)}
            return start(arguments, env=environment, stdout=subprocess.PIPE, stderr=errors)

    def resume(self) -> None:
        self.command.stdout.close()
        self.resumes += 1
        # The board is slow to start, and only there to be killed.
        self.command = self.launch(["resume", self.folder, *["--no-board"] * (self.resumes % 3 > 0)])

    def wait_for_progress(self, patience: float = HANG_SECONDS) -> float:
        """Until three new rows are written: one or two may come from a round that was already played."""
        began = time.time()
        while sum(row["unix_time"] > began for row in read_metrics(self.folder)[-3:]) < 3:
            if time.time() - began > patience:
                self.command.kill()
                raise SystemExit(f"hung: {self.folder}\n{self.errors.read_text()}")
            if self.command.poll() is not None:
                self.faults.append(f"it ended unasked: {self.errors.read_text()[-300:]}")
                self.resume()
            time.sleep(0.25)
        self.seen.update(family(self.command))
        return time.time() - began

    def harm_one(self, chance: random.Random) -> tuple[str, str]:
        """Returns the victim's role and the signal's name."""
        while True:
            number = signal.SIGKILL if chance.random() < 0.25 else chance.choice(SIGNALS)
            victim = self.command if chance.random() < 0.1 else chance.choice(family(self.command))
            with suppress(psutil.NoSuchProcess):
                name = role(victim, self.command)
                if name == "learner" and number != signal.SIGSTOP:
                    self.end_learner(number, chance)
                else:
                    victim.send_signal(number)
                if number == signal.SIGSTOP:
                    time.sleep(chance.random())
                    victim.send_signal(signal.SIGCONT)
                return name, number.name

    def end_learner(self, number: signal.Signals, chance: random.Random) -> None:
        self.send_and_wait(number)
        if number in SAVING:
            saved = find_checkpoint(self.folder / "checkpoints")[0]
            if not saved or saved["run"]["rows"] != read_metrics(self.folder):
                self.faults.append(f"{number.name} lost work")
        self.resume()
        if number != signal.SIGPIPE and chance.random() < 0.3:  # and once more, while it starts
            cpu_seconds = chance.uniform(0.2, 3)  # before that, Python itself is still starting
            while self.command.poll() is None and sum(self.command.cpu_times()[:2]) < cpu_seconds:
                time.sleep(0.05)
            self.send_and_wait(number)
            self.resume()

    def send_and_wait(self, number: signal.Signals) -> None:
        self.seen.update(family(self.command))
        said_before = len(self.errors.read_text())
        if number == signal.SIGPIPE:
            self.command.stdout.close()
        else:
            self.command.send_signal(number)
        status = self.command.wait(HANG_SECONDS)
        said = self.errors.read_text()[said_before:]
        if number in SAVING and (status not in (128 + number, -number) or "Traceback" in said):
            self.faults.append(f"{number.name} gave status {status}: {said[-300:]}")

    def finish(self) -> int:
        self.seen.update(family(self.command))
        self.command.send_signal(signal.SIGTERM)
        self.command.wait(HANG_SECONDS)
        steps = int(read_metrics(self.folder)[-1]["env_steps"]) + 10_000
        self.launch(["resume", self.folder, "--steps", steps]).wait(HANG_SECONDS)
        return steps

    def strays(self) -> list[str]:
        time.sleep(2)
        left = [p for p in self.seen if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
        return [*map(str, left), *map(str, self.scratch.iterdir()), *map(str, self.folder.rglob("*.partial"))]


def soak(task: str, kills: int, chance: random.Random, root: Path) -> dict[str, Any]:
    (root / "tmp").mkdir(parents=True)
    run, longest = TroubledRun(task, root / "troubled", root / "tmp"), 0.0
    harms: list[tuple[str, str]] = []
    run.wait_for_progress(COMPILING_SECONDS)
    for _ in range(kills):
        time.sleep(chance.random() / 4)
        harms.append(run.harm_one(chance))
        longest = max(longest, run.wait_for_progress())
        print(task, len(harms), *harms[-1], f"{len(run.faults)} faults", *run.faults[-1:], file=sys.stderr)
    steps = run.finish()

    memory_mb: list[float] = []

    def sample(command: psutil.Process) -> None:
        if (
            steps / 4
            < max((row["env_steps"] for row in read_metrics(root / "alone")), default=0)
            < 0.9 * steps
        ):
            memory_mb.append(resident_mb(family(command)))

    timed_run([*command_for(task, steps), "--no-board"], root / "alone", sample)
    return {
        "victims": dict(Counter(name for name, _ in harms)),
        "signals": dict(Counter(name for _, name in harms)),
        "faults": run.faults,
        "resumes": run.resumes,
        "longest_pause_seconds": round(longest, 1),
        "env_steps": steps,
        "identical": what_was_learned(run.folder) == what_was_learned(root / "alone"),
        "strays": run.strays(),
        "mb_once_full_and_at_the_end": [round(mb) for mb in memory_mb[:1] + memory_mb[-1:]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", choices=list(SHORT), default=list(SHORT))
    parser.add_argument("--kills", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for number in STOP_SIGNALS:  # a shell's background job would hand some on as ignored
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    chance, results = random.Random(args.seed), {}
    with tempfile.TemporaryDirectory() as scratch:
        for place, task in enumerate(args.tasks):
            results[task] = soak(
                task, len(range(place, args.kills, len(args.tasks))), chance, Path(scratch) / task
            )
            print(task, results[task], file=sys.stderr if args.json else sys.stdout, flush=True)
    if args.json:
        print(json.dumps(results))
    sys.exit(
        any(result["faults"] or result["strays"] or not result["identical"] for result in results.values())
    )


if __name__ == "__main__":
    main()
