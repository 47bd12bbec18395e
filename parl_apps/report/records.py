"""Finding run folders and certificates, and reading what a report needs of them."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array
from parl_apps.errors import UserError
from parl_apps.runs.certificate import CERTIFICATE_FILE, Certificate, read_certificate
from parl_apps.runs.files import check_version
from parl_apps.runs.folder import RunFolder, read_config
from parl_apps.runs.metrics import read_metrics
from parl_apps.runs.policy_file import PolicyFile, weights_sha256
from parl_apps.tasks.lookup import stored_values
from parl_apps.tasks.metrics import STOCK_METRICS
from parl_apps.training.scoreboard import metric_name

Warn = Callable[[str], None]
AXES = ("env_steps", "wall_seconds")


@dataclass(eq=False)
class Run:
    folder: RunFolder
    task: str
    settings: dict[str, Any]
    columns: dict[str, Array]
    """The axes and the evaluation scores of `metrics.jsonl`."""
    summary: dict[str, Any]
    """Empty until the run has finished."""
    certificates: list[tuple[str, Certificate]] = field(default_factory=list)
    """Each with the policy that it is of: `best` or `latest`."""
    own_metrics: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    """Steps and values of what a user's class reported."""

    @property
    def name(self) -> str:
        return str(self.folder.path)

    @property
    def headline(self) -> str:
        logged = (name for name in ("win_rate", "mean_score") if metric_name("eval", name) in self.columns)
        return str(self.summary.get("headline") or next(logged, "mean_return"))

    def curve(self, axis: str, measure: str) -> tuple[Array, Array]:
        return self.columns[axis], self.columns[metric_name("eval", measure)]


def _own_metrics(rows: Sequence[dict[str, float]]) -> dict[str, tuple[Array, Array]]:
    points: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        for name, value in row.items():
            short = name.removeprefix("train_")
            if name != short and name not in STOCK_METRICS and f"eval_{short}" not in row:
                points.setdefault(short, []).append((row["env_steps"], value))
    return {name: (np.array(pairs)[:, 0], np.array(pairs)[:, 1]) for name, pairs in points.items()}


def _read_run(folder: RunFolder) -> Run:
    task, values = read_config(folder.config)
    if task is None:
        raise UserError("its config.yaml names no task")
    settings = stored_values(task, values)
    try:
        rows = read_metrics(folder.path)
        if not rows:
            raise UserError("it has not been evaluated yet")
        names = [*AXES, *(name for name in rows[0] if name.startswith("eval_"))]
        columns = {name: np.array([row[name] for row in rows], float) for name in names}
        summary = json.loads(folder.summary.read_bytes()) if folder.summary.exists() else {}
        run = Run(folder, task, settings, columns, summary, own_metrics=_own_metrics(rows))
        scores = list(run.curve("env_steps", run.headline)[1])
        if summary:
            check_version(summary["format_version"], folder.summary)
            scores.append(summary["final"][run.headline])
        if not np.isfinite(scores).all():
            raise UserError("one of its scores is not a number")
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"its metrics.jsonl or summary.json is damaged ({error!r})") from None
    return run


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


def _holds_a_record(folder: Path) -> bool:
    return RunFolder(folder).config.is_file() or (folder / CERTIFICATE_FILE).is_file()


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


def find_runs(sources: Sequence[str | Path], warn: Warn) -> list[Run]:
    """Every readable run at any depth under `sources`, once each, with its certificates."""
    folders: dict[Path, Path] = {}
    for source in sources:
        root = Path(source).expanduser()
        if not root.is_dir():
            raise UserError(f"{source} is not a folder; give a run folder or a folder of runs, such as logs")
        if not (found := list(filter(_holds_a_record, _folders_under(root)))):
            raise UserError(f"{source} holds no run: there is no config.yaml in it or below it")
        for folder in found:
            folders.setdefault(folder.resolve(), folder)
    runs, problems = [], []
    for candidate in map(RunFolder, folders.values()):
        try:
            if candidate.config.is_file():
                runs.append(_read_run(candidate))
        except UserError as error:
            problems.append(f"{candidate.path} is left out: {error}")
    if not runs:
        raise UserError(f"there is no run to report on; {problems[0] if problems else 'give a run folder'}")
    for problem in problems:
        warn(problem)
    if certified := [folder for folder in folders.values() if (folder / CERTIFICATE_FILE).is_file()]:
        _attach_certificates(runs, certified, warn)
    return runs
