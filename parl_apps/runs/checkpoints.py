"""A run's whole state as one `.npz` file: arrays and JSON, no pickles.

The zip format's own checksums tell a damaged file from a sound one.
"""

import json
import logging
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.errors import UserError
from parl_apps.runs.files import check_version, whole_file
from parl_apps.runs.migrations import RUN_VERSION, current_settings, task_of_version_1

KEPT = 2
_INDEX = "index"
_ARRAY = "__array__"
_log = logging.getLogger(__name__)


def _oldest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("state-" + "[0-9]" * 8 + ".npz"))


def save_checkpoint(folder: Path, state: dict[str, Any]) -> None:
    """`state` is anything that JSON holds, with arrays at any depth."""
    arrays: dict[str, Any] = {}

    def set_aside(array: np.ndarray) -> dict[str, str]:
        name = str(len(arrays))
        arrays[name] = array
        return {_ARRAY: name}

    index = json.dumps({"format_version": RUN_VERSION, "state": state}, default=set_aside)
    arrays[_INDEX] = np.frombuffer(index.encode(), np.uint8)
    earlier = _oldest_first(folder)
    number = int(earlier[-1].stem.removeprefix("state-")) + 1 if earlier else 0
    with whole_file(folder / f"state-{number:08d}.npz") as file:
        np.savez(file, **arrays)
    for outdated in _oldest_first(folder)[:-KEPT]:
        outdated.unlink()


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        index = json.loads(
            arrays[_INDEX].tobytes(),
            object_hook=lambda node: arrays[node[_ARRAY]] if _ARRAY in node else node,
        )
    state = dict(index["state"])
    if check_version(index["format_version"], path, newest=RUN_VERSION) == 1:
        settings = state["settings"]
        state["settings"] = current_settings(task_of_version_1(settings), settings, 1, path)
    return state


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The newest sound state, or None if the run never saved one."""
    damaged: list[Path] = []
    for path in reversed(_oldest_first(folder)):
        try:
            state = _read(path)
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError, RuntimeError):
            damaged.append(path)
            continue
        for bad in damaged:
            _log.warning("%s is damaged; going on from %s instead", bad, path.name)
            # Out of the numbering, so that it never counts as one of the checkpoints kept.
            bad.replace(bad.with_suffix(".damaged"))
        return state
    if damaged:
        raise UserError(
            f"every checkpoint is damaged ({', '.join(map(str, damaged))}); "
            f"start a new run from the best policy with --init-from {folder.parent}"
        )
    return None
