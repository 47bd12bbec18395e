"""An experiment: one job's seeds, each a run of its own in one folder."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from parl_apps.errors import RunError, UserError
from parl_apps.experiments.schedule import Job, ThisMachine, train_all
from parl_apps.runs.files import FORMAT_VERSION, whole_file
from parl_apps.runs.folder import RunFolder, check_output_is_free, new_folder, read_config
from parl_apps.settings import Count, Settings
from parl_apps.tasks.base.contract import Task
from parl_apps.training.launch import Launch
from parl_apps.training.own_code import check_code_is_kept
from parl_apps.training.plan import Plan, stored_settings
from parl_apps.training.resume import new_total

EXPERIMENT_FILE = "experiment.yaml"
MAX_SEEDS = 1000
_log = logging.getLogger(__name__)


class _Seed(Settings):
    seed: Count


def checked_seeds(seeds: Any) -> list[int]:
    if isinstance(seeds, str | int) or not 0 < len(seeds) <= MAX_SEEDS:
        raise UserError(f"seeds takes a list of 1 to {MAX_SEEDS} seeds")
    numbers = [_Seed.parse({"seed": seed}).seed for seed in seeds]
    if len(set(numbers)) < len(numbers):
        raise UserError("a seed is named twice, which would only repeat its run")
    return numbers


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
    numbers = checked_seeds(seeds)
    chosen_folder = None if output is None else Path(output).expanduser()
    check_output_is_free(chosen_folder)
    plan = Plan.new(task, config, flags)
    launch.free_slots(plan.settings.actors)
    shared = plan.settings.model_dump(mode="json")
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


def _listed_seeds(folder: Path) -> list[int]:
    path = folder / EXPERIMENT_FILE
    values = read_config(path)[1]
    try:
        seeds = checked_seeds(values.get("seeds") or [])
    except UserError as error:
        raise UserError(f"{path} is damaged: {error}") from None
    listed = {f"seed-{seed}" for seed in seeds}
    if missing := sorted(name for name in listed if not (folder / name).is_dir()):
        raise UserError(
            f"{path} lists a seed whose folder, {folder / missing[0]}, is gone; take it off the list"
        )
    if others := sorted(run.name for run in folder.glob("seed-*") if run.name not in listed):
        _log.warning("%s does not list %s, so that is left alone", path, ", ".join(others))
    return seeds


def finish_experiment(
    folder: Path,
    launch: Launch,
    steps: int | str | None = None,
    device: str | None = None,
    allow_code_change: bool = False,
    updates: int | str | None = None,
) -> dict[str, Any]:
    """Train each seed to its end. `steps` or `updates` is a new total for each."""
    runs = {seed: RunFolder.existing(folder / f"seed-{seed}") for seed in _listed_seeds(folder)}
    (task, stored), *_ = map(stored_settings, runs.values())  # each, so that none is refused only later
    total = new_total(stored, steps, updates)
    changes = total | ({} if device is None else {"device": device})
    plan = Plan.checked(task, stored.model_dump() | changes, resuming=True)
    for run in runs.values():
        if not allow_code_change and (total or not run.summary.exists()):
            check_code_is_kept(run.path, task.name, stored_settings(run)[1], plan.settings)
    options = {**changes, "cluster": launch.cluster, "key_file": launch.key_file}
    options["allow_code_change"] = allow_code_change
    jobs = [Job(run.path.name, run, plan, options, seed) for seed, run in runs.items()]
    machine = ThisMachine(launch.free_slots(plan.settings.actors))
    at_once = next((n for n in range(1, len(jobs)) if not machine.fits(jobs[: n + 1])), len(jobs))
    _log.info(
        "Game:     %s\nFolder:   %s\nSeeds:    %d, %d at a time", plan.spec.title, folder, len(jobs), at_once
    )
    how_to_go_on = launch.how_to_go_on(folder, total, plan.settings.device)
    if failures := train_all(jobs, machine, launch, folder, how_to_go_on):
        diverged = [name for name in failures if RunFolder(folder / name).divergence.exists()]
        others = [name for name in failures if name not in diverged]
        news = [f"{', '.join(diverged)} diverged, which `report` on {folder} counts"] * bool(diverged)
        news += [f"{', '.join(others)} did not finish; {how_to_go_on}"] * bool(others)
        raise RunError("\n".join(news))
    return {"experiment": str(folder), "runs": [run.read_summary() for run in runs.values()]}
