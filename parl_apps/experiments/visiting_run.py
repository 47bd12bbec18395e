"""A whole training as an xparl job: the job's end, which holds a copy of the run's folder."""

import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from parl_apps.experiments.run_process import RunProcess
from parl_apps.runs.files import PARTIAL_SUFFIX

CHUNK_BYTES = 4 * 2**20
"""Of a file, in one message: a link that takes over 8 s for one counts as cut."""
SUMMARY = "summary.json"


def _is_checkpoint(name: str) -> bool:
    return name.startswith("checkpoints/state-") and name.endswith(".npz")


def files_of(folder: Path) -> list[str]:
    """In an order in which they may arrive, so that a copy that is cut short can still be resumed: the
    episodes before the checkpoint that counts them, that before any score, and the summary last."""
    paths = [*folder.glob("*"), *folder.glob("checkpoints/*")]
    names = [str(p.relative_to(folder)) for p in paths if p.is_file() and p.suffix != PARTIAL_SUFFIX]
    first = ("config.yaml", "episodes.csv")
    return sorted(
        (name for name in names if not name.startswith(".")),
        key=lambda name: (name == SUMMARY, name not in first, not _is_checkpoint(name), name),
    )


@dataclass
class News:
    words: str
    last_rows: list[dict[str, float]]
    has_ended: bool
    failure: str | None
    changed: dict[str, int] = field(default_factory=dict)
    """Files that `read` offers until the next look, with their sizes."""
    gone: list[str] = field(default_factory=list)


class VisitingRun:
    """A request is a method's name and its arguments."""

    _process: RunProcess

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp())  # it goes with the job's scratch folder
        (self._folder / "checkpoints").mkdir()
        self._at_home: dict[str, tuple[int, ...]] = {}
        self._offered: dict[str, IO[bytes]] = {}

    def __call__(self, request: tuple[Any, ...]) -> Any:
        return getattr(self, request[0])(*request[1:])

    def append(self, name: str, content: bytes) -> None:
        with (self._folder / name).open("ab") as file:
            file.write(content)

    def start(self, name: str, orders: bytes, home: str) -> None:
        self._home = home
        self._at_home = {each: _stamp((self._folder / each).stat()) for each in files_of(self._folder)}
        self._process = RunProcess(self._folder, name, orders)

    def ask_to_stop(self) -> None:
        self._process.ask_to_stop()

    def look(self) -> News:
        process, has_ended = self._process, self._process.has_ended()
        words, failure = (  # this copy's path would mean nothing to the user
            text.replace(str(self._folder), self._home)
            for text in (process.new_words(), process.failure() or "")
        )
        news = News(words, process.rows()[-1:], has_ended, failure or None)
        while self._offered:
            self._offered.popitem()[1].close()
        names = [name for name in files_of(self._folder) if has_ended or name != SUMMARY]
        checkpoints = list(filter(_is_checkpoint, names))
        if has_ended or (checkpoints and checkpoints[-1] not in self._at_home):
            self._offer([name for name in names if name not in checkpoints[:-1]], news)
            news.gone = [name for name in self._at_home if name not in names]
            self._at_home = {name: stamp for name, stamp in self._at_home.items() if name in names}
        return news

    def _offer(self, names: list[str], news: News) -> None:
        """An open file stays as it is while the run replaces it, and the logs only grow."""
        for name in names:
            file = self._offered[name] = (self._folder / name).open("rb")
            status = os.fstat(file.fileno())
            if self._at_home.get(name) != _stamp(status):
                self._at_home[name], news.changed[name] = _stamp(status), status.st_size

    def read(self, name: str, n_bytes: int) -> bytes:
        return self._offered[name].read(n_bytes)


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns
