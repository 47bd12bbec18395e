"""Noticing that a finished run's text files no longer say what it wrote.

The checksums are of their values, so a file that was only saved again has not changed.
"""

import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from parl_apps.errors import UserError
from parl_apps.runs.episode_log import EPISODES_FILE, read_episodes
from parl_apps.runs.metrics import METRICS_FILE, read_metrics
from parl_apps.settings import read_yaml

CONFIG_FILE, SUMMARY_FILE = "config.yaml", "summary.json"
_READERS: dict[str, Callable[[Path], Any]] = {
    CONFIG_FILE: lambda folder: read_yaml(folder / CONFIG_FILE),
    METRICS_FILE: read_metrics,
    EPISODES_FILE: read_episodes,
}


def _checksum(values: Any) -> int:
    text = json.dumps(values, default=lambda array: zlib.crc32(array.tobytes()))
    # Some editors of JSON write 1.0 as 1.
    return zlib.crc32(json.dumps(json.loads(text, parse_int=float), sort_keys=True).encode())


def _of_file(folder: Path, name: str) -> int | None:
    try:
        return _checksum(_READERS[name](folder))
    except UserError:
        return None


def with_checksums(folder: Path, summary: Mapping[str, Any]) -> dict[str, Any]:
    others = {name: _of_file(folder, name) for name in _READERS}
    return {**summary, "checksums": {**others, SUMMARY_FILE: _checksum([summary, others])}}


def edit_notes(folder: Path, summary: Mapping[str, Any], *names: str) -> list[str]:
    """A line for the summary if it has changed, or else for each of the files named that has."""
    if not isinstance(summary.get("checksums"), dict):  # older runs have none
        return []
    others = dict(summary["checksums"])
    own = {key: value for key, value in summary.items() if key not in ("checksums", "run")}
    if others.pop(SUMMARY_FILE, None) != _checksum([own, others]):
        changed = [SUMMARY_FILE]
    else:
        changed = [name for name in names if others.get(name) != _of_file(folder, name)]
    return [f"{folder / name} has changed since the run ended" for name in changed]
