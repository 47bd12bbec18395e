"""Finding run folders and certificates, and reading what a report needs of them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from parl_apps.config.presets import blaming_file
from parl_apps.errors import UserError
from parl_apps.interop.sacred import has_saved, is_sacred_run, read_sacred_run
from parl_apps.report import variants
from parl_apps.report.published import method_label
from parl_apps.report.run import Run, Warn
from parl_apps.report.statistics import Curve
from parl_apps.runs.certificate import CERTIFICATE_FILE, read_certificate
from parl_apps.runs.files import read_text
from parl_apps.runs.folder import RunFolder, read_config
from parl_apps.runs.metrics import METRICS_FILE, read_metrics
from parl_apps.runs.policy_file import PolicyFile, weights_sha256
from parl_apps.runs.summary import read_divergence
from parl_apps.runs.sweep_record import in_sweep_order
from parl_apps.tasks.base.lookup import stored_values
from parl_apps.tasks.base.metrics import STOCK_METRICS

MAX_LABEL_BYTES = 2**20
_MOST_NAMED = 5


def _own_metrics(rows: Sequence[dict[str, float]], axis: str) -> dict[str, Curve]:
    points: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        for name, value in row.items():
            short = name.removeprefix("train_")
            if name != short and name not in STOCK_METRICS and f"eval_{short}" not in row:
                points.setdefault(short, []).append((row[axis], value))
    return {name: (np.array(pairs)[:, 0], np.array(pairs)[:, 1]) for name, pairs in points.items()}


def _read_run(folder: RunFolder) -> Run:
    task, values = read_config(folder.config)
    with blaming_file(folder.config):
        if task is None:
            raise UserError("it names no task")
        settings = stored_values(task, values)
    summary = folder.read_summary() if folder.summary.exists() else {}
    if not (rows := read_metrics(folder.path)):
        raise UserError(
            f"its {METRICS_FILE} is empty or gone" if summary else "it has not been evaluated yet"
        )
    try:
        run = Run(folder, task, method_label(task, settings), settings, {}, summary)
        names = [run.axis, "wall_seconds", *(name for name in rows[0] if name.startswith("eval_"))]
        run.columns = {name: np.array([row[name] for row in rows], float) for name in names}
        if any(":" in str(name) for name in (task, *map(settings.get, ("model", "algorithm", "mixer")))):
            run.own_metrics = _own_metrics(rows, run.axis)
        if not summary and folder.divergence.exists():
            run.diverged_at = read_divergence(folder.divergence, run.axis)
        run.game_title = summary.get("final", {}).get("game")
        if not np.isfinite(run.curve(run.axis, run.headline)).all():
            raise UserError(f"a score in its {METRICS_FILE} is not a number")
    except (KeyError, OverflowError) as error:
        raise UserError(f"its {METRICS_FILE} is damaged ({error!r})") from None
    return run


def _read_any(folder: Path) -> Run:
    if _is_ours(folder):
        run = _read_run(RunFolder(folder))
    else:
        run = Run(RunFolder(folder), task=None, **vars(read_sacred_run(folder)))
    if (label := RunFolder(folder).label).exists():
        run.label = " ".join(read_text(label, MAX_LABEL_BYTES).split()) or None
    return run


def _first_part(later: Run, others: Sequence[Run]) -> Run | None:
    """The run of sacred's whose checkpoint `later` went on from, unless several may have been."""
    checkpoint, start = later.settings["checkpoint_path"], later.columns["env_steps"][0]
    evidence = {
        run: has_saved(run.folder.path, str(checkpoint))
        for run in others
        if (run.method, run.settings["env"]) == (later.method, later.settings["env"])
        and run.columns.keys() == later.columns.keys()
        and run.columns["env_steps"][0] < start
        and not variants.differences([run, later], ("checkpoint_path", "steps"))
    }
    possible = [run for run, saved in evidence.items() if saved is not False]
    same_seed = [run for run in possible if run.settings["seed"] == later.settings["seed"]]
    found = [run for run in possible if evidence[run]] or same_seed or possible
    return found[0] if len(found) == 1 else None


def _with_parts_joined(runs: Sequence[Run]) -> list[Run]:
    """Sacred gives a resumed training a new folder, but it is still one run."""
    whole = list(runs)
    resumed = [run for run in runs if run.task is None and run.settings.get("checkpoint_path")]
    for later in sorted(resumed, key=lambda run: run.columns["env_steps"][0]):
        if first := _first_part(later, whole):
            kept_X = first.columns["env_steps"] < later.columns["env_steps"][0]
            columns = {key: np.append(first.columns[key][kept_X], x) for key, x in later.columns.items()}
            settings = first.settings | {"steps": later.settings["steps"]}
            whole[whole.index(first)] = replace(later, settings=settings, columns=columns)
            whole.remove(later)
    return whole


def _folders_under(root: Path) -> Iterator[Path]:
    """Links are followed, as runs are often gathered by linking them, but each folder is entered once."""
    seen = set()
    for parent, children, _ in os.walk(root, followlinks=True):
        folder = Path(parent)
        if folder.resolve() in seen:
            children.clear()
            continue
        seen.add(folder.resolve())
        children[:] = sorted(child for child in children if not child.startswith("."))
        yield folder


def _is_ours(folder: Path) -> bool:
    has_metrics = (folder / METRICS_FILE).is_file() and not _is_certificate(folder)
    return RunFolder(folder).config.is_file() or has_metrics


def _is_run(folder: Path) -> bool:
    return _is_ours(folder) or is_sacred_run(folder)


def _is_certificate(folder: Path) -> bool:
    return (folder / CERTIFICATE_FILE).is_file()


def _attach_certificates(runs: Sequence[Run], folders: Sequence[Path], warn: Warn) -> None:
    """By the hash of the weights: folders move, and a resumed run is no longer the policy certified."""
    owners: dict[str, dict[Run, str]] = {}
    for run in runs:
        for which, path in (("best", run.folder.best_policy), ("latest", run.folder.latest_policy)):
            try:
                if path.exists() and (policy := PolicyFile.read(path)):
                    owners.setdefault(weights_sha256(policy.weights), {}).setdefault(run, which)
            except UserError as error:
                warn(str(error))
    for folder in folders:
        try:
            certificate = read_certificate(folder)
        except UserError as error:
            warn(str(error))
            continue
        if certificate.policy.sha256 not in owners:
            warn(f"the certificate in {folder} is left out: none of these runs holds the weights it is for")
        for run, which in owners.get(certificate.policy.sha256, {}).items():
            run.certificates.append((which, certificate))


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _give_label(runs: Sequence[Run], label: str) -> None:
    """One label must not merge several algorithms."""
    are_several = len({run.label or run.method for run in runs}) > 1
    for run in runs:
        run.label = f"{label}: {run.label or run.method}" if are_several else label


def find_runs(sources: Sequence[str | Path], warn: Warn, labels: Sequence[str] = ()) -> list[Run]:
    """Every readable run at any depth under `sources`, once each, with its certificates."""
    folders: dict[Path, tuple[Path, int]] = {}
    for place, source in enumerate(sources):
        root = Path(source).expanduser()
        if not root.is_dir():
            raise UserError(f"{source} is not a folder; give a run folder or a folder of runs, such as logs")
        if not (found := [each for each in _folders_under(root) if _is_run(each) or _is_certificate(each)]):
            raise UserError(
                f"{source} holds no run: there is no config.yaml in it or below it, nor sacred's "
                "config.json with its info.json"
            )
        for folder in in_sweep_order(found):
            folders.setdefault(folder.resolve(), (folder, place))
    by_source: list[list[Run]] = [[] for _ in sources]
    left_out: dict[str, list[str]] = {}
    for folder, place in folders.values():
        try:
            by_source[place] += [_read_any(folder)] if _is_run(folder) else []
        except UserError as error:
            left_out.setdefault(str(error), []).append(str(folder))
    by_source = list(map(_with_parts_joined, by_source))
    problems = [
        f"{some_of(names)} {'is left out' if len(names) == 1 else 'are each left out'}: {reason}"
        for reason, names in left_out.items()
    ]
    if not (runs := [run for group in by_source for run in group]):
        raise UserError(f"there is no run to report on; {problems[0] if problems else 'give a run folder'}")
    for problem in problems:
        warn(problem)
    for group, label in zip(by_source, labels, strict=False):
        _give_label(group, label)
    if certified := [folder for folder, _ in folders.values() if _is_certificate(folder)]:
        _attach_certificates(runs, certified, warn)
    return runs
