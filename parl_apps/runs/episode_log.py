"""`episodes.csv`: the scores of every training episode, in the order they ended."""

import csv
import io
import itertools
import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from parl_apps.errors import UserError
from parl_apps.runs.files import MAX_LOG_BYTES, append, read_text, whole_file

EPISODES_FILE = "episodes.csv"
_log = logging.getLogger(__name__)


def _numbers(row: Mapping[str, str]) -> list[float]:
    return [math.nan if cell == "" else float(cell) for cell in row.values()]


def _rows(path: Path) -> Iterator[dict[str, str]]:
    """Each row, checked. A last line that a kill tore is left out."""
    text = read_text(path, MAX_LOG_BYTES) if path.exists() else ""
    lines = io.StringIO(text, newline="")
    reader, episode = csv.DictReader(lines), 0
    try:
        for row in reader:
            _numbers(row)
            if "env_steps" not in row or (episode and int(row["episode"]) != episode + 1):
                raise ValueError
            episode = int(row["episode"])
            yield row
    except (ValueError, TypeError, KeyError, csv.Error):
        if not episode or lines.read(1) or text.endswith(("\n", "\r")):
            raise UserError(
                f"{path} is not as training wrote it: up to line {reader.line_num} there should be its "
                "header, then each episode's numbers in order, between commas"
            ) from None


class EpisodeLog:
    def __init__(self, folder: Path, n_kept: int = 0) -> None:
        """A resumed run keeps the `n_kept` episodes that its checkpoint saw, and plays the rest again."""
        self._path = folder / EPISODES_FILE
        self._columns = ["episode"]
        if n_lost := n_kept - self._rewrite(n_kept):
            _log.warning("%s lacks the first %s episodes", self._path, f"{n_lost:,}")

    def write(self, rows: Sequence[Mapping[str, float]]) -> None:
        if not rows:
            return
        # A game may report a measure only now and then.
        columns = list(dict.fromkeys(itertools.chain(self._columns, *rows)))
        if columns != self._columns or not self._path.exists():
            self._columns = columns
            self._rewrite(int(rows[0]["episode"]) - 1)
        append(self._path, self._lines({name: round(x, 6) for name, x in row.items()} for row in rows))

    def sync(self) -> None:
        """Put what is written safely on the disk."""
        if self._path.exists():
            with self._path.open("ab") as file:
                os.fsync(file.fileno())

    def _lines(self, rows: Iterable[Mapping[str, object]]) -> bytes:
        text = io.StringIO()
        csv.DictWriter(text, self._columns, lineterminator="\n").writerows(rows)
        return text.getvalue().encode()

    def _rewrite(self, last: int) -> int:
        """Keep the rows up to episode `last`, and count them. A file in another form is set aside."""
        lines, columns, episode = [], self._columns, 0
        try:
            for row in _rows(self._path):
                if (episode := int(row["episode"])) <= last:
                    self._columns = list(dict.fromkeys([*row, *columns]))
                    lines.append(self._lines([row]))
            if 0 < episode < last:
                raise UserError(f"{self._path} ends at episode {episode:,} of {last:,}")
        except UserError as error:
            names = (self._path.with_name(f"episodes-set-aside-{n}.csv") for n in itertools.count(1))
            aside = self._path.rename(next(name for name in names if not name.exists()))
            _log.warning("%s; it is kept as %s, and a new one begins", error, aside.name)
            lines, self._columns = [], columns
        with whole_file(self._path) as file:
            file.writelines([self._lines([{name: name for name in self._columns}]), *lines])
        return len(lines)


def read_episodes(folder: Path) -> dict[str, np.ndarray]:
    """One array per column. An empty cell is NaN."""
    rows = _rows(folder / EPISODES_FILE)
    if (first := next(rows, None)) is None:
        return {}
    table = np.fromiter(map(_numbers, itertools.chain([first], rows)), np.dtype((float, len(first))))
    return dict(zip(first, table.T, strict=True))
