"""A run's whole state as one `.npz` file: arrays and JSON, no pickles."""

import json
import logging
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.errors import UserError
from parl_apps.runs.files import whole_file
from parl_apps.runs.migrations import RUN_VERSION, current_checkpoint
from parl_apps.runtime.memory import available_bytes, describe_bytes

KEPT = 2
_INDEX = "index"
_ARRAY = "__array__"
_log = logging.getLogger(__name__)


def _oldest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("state-" + "[0-9]" * 8 + ".npz"))


def save_checkpoint(folder: Path, state: dict[str, Any]) -> None:
    """`state` is anything that JSON holds, with arrays at any depth."""
    arrays: dict[str, Any] = {}

    def by_name(array: np.ndarray) -> dict[str, str]:
        name = str(len(arrays))
        arrays[name] = np.asarray(array)
        return {_ARRAY: name}

    index = json.dumps({"format_version": RUN_VERSION, "state": state}, default=by_name)
    arrays[_INDEX] = np.frombuffer(index.encode(), np.uint8)
    earlier = _oldest_first(folder)
    number = int(earlier[-1].stem.removeprefix("state-")) + 1 if earlier else 0
    with whole_file(folder / f"state-{number:08d}.npz") as file:
        np.savez(file, **arrays)
    for outdated in _oldest_first(folder)[:-KEPT]:
        outdated.unlink()


def _check_it_fits(path: Path, size: int) -> None:
    """It is held twice while it is copied into the buffer."""
    if 2 * size > (available := available_bytes()):
        raise UserError(
            f"loading {path} takes {describe_bytes(2 * size)} of memory, but {describe_bytes(available)} "
            "is available; free some, or resume on a larger machine"
        )


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        with zipfile.ZipFile(file) as archive:
            # First, since NumPy believes an array's header, and checks only what it reads to the end.
            if archive.testzip():
                raise ValueError("a part does not match its checksum")
            _check_it_fits(path, sum(part.file_size for part in archive.infolist()))
        file.seek(0)
        with np.load(file, allow_pickle=False) as stored:
            arrays = dict(stored)
    index = json.loads(
        arrays[_INDEX].tobytes(), object_hook=lambda node: arrays[node[_ARRAY]] if _ARRAY in node else node
    )
    return current_checkpoint(index["state"], index["format_version"], path)


def find_checkpoint(folder: Path) -> tuple[dict[str, Any] | None, list[Path]]:
    """The newest sound state (None if the run never saved one), and the damaged files that are newer."""
    damaged: list[Path] = []
    for path in reversed(_oldest_first(folder)):
        try:
            state = _read(path)
        except PermissionError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        except (UserError, MemoryError):
            raise
        except Exception:  # zip, NumPy and JSON each have their own ways to fail
            damaged.append(path)
            continue
        for bad in damaged:
            _log.warning("%s is damaged; going on from %s instead", bad, path.name)
        return state, damaged
    if damaged:
        raise UserError(
            f"every checkpoint is damaged ({', '.join(map(str, damaged))}); "
            f"start a new run from the best policy with --init-from {folder.parent}"
        )
    return None, []


def has_checkpoint(folder: Path) -> bool:
    return bool(_oldest_first(folder))


def set_aside(damaged: Sequence[Path]) -> None:
    """Out of the numbering, so that they never count among the checkpoints kept."""
    for path in damaged:
        path.replace(path.with_suffix(".damaged"))
