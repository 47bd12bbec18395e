"""`episodes.csv`: the scores of every training episode, in the order they ended.

People open it in spreadsheets and save it again, so rows go by their number and cells by their column's name.
"""

import csv
import io
import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from parl_apps.errors import UserError
from parl_apps.runs.files import append_lines, read_text, whole_file

EPISODES_FILE = "episodes.csv"
_log = logging.getLogger(__name__)


def _damaged(path: Path, cause: str) -> UserError:
    return UserError(f"{path} is damaged: {cause}; put it right, or delete it to go on without its rows")


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _rows(path: Path) -> Iterator[list[str]]:
    """The header, then each row at the header's width. A last line that a kill tore is left out."""
    text = read_text(path) if path.exists() else ""
    delimiter = max(",;\t", key=text[:4096].count)
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter)
    header: list[str] = []
    try:
        for cells in ([cell.strip() for cell in cells] for cells in reader):
            if not any(cells):
                continue
            if not header:
                if "episode" not in cells:
                    raise csv.Error("it is not the header, which names the column `episode`")
                yield (header := cells)
                continue
            if delimiter != ",":  # as spreadsheets write where the decimal mark is a comma
                cells = [c.replace(",", ".") if _is_number(c.replace(",", ".")) else c for c in cells]
            whole = len(cells) >= len(header) and not any(cells[len(header) :])
            if not whole or not cells[header.index("episode")].removesuffix(".0").isdecimal():
                raise csv.Error("it is not an episode's row")
            yield cells[: len(header)]
    except csv.Error as error:
        if lines.read(1) or text.endswith(("\n", "\r")):
            raise _damaged(path, f"line {reader.line_num}: {error}") from None


def _lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


class EpisodeLog:
    def __init__(self, folder: Path, n_kept: int = 0, last_scores: Mapping[str, float] | None = None) -> None:
        """Reads and checks, and changes nothing yet.

        A resumed run keeps the `n_kept` episodes that its checkpoint had seen, and plays the rest again.
        """
        self._path = path = folder / EPISODES_FILE
        rows = _rows(path) if n_kept else iter(())
        self._columns = columns = next(rows, [])
        self._n_kept, self._kept = n_kept, dict[int, bytes]()
        last = {name: str(round(value, 6)) for name, value in (last_scores or {}).items()}
        numeric = [place for place, name in enumerate(columns) if name in (*last, "env_steps")]
        # It begins late if it was once deleted.
        first = None if path.exists() else n_kept + 1
        for cells in rows:
            episode = int(float(cells[columns.index("episode")]))
            first = min(first or episode, episode, n_kept + 1)
            if episode > n_kept:
                continue
            if episode == n_kept:  # a file cut within its last number looks whole
                cells = [last.get(name, cell) for name, cell in zip(columns, cells, strict=True)]
            if episode in self._kept or any(cells[i] and not _is_number(cells[i]) for i in numeric):
                raise _damaged(path, f"episode {episode} comes twice, or holds text in place of a number")
            self._kept[episode] = _lines([cells])
        self._first = first or 1
        for episode in range(self._first, n_kept + 1):
            if episode not in self._kept:
                raise _damaged(path, f"episode {episode} is missing")

    def rewind(self) -> None:
        """Put the file back to where the checkpoint left it. Call it once, before any `write`."""
        if self._first > 1:
            _log.warning("%s lacks the first %s episodes", self._path, f"{self._first - 1:,}")
        if self._kept:
            with whole_file(self._path) as file:
                file.write(_lines([self._columns]))
                file.writelines(self._kept.pop(episode) for episode in sorted(self._kept))
        else:
            self._columns = []
            self._path.unlink(missing_ok=True)
            if not self._n_kept:
                self._path.touch()

    def write(self, rows: Sequence[Mapping[str, float]]) -> None:
        if not rows:
            return
        names = dict.fromkeys(name for row in rows for name in row if name not in self._columns)
        if names or not self._path.exists():
            self._add_columns(list(names))
        cells = ([round(row[name], 6) if name in row else "" for name in self._columns] for row in rows)
        append_lines(self._path, _lines(cells))

    def _add_columns(self, names: list[str]) -> None:
        """A game may report a measure only now and then."""
        rows = _rows(self._path)
        next(rows, None)
        self._columns += names
        with whole_file(self._path) as file:
            file.write(_lines([self._columns]))
            file.writelines(_lines([cells + [""] * len(names)]) for cells in rows)

    def sync(self) -> None:
        """Put what is written safely on the disk."""
        if self._path.exists():
            with self._path.open("ab") as file:
                os.fsync(file.fileno())


def read_episodes(folder: Path) -> dict[str, np.ndarray]:
    """One array per column, in the order of the episodes. A cell without a number is NaN."""
    rows = _rows(folder / EPISODES_FILE)
    header = next(rows, [])
    numbers = (float(cell) if _is_number(cell) else math.nan for cells in rows for cell in cells)
    table = np.fromiter(numbers, float).reshape(-1, max(1, len(header)))
    if not len(table):
        return {}
    return dict(zip(header, table[np.argsort(table[:, header.index("episode")])].T, strict=True))
