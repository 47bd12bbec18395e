"""Where each file of a run lives, and who may write there."""

import fcntl
import itertools
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from parl_apps.errors import RunError, UserError
from parl_apps.runs.files import MAX_JSON_BYTES, PARTIAL_SUFFIX, read_json, whole_file
from parl_apps.runs.migrations import RUN_VERSION, UNVERSIONED, current_settings
from parl_apps.runs.opponent_files import keep_opponents, offer_opponents
from parl_apps.runs.summary import read_summary
from parl_apps.settings import MAX_YAML_BYTES, read_yaml

_LOCK = ".lock"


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
        folder, numbers = logs_root() / stem, itertools.count(2)
        while True:
            with suppress(FileExistsError):
                folder.mkdir()
                return folder
            folder = logs_root() / f"{stem}-{next(numbers)}"
    except OSError as error:
        raise UserError(
            f"cannot create {error.filename}: {error.strerror}; choose another --output"
        ) from None


def read_config(path: Path) -> tuple[str | None, dict[str, Any]]:
    """The task that a settings file is for, if it says, and its settings as text."""
    values = read_json(path, MAX_JSON_BYTES) if path.suffix.lower() == ".json" else read_yaml(path)
    header = {
        key.lower(): values.pop(key) for key in list(values) if key.lower() in ("format_version", "task")
    }
    task = str(header["task"]) if "task" in header else None
    task = task if task is None or ":" in task else task.lower()  # MODULE:TASK keeps its case
    offer_opponents(RunFolder(path.parent).checkpoints)
    return task, current_settings(task, values, header.get("format_version", UNVERSIONED), path)


def is_a_runs_record(path: Path) -> bool:
    """Whether a settings file lies in a run's folder, ours or sacred's, or has the head that a run writes."""
    beside = ("checkpoints", "summary.json", "metrics.jsonl", "run.json", "info.json", "metrics.json")
    if path.stem.lower() == "config" and any(path.with_name(name).exists() for name in beside):
        return True
    return path.suffix.lower() != ".json" and "format_version" in read_yaml(path)


def config_bytes(task: str, settings: dict[str, Any]) -> bytes:
    content = {"format_version": RUN_VERSION, "task": task, **settings}
    stored: bytes = yaml.safe_dump(content, sort_keys=False, encoding="utf-8", allow_unicode=True)
    if len(stored) > MAX_YAML_BYTES:
        longest = max(settings, key=lambda name: len(str(settings[name])))
        raise UserError(f"{longest} takes config.yaml over its limit of {MAX_YAML_BYTES // 1024} KiB")
    return stored


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """The system drops the lock when its holder dies, so a killed run leaves none to clear."""
    try:
        lock = (folder / _LOCK).open("a")
    except OSError as error:
        raise UserError(f"cannot write in {folder}: {error.strerror}; work on a copy") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another process is training in {folder}; stop that one first") from None
        yield


@dataclass(frozen=True)
class RunFolder:
    path: Path
    _held: list[int] = field(default_factory=list, compare=False, repr=False)
    """While it is locked, a descriptor of the folder, to tell it from another at the same path."""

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
    def divergence(self) -> Path:
        """In place of the summary, if the run ended because its numbers were no longer finite."""
        return self.path / "diverged.json"

    @property
    def curves(self) -> Path:
        return self.path / "curves.png"

    @property
    def video(self) -> Path:
        return self.path / "episode.gif"

    @property
    def label(self) -> Path:
        """Optional: the name that reports give this run's algorithm."""
        return self.path / "label.txt"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def best_policy(self) -> Path:
        return self.checkpoints / "best.safetensors"

    @property
    def latest_policy(self) -> Path:
        return self.checkpoints / "latest.safetensors"

    def kept_policy(self, at: int) -> Path:
        """`at` counts steps, or updates where the run learns from a dataset."""
        return self.checkpoints / f"at-{at}.safetensors"

    def kept_policies(self) -> list[Path]:
        """From the earliest to the latest."""
        names = (re.fullmatch(r"at-([0-9]+)", path.stem) for path in self.checkpoints.glob("*.safetensors"))
        return [self.kept_policy(at) for at in sorted(int(name[1]) for name in names if name)]

    def read_summary(self) -> dict[str, Any]:
        """What `summary.json` holds, with this folder under `run`."""
        return {**read_summary(self.summary), "run": str(self.path)}

    def write_config(self, task: str, settings: dict[str, Any]) -> None:
        """With the opponents that it names."""
        keep_opponents(self.checkpoints, settings.get("facts", {}).get("opponents", {}).values())
        with whole_file(self.config) as file:
            file.write(config_bytes(task, settings))

    @contextmanager
    def locked(self) -> Iterator[None]:
        for link in filter(Path.is_symlink, self.path.iterdir()):
            raise UserError(f"{link} is a link, and training would write through it; replace it with a copy")
        with exclusive(self.path):
            self._held.append(os.open(self.path, os.O_RDONLY))
            try:
                self.make_ready()
                yield
            finally:
                os.close(self._held.pop())

    def make_ready(self) -> None:
        """Clear away what a kill left unfinished. Only the lock's holder may."""
        self.checkpoints.mkdir(exist_ok=True)
        for folder in (self.path, self.checkpoints):
            for unfinished in folder.glob(f"*{PARTIAL_SUFFIX}"):
                if unfinished.is_file():
                    unfinished.unlink()

    def is_in_place(self) -> bool:
        with suppress(OSError):
            return not self._held or os.path.samestat(os.fstat(self._held[0]), self.path.stat())
        return False

    def check_in_place(self) -> None:
        """Call before writing: another run may by now have this one's path."""
        if not self.is_in_place():
            raise RunError(
                f"{self.path} was moved or deleted during training; if it was moved, "
                "`resume` on its new path goes on from the last checkpoint"
            ) from None
