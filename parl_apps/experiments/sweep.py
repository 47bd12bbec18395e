"""`sweep` as one call: check every cell, train what is unfinished, and report."""

import logging
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from parl_apps.envs.settings import GameSettings
from parl_apps.errors import RunError, UserError
from parl_apps.experiments.schedule import Job, Place, ThisMachine, train_all
from parl_apps.experiments.seeds import checked_seeds
from parl_apps.experiments.sweep_file import MAX_RUNS, Cell, find_sweep, read_sweep
from parl_apps.policies.evaluate import Progress
from parl_apps.report.compare import ReportSettings, report_files
from parl_apps.runs.checkpoints import has_checkpoint
from parl_apps.runs.files import FORMAT_VERSION, check_version, read_json, whole_file, write_all, write_json
from parl_apps.runs.folder import RunFolder, check_output_is_free, exclusive, logs_root, new_folder
from parl_apps.tasks.base.lookup import method_name
from parl_apps.training.launch import Launch
from parl_apps.training.plan import Plan, stored_settings

SWEEP_FILE = "sweep.json"
MAX_SWEEP_FILE_BYTES = 16 * 2**20
_MAY_DIFFER = ("device", "court", "provenance")
_log = logging.getLogger(__name__)


@contextmanager
def _each_note_once() -> Iterator[None]:
    """Another project's file is accounted for once, and not for every game."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(seen)
        seen.add(record.getMessage())
        return len(seen) > count

    logger = logging.getLogger("parl_apps.training.plan")
    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)


def _presets_as_begun(cell: Cell, folder: Path, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """What presets and defaults gave to a cell that is laid out. It keeps that, whatever they give today."""
    runs = [RunFolder(config.parent) for config in sorted((folder / cell.folder).glob("seed-*/config.yaml"))]
    no_presets = {
        *str(chosen.get(str(cell.folder), "")).split(),
        *GameSettings.model_fields,
        "success_threshold",
        "provenance",
    }
    for run in sorted(runs, key=_has_begun, reverse=True):
        with suppress(UserError):  # It is laid out anew, or else refused later.
            task, settings = stored_settings(run)
            return settings.model_dump(exclude=no_presets) if task.name == cell.task else {}
    return {}


def _plan(cell: Cell, overrides: Mapping[str, Any], pinned: Mapping[str, Any]) -> Plan:
    try:
        plan = Plan.new(cell.task, cell.config, {**cell.flags, **overrides}, pinned)
    except UserError as error:
        raise UserError(f"{cell.label} on {cell.flags['env']}: {error}") from None
    if plan.settings.actors != 1 or "actors" in cell.flags or plan.spec.external:
        return plan
    # With a run on every core, a lone actor would only add processes. The result is the same.
    return replace(plan, settings=plan.settings.model_copy(update={"actors": 0}))


def _settings(job: Job) -> dict[str, Any]:
    return {**job.plan.settings.model_dump(mode="json"), "seed": job.seed}


def _has_begun(run: RunFolder) -> bool:
    return has_checkpoint(run.checkpoints) or run.summary.exists()


def _is_unfinished(job: Job) -> bool:
    """Refuses a folder that was trained with other settings. Only `steps` may have grown."""
    run, wanted = job.run, _settings(job)
    if not _has_begun(run):
        return True
    task, settings = stored_settings(run)
    stored, wanted = (
        {"task": task.name, **settings.model_dump(mode="json")},
        {"task": job.plan.task.name, **wanted},
    )
    may_grow = stored["steps"] < wanted["steps"] and not (stored["stop_when_solved"] or stored["episodes"])
    for name in wanted:
        if (
            stored.get(name) != wanted[name]
            and name not in _MAY_DIFFER
            and not (name == "steps" and may_grow)
        ):
            raise UserError(
                f"{run.path} was trained with {name}: {stored.get(name)}, but the sweep now gives "
                f"{wanted[name]}; put that back, move that folder away, or choose another --output"
            )
    job.options = {"device": wanted["device"]}
    if may_grow and not (run.summary.exists() and run.read_summary()["env_steps"] >= wanted["steps"]):
        job.options = {**job.options, "steps": wanted["steps"]}
        return True
    return not run.summary.exists()


def _lay_out(job: Job, label: str) -> None:
    job.run.path.mkdir(parents=True, exist_ok=True)
    if not _has_begun(job.run):
        job.run.write_config(job.plan.task.name, _settings(job))
    with whole_file(job.run.label) as file:
        file.write(f"{label}\n".encode())


def _read_record(folder: Path) -> dict[str, Any]:
    """Under `report` the names of its files, and under `chosen` the settings that each cell was given."""
    record: dict[str, Any] = {"format_version": FORMAT_VERSION, "report": [], "chosen": {}}
    if not (path := folder / SWEEP_FILE).exists():
        check_output_is_free(folder)
        return record
    content = read_json(path, MAX_SWEEP_FILE_BYTES)
    check_version(content.get("format_version"), path)
    sound = [name for name in ("report", "chosen") if isinstance(content.get(name), type(record[name]))]
    return record | {name: content[name] for name in sound}


def _write_report(folder: Path, jobs: Sequence[Job], record: dict[str, Any]) -> Path | None:
    """It replaces the one before, and leaves other files in that folder alone."""
    if not any(job.run.summary.exists() for job in jobs):
        return None
    files = report_files([job.run.path for job in jobs], ReportSettings(rank_by="last"))
    write_json(folder / SWEEP_FILE, record | {"report": list(files)})
    for name in record["report"]:
        (folder / "report" / Path(str(name)).name).unlink(missing_ok=True)
    write_all({folder / "report" / name: content for name, content in files.items()})
    return folder / "report"


def _place(cluster: str | None, key_file: str | Path | None) -> tuple[Place, str]:
    if not cluster:
        machine = ThisMachine()
        return machine, f"on {machine.cores} core(s)"
    from parl_apps.experiments.on_cluster import Cluster  # imports PARL

    machines = Cluster(cluster, key_file)
    return machines, f"on the {machines.slots} slot(s) of {cluster}"


def sweep(
    file: str | Path,
    output: str | Path | None = None,
    *,
    seeds: Sequence[int | str] | None = None,
    steps: int | str | None = None,
    check: bool = False,
    cluster: str | None = None,
    key_file: str | Path | None = None,
    board: bool = False,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Train whatever of a sweep, a file or a shipped one, is unfinished in `output`; then report on it.

    Returns the folders under `sweep` and `report`, and each run's summary under `runs`. With `check`,
    nothing is written, and `unfinished` names the runs that would be trained.
    """
    path = find_sweep(file)
    cells, listed_seeds = read_sweep(path)
    if len(cells) * len(seeds or listed_seeds) > MAX_RUNS:
        raise UserError(f"{path} makes more than the limit of {MAX_RUNS:,} runs")
    folder = logs_root() / f"sweep-{path.stem}" if output is None else Path(output).expanduser()
    record, (place, where) = _read_record(folder), _place(cluster, key_file)
    overrides = {} if steps is None else {"steps": steps}
    with _each_note_once():
        plans = [_plan(cell, overrides, _presets_as_begun(cell, folder, record["chosen"])) for cell in cells]
    methods = (method_name(plan.task.name, vars(plan.settings)) for plan in plans)
    names = list(map(Cell.label_for, cells, methods))
    # A seed at a time: a sweep that is cut short then has every cell, and the time left is well guessed.
    labels = {
        Job(name := f"{cell.folder}/seed-{seed}", RunFolder(folder / name), plan, seed=seed): label
        for seed in checked_seeds(listed_seeds if seeds is None else seeds)
        for cell, plan, label in zip(cells, plans, names, strict=True)
    }
    jobs = list(filter(_is_unfinished, labels))
    _log.info(
        "Sweep:    %d runs, of which %d to train, %s\nFolder:   %s", len(labels), len(jobs), where, folder
    )
    if check:
        return {"sweep": str(folder), "unfinished": [job.name for job in jobs]}

    again = {"--output": output, "--steps": steps, "--cluster": cluster, "--key-file": key_file}
    words = [word for flag, value in again.items() if value for word in (flag, value)]
    words += [] if seeds is None else ["--seeds", *seeds]
    how_to_go_on = "go on with: " + shlex.join(map(str, ["sweep", file, *words]))
    if not (folder / SWEEP_FILE).exists():
        write_json(new_folder(folder, "sweep") / SWEEP_FILE, record)
    record["chosen"] |= {
        str(cell.folder): " ".join(plan.chosen) for cell, plan in zip(cells, plans, strict=True)
    }
    with exclusive(folder):
        write_json(folder / SWEEP_FILE, record)
        for job, label in labels.items():
            _lay_out(job, label)
        try:
            failures = train_all(jobs, place, Launch(board=board, progress=progress), folder, how_to_go_on)
        except RunError as error:
            raise RunError(f"{error}\nEvery run's last checkpoint is kept; {how_to_go_on}") from None
        report = _write_report(folder, list(labels), record)
    if failures:
        listed = "".join(f"\n  {name}: {reason}" for name, reason in failures.items())
        rest = f"The report on the rest is {report / 'report.html'}" if report else "No run has finished"
        raise RunError(f"{len(failures)} of {len(labels)} runs failed:{listed}\n{rest}; {how_to_go_on}")
    return {"sweep": str(folder), "report": str(report), "runs": [job.run.read_summary() for job in labels]}
