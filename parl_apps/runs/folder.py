"""Where each file of a run lives, and who may write there."""

import fcntl
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from parl_apps.errors import UserError
from parl_apps.runs.files import PARTIAL_SUFFIX, check_version, whole_file
from parl_apps.runs.migrations import RUN_VERSION, current_settings
from parl_apps.settings import read_yaml


def logs_root() -> Path:
    return Path(os.environ.get("PARL_APPS_LOGS", "logs"))


def check_output_is_free(output: Path | None) -> None:
    if output is not None and output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise UserError(f"{output} already exists and is never overwritten; choose another --output")


def new_folder(output: Path | None, label: str) -> Path:
    """An empty folder: `output`, or else one under `logs/` named for the label and the time."""
    check_output_is_free(output)
    try:
        if output is not None:
            output.mkdir(parents=True, exist_ok=True)
            return output
        logs_root().mkdir(parents=True, exist_ok=True)
        stem = re.sub(r"[^\w.]+", "-", label)[:80] + time.strftime("-%Y%m%d-%H%M%S")
        for attempt in itertools.count(1):
            folder = logs_root() / (stem if attempt == 1 else f"{stem}-{attempt}")
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            break
        return folder
    except OSError as error:
        raise UserError(
            f"cannot create {error.filename}: {error.strerror}; choose another --output"
        ) from None


def read_config(path: Path) -> tuple[str | None, dict[str, Any]]:
    """The task that a settings file is for, if it says, and its settings as text."""
    values = read_yaml(path)
    header = {
        key.lower(): values.pop(key) for key in list(values) if key.lower() in ("format_version", "task")
    }
    task = str(header["task"]).lower() if "task" in header else None
    return task, current_settings(task, values, header.get("format_version", RUN_VERSION), path)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def existing(cls, path: str | Path) -> "RunFolder":
        run = cls(Path(path).expanduser())
        if not run.config.is_file():
            raise UserError(f"{path} is not a run folder: it holds no config.yaml")
        return run

    @property
    def config(self) -> Path:
        return self.path / "config.yaml"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def curves(self) -> Path:
        return self.path / "curves.png"

    @property
    def video(self) -> Path:
        return self.path / "episode.gif"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def best_policy(self) -> Path:
        return self.checkpoints / "best.safetensors"

    @property
    def latest_policy(self) -> Path:
        return self.checkpoints / "latest.safetensors"

    def read_summary(self) -> dict[str, Any]:
        """What `summary.json` holds, with this folder under `run`."""
        try:
            summary = dict(json.loads(self.summary.read_bytes()))
        except (ValueError, TypeError):
            raise UserError(f"{self.summary} is damaged; delete it, and `resume` writes it again") from None
        check_version(summary.get("format_version"), self.summary)
        return {**summary, "run": str(self.path)}

    def write_config(self, task: str, settings: dict[str, Any]) -> None:
        content = {"format_version": RUN_VERSION, "task": task, **settings}
        with whole_file(self.config) as file:
            yaml.safe_dump(content, file, sort_keys=False, encoding="utf-8", allow_unicode=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock when its holder dies, so a killed run leaves none to clear."""
        for link in filter(Path.is_symlink, self.path.iterdir()):
            raise UserError(f"{link} is a link, and training would write through it; replace it with a copy")
        with (self.path / ".lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UserError(f"another process is training in {self.path}; stop that one first") from None
            self.checkpoints.mkdir(exist_ok=True)
            for folder in (self.path, self.checkpoints):
                for unfinished in folder.glob(f"*{PARTIAL_SUFFIX}"):
                    unfinished.unlink()
            yield
