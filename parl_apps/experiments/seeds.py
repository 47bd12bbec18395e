"""Creating an experiment folder, and training its runs as many at once as the machine allows."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cloudpickle
import psutil
import yaml

from parl_apps.errors import RunError, UserError
from parl_apps.runs.board import serve_board, with_its_neighbours
from parl_apps.runs.files import FORMAT_VERSION, whole_file
from parl_apps.runs.folder import RunFolder, check_output_is_free, new_folder, read_config
from parl_apps.runs.metrics import read_metrics
from parl_apps.runtime.children import Child
from parl_apps.tasks.contract import Task
from parl_apps.tasks.lookup import find_task
from parl_apps.training.interrupts import Interrupts, StopRequested
from parl_apps.training.launch import Launch
from parl_apps.training.memory import available_bytes
from parl_apps.training.plan import Plan

EXPERIMENT_FILE = "experiment.yaml"
MAX_SEEDS = 1000
_BYTES_BESIDE_THE_BUFFER = 1.5e9
_SECONDS_TO_SAVE = 600
_log = logging.getLogger(__name__)


def is_experiment(folder: str | Path) -> bool:
    return (Path(folder).expanduser() / EXPERIMENT_FILE).is_file()


def create_experiment(
    task: str | type[Task],
    seeds: Sequence[int | str],
    config: str | Path | None,
    output: str | Path | None,
    flags: Mapping[str, Any],
    launch: Launch,
) -> Path:
    """Every run's settings are written at once, so that `resume` can finish seeds that never began."""
    if "seed" in flags:
        raise UserError("give --seed or --seeds, not both")
    if not 0 < len(seeds) <= MAX_SEEDS:
        raise UserError(f"--seeds takes from 1 to {MAX_SEEDS} seeds")
    chosen_folder = None if output is None else Path(output).expanduser()
    check_output_is_free(chosen_folder)
    plan = Plan.new(task, config, flags)
    launch.free_slots(plan.settings.actors)
    shared = plan.settings.model_dump(mode="json")
    numbers = [plan.settings.parse({**shared, "seed": seed}).seed for seed in seeds]
    if len(set(numbers)) < len(numbers):
        raise UserError("--seeds names a seed twice, which would only repeat its run")

    folder = new_folder(chosen_folder, plan.label)
    for seed in numbers:
        (folder / f"seed-{seed}").mkdir()
        RunFolder(folder / f"seed-{seed}").write_config(plan.task.name, {**shared, "seed": seed})
    with whole_file(folder / EXPERIMENT_FILE) as file:
        yaml.safe_dump(
            {"format_version": FORMAT_VERSION, "task": plan.task.name, "seeds": numbers},
            file,
            encoding="utf-8",
        )
    return folder


def _runs_at_once(plan: Plan, launch: Launch) -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    # A learner fills a core; its one actor mostly waits for it.
    actors, free_slots = max(1, plan.settings.actors), launch.free_slots(plan.settings.actors)
    by_cores = cores // actors if free_slots is None else min(cores, free_slots // actors)
    by_memory = int(available_bytes() // (plan.memory_bytes + _BYTES_BESIDE_THE_BUFFER))
    return max(1, min(by_cores, by_memory))


def _start(run: RunFolder, plan: Plan, options: Mapping[str, Any]) -> Child:
    child = Child(
        [sys.executable, "-m", "parl_apps.experiments.seed_process"],
        stdin=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert child.stdin is not None
    with child.stdin:
        cloudpickle.dump((run.path, plan.settings, options), child.stdin)
    return child


def _steps_done(run: RunFolder, total: int) -> float:
    return min(total, max((row["env_steps"] for row in read_metrics(run.path)), default=0))


def _train_all(runs: list[RunFolder], plan: Plan, launch: Launch, changes: Mapping[str, Any]) -> list[str]:
    """Returns the names of the runs that failed. One seed's failure does not stop the others."""
    at_once = min(_runs_at_once(plan, launch), len(runs))
    _log.info("Seeds:    %d, %d at a time", len(runs), at_once)
    waiting, children, interrupts = list(runs), dict[RunFolder, Child](), Interrupts()
    options = {**changes, "cluster": launch.cluster, "key_file": launch.key_file}
    with interrupts.held_back():
        try:
            while (busy := sum(child.poll() is None for child in children.values())) or waiting:
                if waiting and busy < at_once:
                    run = waiting.pop(0)
                    children[run] = _start(run, plan, options)
                    continue
                if launch.progress:
                    steps = sum(_steps_done(run, plan.settings.steps) for run in children)
                    launch.progress(
                        steps, len(runs) * plan.settings.steps, f"{len(children) - busy} of {len(runs)} done"
                    )
                with interrupts.allowed():
                    time.sleep(0.5)
        finally:
            for child in children.values():
                child.terminate()  # all save at once
            for child in children.values():
                child.stop(_SECONDS_TO_SAVE)
    return [run.path.name for run, child in children.items() if child.returncode]


def finish_experiment(
    folder: Path, launch: Launch, steps: int | str | None = None, device: str | None = None
) -> dict[str, Any]:
    """Train each seed to its end. `steps` is a new total for each."""
    name, values = read_config(folder / EXPERIMENT_FILE)
    task = find_task(str(name))
    runs = [RunFolder.existing(folder / f"seed-{seed}") for seed in values.get("seeds", [])]
    if not runs:
        raise UserError(f"{folder / EXPERIMENT_FILE} lists no seeds")
    changes = {name: value for name, value in (("steps", steps), ("device", device)) if value is not None}
    plan = Plan.checked(task, task.settings.parse({**read_config(runs[0].config)[1], **changes}), None)
    how_to_go_on = launch.how_to_go_on(folder, steps)
    _log.info("Game:     %s\nFolder:   %s", plan.spec.title, folder)
    with ExitStack() as processes:
        if launch.board:
            _log.info("VisualDL: %s", processes.enter_context(serve_board(with_its_neighbours(folder))))
        try:
            failed = _train_all(runs, plan, launch, changes)
        except StopRequested:
            _log.warning("stopped, with every seed saved; %s", how_to_go_on)
            raise
    if failed:
        raise RunError(f"{', '.join(failed)} did not finish; {how_to_go_on}")
    return {"experiment": str(folder), "runs": [run.read_summary() for run in runs]}
