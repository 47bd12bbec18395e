"""`sweep` as one call: check every cell, train what is unfinished, and report."""

import glob
import logging
import math
import os
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from parl_apps.config import trust
from parl_apps.config.schema import TrainSettings
from parl_apps.envs.lookup import map_file
from parl_apps.envs.opponents import identity_of
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import RunError, UserError
from parl_apps.experiments.schedule import Job, Place, ThisMachine, train_all
from parl_apps.experiments.seeds import checked_seeds
from parl_apps.experiments.sweep_file import MAX_RUNS, Cell, find_sweep, read_sweep
from parl_apps.policies.evaluate import Progress
from parl_apps.policies.opponents import is_a_path
from parl_apps.report.compare import ReportSettings, report_files
from parl_apps.report.published import method_label
from parl_apps.runs.checkpoints import has_checkpoint
from parl_apps.runs.files import whole_file, write_all, write_json
from parl_apps.runs.folder import RunFolder, check_output_is_free, exclusive, logs_root, new_folder
from parl_apps.runs.migrations import as_the_sweep_meant
from parl_apps.runs.sweep_record import SWEEP_FILE, read_record
from parl_apps.settings import read_yaml
from parl_apps.training.chosen import chosen_values
from parl_apps.training.launch import Launch
from parl_apps.training.own_code import check_code_is_kept
from parl_apps.training.plan import Plan, stored_settings

_MAY_DIFFER = ("seed", "device", "court", "provenance", "code", "stretches")
_NEVER_FROM_PRESETS = {*GameSettings.model_fields, "success_threshold", "provenance"} - {"sides", "court"}
"""A cell keeps the sides and the court that it began with, as it does a preset's values."""
_log = logging.getLogger(__name__)


@contextmanager
def _each_note_once() -> Iterator[None]:
    """Another project's file is accounted for once, and not for every game."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        count = len(seen)
        seen.add(record.getMessage())
        return len(seen) > count

    with ExitStack() as filters:
        for speaker in (chosen_values, Plan):
            logger = logging.getLogger(speaker.__module__)
            logger.addFilter(is_new)
            filters.callback(logger.removeFilter, is_new)
        yield


def _runs_in(cell_folder: Path) -> list[RunFolder]:
    """Those that have begun come first."""
    runs = [RunFolder(config.parent) for config in sorted(cell_folder.glob("seed-*/config.yaml"))]
    return sorted(runs, key=_has_begun, reverse=True)


def _as_begun(cell: Cell, folder: Path) -> dict[str, Any]:
    """The settings of a cell that is laid out."""
    for run in _runs_in(folder / cell.folder):
        with suppress(UserError):  # It is laid out anew, or else refused later.
            task, settings = stored_settings(run)
            return settings.model_dump() if task.name == cell.task else {}
    return {}


def _in_its_folder(cell: Cell, folder: Path, taken: Collection[Path]) -> Cell:
    """A map's file may be named by another path than the one that its folder was named for."""
    if (folder / cell.folder).exists() or not (path := map_file(cell.flags["env"])):
        return cell
    ending = "".join(cell.folder.parent.name.partition(path.name)[1:])
    for game in sorted(folder.glob(f"battle-*{glob.escape(ending)}")):
        moved = replace(cell, folder=Path(game.name, cell.folder.name))
        begun = {} if moved.folder in taken or not ending else _as_begun(moved, folder)
        if (
            begun
            and Path(begun["env"]).name == path.name
            and begun["facts"]["map_content"] == read_yaml(path)
        ):
            return moved
    return cell


def _opponents_as_begun(flags: Mapping[str, Any], begun: Mapping[str, Any]) -> dict[str, Any]:
    """Its seeds all meet the networks that the first one kept, whatever has become of their files."""
    if not (kept := begun and begun["facts"]["opponents"]):
        return {}

    def as_stored(name: str) -> str:
        """A file that is gone no longer shows which folder its path starts from."""
        is_gone = is_a_path(name) and not Path(name).expanduser().exists()
        tail = os.path.normpath(name).lstrip("./")
        return next((each for each in kept if is_gone and each.endswith(f"/{tail}")), name)

    named = {"opponent": list(map(as_stored, flags["opponent"]))} if "opponent" in flags else {}
    return named | {"facts": {"opponents": kept}}


def _plan(cell: Cell, overrides: Mapping[str, Any], folder: Path, record: dict[str, Any]) -> Plan:
    """A cell keeps what presets and defaults gave it when it began, whatever they give today."""
    begun, flags = _as_begun(cell, folder), {**cell.flags, **overrides}
    flags |= _opponents_as_begun(flags, begun)
    no_presets = {*str(record["chosen"].get(str(cell.folder), "")).split(), *_NEVER_FROM_PRESETS}
    pinned = {name: value for name, value in begun.items() if name not in no_presets}
    shared = [name for (_, name), reason in cell.shared.items() if reason is None]
    plan = Plan.new(cell.task, cell.config, flags, pinned, shared)
    if kept := as_the_sweep_meant(record, flags, vars(plan.settings), begun):
        plan = Plan.new(cell.task, cell.config, flags | kept, pinned, shared)
    if plan.settings.actors != 1 or "actors" in cell.flags or plan.spec.external:
        return plan
    # With a run on every core, a lone actor would only add processes. The result is the same.
    return replace(plan, settings=plan.settings.model_copy(update={"actors": 0}))


def _planned(
    cells: Sequence[Cell], overrides: Mapping[str, Any], folder: Path, record: dict[str, Any]
) -> list[tuple[Cell, Plan]]:
    planned, taken = [], {cell.folder for cell in cells}
    with _each_note_once():
        for cell in cells:
            try:
                for name in overrides.keys() & cell.axes:
                    raise UserError(
                        f"--{name} would override the {name} in its label; drop that, or the list"
                    )
                cell = _in_its_folder(cell, folder, taken)
                taken.add(cell.folder)
                planned.append((cell, _plan(cell, overrides, folder, record)))
            except UserError as error:
                raise UserError(f"{cell.label} on {cell.flags['env']}: {error}") from None
    _check_offline_cells_differ(planned)
    return planned


def _check_offline_cells_differ(planned: Sequence[tuple[Cell, Plan]]) -> None:
    """The preset for datasets chooses a mixer, so `qmix` may not be the algorithm that it looks like."""
    first_with: dict[str, Cell] = {}
    for cell, plan in planned:
        settings: Any = plan.settings
        first = first_with.setdefault(settings.model_dump_json(exclude={"provenance"}), cell)
        if settings.facts.data and first is not cell:
            raise UserError(
                f"{first.label} and {cell.label} are the same run on {settings.dataset}, with the mixer "
                f"{settings.mixer}; drop one, or tell them apart, as in `qmix: {{mixer: qmix}}`"
            )


def _check_shared_settings(planned: Sequence[tuple[Cell, Plan]], path: Path) -> None:
    """Each must have its effect in some cell."""
    reasons: dict[tuple[str, str], list[str | None]] = {}
    for cell, plan in planned:
        for (place, name), reason in cell.shared.items():
            idle = f"it has none {plan.idle[name]}" if name in plan.idle else None
            reasons.setdefault((place, name), []).append(reason or idle)
    for (place, name), found in reasons.items():
        if all(found):
            raise UserError(f"{path}: {name}, given for {place}, has an effect in no cell: {found[0]}")


def _settings(job: Job) -> dict[str, Any]:
    return {**job.plan.settings.model_dump(mode="json"), "seed": job.seed}


def _has_begun(run: RunFolder) -> bool:
    return has_checkpoint(run.checkpoints) or run.summary.exists()


def _compared(task: str, settings: TrainSettings) -> dict[str, Any]:
    values = {"task": task, **settings.model_dump(mode="json")}
    values |= values.pop("facts")
    values["opponent"] = identity_of(settings.opponent, values.pop("opponents"))
    if values["map_content"]:  # wherever its file lies
        del values["env"]
    if values["data"]:  # likewise
        del values["dataset"]
    if "lr_anneal_steps" not in settings.provenance.given:  # it follows `steps`
        values["lr_anneal_steps"] = values["lr_anneal_steps"] and "the run's length"
    return values


def _check_cell(cell: Cell, plan: Plan, folder: Path, allow_code_change: bool) -> None:
    """Refuses one of which any seed was trained otherwise. Only its length may have grown."""
    wanted, unit = _compared(plan.task.name, plan.settings), plan.settings.run_length.unit
    for run in filter(_has_begun, _runs_in(folder / cell.folder)):
        task, settings = stored_settings(run)
        stored = _compared(task.name, settings)
        may_grow = stored.get(unit, math.inf) < wanted[unit] and not (
            stored["stop_when_solved"] or stored["episodes"]
        )
        free = {*_MAY_DIFFER, *plan.idle, *[unit] * may_grow}
        if settings.lr_anneal_steps == plan.settings.lr_anneal_steps:
            free.add("lr_anneal_steps")
        for name in wanted:
            if stored.get(name) != wanted[name] and name not in free:
                raise UserError(
                    f"{run.path} was trained with {name}: {stored.get(name)}, but the sweep now gives "
                    f"{wanted[name]}; put that back, move that folder away, or choose another --output"
                )
        if not allow_code_change:
            check_code_is_kept(run.path, task.name, settings, plan.settings)


def _is_unfinished(job: Job, allow_code_change: bool) -> bool:
    """A run that diverged has ended: it would only do so again."""
    run, wanted = job.run, job.plan.settings
    if not _has_begun(run):
        return True
    job.options = {"device": wanted.device, "allow_code_change": allow_code_change}
    if run.divergence.exists():
        return False
    axis, unit, total, _ = wanted.run_length
    done = run.read_summary()[axis] if run.summary.exists() else 0
    if max(done, stored_settings(run)[1].run_length.total) < total:
        job.options = {**job.options, unit: total}
        return True
    return not run.summary.exists()


def _lay_out(job: Job, label: str) -> None:
    job.run.path.mkdir(parents=True, exist_ok=True)
    if not _has_begun(job.run):
        job.run.write_config(job.plan.task.name, _settings(job))
    with whole_file(job.run.label) as file:
        file.write(f"{label}\n".encode())


def _remove_report(folder: Path, names: Sequence[Any]) -> None:
    """Whatever the stored names say, nothing outside `folder` is touched."""
    root = folder.resolve()
    for path in (folder / str(name) for name in names):
        parent = path.parent.resolve()
        if parent.is_relative_to(root) and path.is_file():
            path.unlink()
            while parent != root and not any(parent.iterdir()):
                parent.rmdir()
                parent = parent.parent


def _write_report(folder: Path, jobs: Sequence[Job], record: dict[str, Any]) -> Path | None:
    """It replaces the one before, and leaves other files in that folder alone."""
    if not any(job.run.summary.exists() or job.run.divergence.exists() for job in jobs):
        return None
    files = report_files([job.run.path for job in jobs], ReportSettings(rank_by="last", folders=True))
    write_json(folder / SWEEP_FILE, record | {"report": list(files)})
    _remove_report(folder / "report", record["report"])
    write_all({folder / "report" / name: content for name, content in files.items()})
    return folder / "report"


def _place(cluster: str | None, key_file: str | Path | None) -> tuple[Place, str]:
    if not cluster:
        machine = ThisMachine()
        return machine, f"on {machine.cores} core(s)"
    from parl_apps.experiments.on_cluster import Cluster  # imports PARL

    machines = Cluster(cluster, key_file)
    return machines, f"on the {machines.slots} slot(s) of {cluster}"


@trust.takes_trust_code
def sweep(
    file: str | Path,
    output: str | Path | None = None,
    *,
    seeds: Sequence[int | str] | None = None,
    steps: int | str | None = None,
    device: str | None = None,
    allow_code_change: bool = False,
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
    if not (folder / SWEEP_FILE).exists():
        check_output_is_free(folder)
    record, (place, where) = read_record(folder), _place(cluster, key_file)
    overrides = {name: value for name, value in (("steps", steps), ("device", device)) if value is not None}
    planned = _planned(cells, overrides, folder, record)
    _check_shared_settings(planned, path)
    for cell, plan in planned:
        _check_cell(cell, plan, folder, allow_code_change)
    names = [
        cell.label_for(method_label(plan.task.name, plan.settings.model_dump(mode="json")))
        for cell, plan in planned
    ]
    # A seed at a time: a sweep that is cut short then has every cell, and the time left is well guessed.
    labels = {
        Job(name := f"{cell.folder}/seed-{seed}", RunFolder(folder / name), plan, seed=seed): label
        for seed in checked_seeds(listed_seeds if seeds is None else seeds)
        for (cell, plan), label in zip(planned, names, strict=True)
    }
    jobs = [job for job in labels if _is_unfinished(job, allow_code_change)]
    _log.info(
        "Sweep:    %d runs, of which %d to train, %s\nFolder:   %s", len(labels), len(jobs), where, folder
    )
    if check:
        return {"sweep": str(folder), "unfinished": [job.name for job in jobs]}

    again = {
        "--output": output,
        "--steps": steps,
        "--device": device,
        "--cluster": cluster,
        "--key-file": key_file,
    }
    words = [word for flag, value in again.items() if value for word in (flag, value)]
    words += [] if seeds is None else ["--seeds", *seeds]
    words += ["--allow-code-change"] * allow_code_change
    how_to_go_on = "go on with: " + shlex.join(map(str, ["sweep", file, *words]))
    if not (folder / SWEEP_FILE).exists():
        write_json(new_folder(folder, "sweep") / SWEEP_FILE, record)
    chosen = {str(cell.folder): " ".join(plan.chosen) for cell, plan in planned}
    record["chosen"] = chosen | record["chosen"] | chosen  # today's cells come first
    with exclusive(folder):
        write_json(folder / SWEEP_FILE, record)
        for job, label in labels.items():
            _lay_out(job, label)
        try:
            failures = train_all(jobs, place, Launch(board=board, progress=progress), folder, how_to_go_on)
        except RunError as error:
            raise RunError(f"{error}\nEvery run's last checkpoint is kept; {how_to_go_on}") from None
        report = _write_report(folder, list(labels), record)
    diverged = {job.name: "it diverged, and is counted" for job in labels if job.run.divergence.exists()}
    if failures := failures | diverged:
        listed = "".join(f"\n  {name}: {reason}" for name, reason in failures.items())
        rest = f"The report on the rest is {report / 'report.html'}" if report else "No run has finished"
        rest += f"; {how_to_go_on}" * (failures != diverged)
        raise RunError(f"{len(failures)} of {len(labels)} runs failed:{listed}\n{rest}")
    return {"sweep": str(folder), "report": str(report), "runs": [job.run.read_summary() for job in labels]}
