"""Files that are whole or absent, and the version that each stored format carries."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from parl_apps.errors import UserError

FORMAT_VERSION = 1
"""Of every format that has never changed."""
PARTIAL_SUFFIX = ".partial"


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """Write beside `path`, then rename: a kill or a full disk leaves what was there before."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: dict[str, Any]) -> None:
    with whole_file(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


def check_version(version: object, path: Path, newest: int = FORMAT_VERSION) -> int:
    if not str(version).isdecimal() or int(str(version)) == 0:
        raise UserError(f"{path} is damaged: its format_version is {version!r}")
    if int(str(version)) > newest:
        raise UserError(
            f"{path} has format_version {version}, but this release reads up to {newest}; upgrade parl-apps"
        )
    return int(str(version))


def check_file_is_new(output: Path) -> None:
    if output.exists():
        raise UserError(f"{output} already exists and is never overwritten; choose another --output")
    if not output.parent.is_dir():
        raise UserError(f"there is no folder {output.parent} to write {output.name} in")
