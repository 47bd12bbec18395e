"""`metrics.jsonl`, the record of a run, and the VisualDL file that mirrors it."""

import json
import struct
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from parl_apps.envs.contract import Array
from parl_apps.errors import UserError
from parl_apps.runs.files import MAX_LOG_BYTES, append, read_text, whole_file

METRICS_FILE = "metrics.jsonl"
# The board shows only a folder's newest log, so a run keeps to one name.
BOARD_FILE = "vdlrecords.log"
RECORD_LENGTH = struct.Struct("<Q")


def read_metrics(folder: Path) -> list[dict[str, float]]:
    """Every whole row; a kill may have torn the last."""
    path, rows = folder / METRICS_FILE, []
    lines = read_text(path, MAX_LOG_BYTES).splitlines(keepends=True) if path.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            row = json.loads(line) if line.strip() else {}
            if not all(type(value) in (int, float) for value in row.values()):
                raise ValueError
        except (ValueError, AttributeError, RecursionError):
            if not line.endswith(("\n", "\r")):
                break
            raise UserError(f"{path} is damaged: line {number} is not a row of numbers") from None
        if row:
            rows.append(row)
    return rows


def _record_makers() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its cloud storage client warns of its own syntax
        from visualdl.component import base_component  # slow to load
    return base_component


def _framed(records: Iterable[Any]) -> bytes:
    payloads = (record.SerializeToString() for record in records)
    return b"".join(RECORD_LENGTH.pack(len(payload)) + payload for payload in payloads)


def show_frames(folder: Path, frames: Mapping[int, Array]) -> None:
    """Add RGB pictures to a run's board, by their place in the episode."""
    image, now_ms = _record_makers().image, round(time.time() * 1000)
    append(
        folder / BOARD_FILE,
        _framed(image("episode", frame, place, now_ms) for place, frame in frames.items()),
    )


class MetricsLog:
    """Starts both files afresh from `rows`, so a resumed run's curves have no gap and never double back.

    Records are appended directly: VisualDL's own writer works in a thread that loses its tail at exit and
    hides a full disk.
    """

    def __init__(
        self,
        folder: Path,
        hyperparameters: Mapping[str, Any],
        *,
        compared: Sequence[str] = (),
        axis: str = "env_steps",
        rows: Sequence[Mapping[str, float]] = (),
    ) -> None:
        """`axis` names a row's whole-number x value; `compared` the scalars of the hyperparameter tab."""
        self._records, self._folder, self._axis = _record_makers(), folder, axis
        shown = {
            name: value if type(value) in (int, float) else str(value)
            for name, value in hyperparameters.items()
            if value is not None
        }
        now_ms = round(time.time() * 1000)
        opening = [
            self._records.meta_data(walltime=now_ms),
            self._records.hparam("", shown, compared, now_ms),
        ]
        with whole_file(folder / METRICS_FILE) as file:
            file.writelines(self._line(row) for row in rows)
        with whole_file(folder / BOARD_FILE) as file:
            file.write(_framed(opening))
            file.writelines(self._scalars(row) for row in rows)

    def write(self, row: Mapping[str, float]) -> dict[str, float]:
        """Returns the row as stored, with its time."""
        stored = {**row, "unix_time": round(time.time(), 3)}
        append(self._folder / METRICS_FILE, self._line(stored))
        append(self._folder / BOARD_FILE, self._scalars(stored))
        return stored

    @staticmethod
    def _line(row: Mapping[str, float]) -> bytes:
        return json.dumps(row).encode() + b"\n"

    def _scalars(self, row: Mapping[str, float]) -> bytes:
        x, time_ms = int(row[self._axis]), round(row["unix_time"] * 1000)
        tags = [tag for tag in row if tag not in (self._axis, "unix_time")]
        return _framed([self._records.scalar(tag, row[tag], x, time_ms) for tag in tags])
