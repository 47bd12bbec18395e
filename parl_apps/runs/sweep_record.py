"""`sweep.json`, which a sweep keeps beside its runs."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from parl_apps.errors import UserError
from parl_apps.runs.files import read_json
from parl_apps.runs.migrations import SWEEP_VERSION, current_sweep

SWEEP_FILE = "sweep.json"
MAX_SWEEP_FILE_BYTES = 16 * 2**20


def read_record(folder: Path) -> dict[str, Any]:
    """Under `report` the paths of its files, and under `chosen` the settings that each cell was given.

    The cells are in the order of the sweep's file.
    """
    record: dict[str, Any] = {
        "format_version": SWEEP_VERSION,
        "first_version": SWEEP_VERSION,
        "report": [],
        "chosen": {},
    }
    if not (path := folder / SWEEP_FILE).exists():
        return record
    content = current_sweep(read_json(path, MAX_SWEEP_FILE_BYTES), path)
    sound = [name for name in record if isinstance(content.get(name), type(record[name]))]
    return record | {name: content[name] for name in sound}


def in_sweep_order(folders: Sequence[Path]) -> list[Path]:
    """The runs of each sweep change places among themselves, to stand in the order of its cells."""

    @cache
    def places_in(sweep: Path) -> dict[str, int]:
        with suppress(UserError):  # Its runs can be reported without it.
            return {cell: place for place, cell in enumerate(read_record(sweep)["chosen"])}
        return {}

    ordered, by_sweep = list(folders), dict[Path, list[tuple[int, int]]]()
    for index, folder in enumerate(folders):
        cell = folder.resolve().parent
        sweep = cell.parent.parent
        if (place := places_in(sweep).get(str(cell.relative_to(sweep)))) is not None:
            by_sweep.setdefault(sweep, []).append((place, index))
    for runs in by_sweep.values():
        for (_, index), (_, source) in zip(runs, sorted(runs), strict=True):
            ordered[index] = folders[source]
    return ordered
