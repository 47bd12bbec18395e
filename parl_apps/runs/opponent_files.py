"""The opponents' networks that a run or a certificate keeps, each in a file named for its checksum."""

import re
from collections.abc import Collection
from pathlib import Path

from parl_apps.envs.opponents import networks
from parl_apps.runs.files import whole_file

_PREFIX, _SUFFIX = "opponent-", ".safetensors"
offered: dict[str, Path] = {}
"""By checksum. They are read only if they come to play."""


def checksum_in_name(path: Path) -> str | None:
    """None if it is no such file."""
    found = re.fullmatch(f"{_PREFIX}([0-9a-f]{{64}}){re.escape(_SUFFIX)}", path.name)
    return found[1] if found else None


def _files_in(folder: Path) -> dict[str, Path]:
    return {checksum: path for path in folder.glob(f"{_PREFIX}*") if (checksum := checksum_in_name(path))}


def offer_opponents(folder: Path) -> None:
    """Call on opening whatever stored its opponents there."""
    offered.update(_files_in(folder.absolute()))


def keep_opponents(folder: Path, checksums: Collection[str]) -> None:
    """These, which must be at hand, and no others."""
    for checksum, path in _files_in(folder).items():
        if checksum not in checksums:
            path.unlink()
    for checksum in checksums:
        path, content = folder / f"{_PREFIX}{checksum}{_SUFFIX}", networks[checksum].content
        if not path.is_file() or path.read_bytes() != content:
            folder.mkdir(exist_ok=True)
            with whole_file(path) as file:
                file.write(content)
