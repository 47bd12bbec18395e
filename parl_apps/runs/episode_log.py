"""`episodes.csv`: the scores of every training episode, in the order they ended."""

import csv
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

EPISODES_FILE = "episodes.csv"


class EpisodeLog:
    def __init__(self, folder: Path, keep_bytes: int = 0) -> None:
        """A resumed run keeps what its checkpoint had seen, and plays the rest again."""
        self._path = folder / EPISODES_FILE
        self._path.touch()
        os.truncate(self._path, min(keep_bytes, self._path.stat().st_size))

    def write(self, rows: Sequence[Mapping[str, float]]) -> None:
        if not rows:
            return
        with self._path.open("a", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            if file.tell() == 0:
                writer.writerow(rows[0])
            writer.writerows([round(value, 6) for value in row.values()] for row in rows)

    def sync(self) -> int:
        """Put what is written safely on the disk, and return its size."""
        with self._path.open("a") as file:
            os.fsync(file.fileno())
            return file.tell()


def read_episodes(folder: Path) -> dict[str, np.ndarray]:
    """One array per column."""
    lines = (folder / EPISODES_FILE).read_text(encoding="utf-8").split("\n")[:-1]
    if len(lines) < 2:
        return {}
    return dict(zip(lines[0].split(","), np.loadtxt(lines[1:], delimiter=",", ndmin=2).T, strict=True))
