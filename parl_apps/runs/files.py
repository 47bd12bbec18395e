"""Files that are whole or absent, and the version that each stored format carries."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from parl_apps.errors import UserError

FORMAT_VERSION = 1
"""Of every format that has never changed."""
PARTIAL_SUFFIX = ".partial"
MAX_JSON_BYTES = 2**20
MAX_LOG_BYTES = 4 * 2**30


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A failed write names no file, or the unfinished one."""
    try:
        yield
    except OSError as error:
        if error.errno is None or not str(error.filename or PARTIAL_SUFFIX).endswith(PARTIAL_SUFFIX):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """Write beside `path`, then rename: a kill or a full disk leaves what was there before."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    with _naming(path):
        try:
            partial.unlink(missing_ok=True)
            with partial.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_all(contents: dict[Path, bytes]) -> None:
    """New files, in new folders if need be: all of them, or none."""
    made: list[Path] = []
    try:
        for path, content in contents.items():
            for folder in reversed(path.parents):
                if not folder.exists():
                    folder.mkdir()
                    made.append(folder)
            with whole_file(path) as file:
                file.write(content)
            made.append(path)
    except BaseException:
        for path in reversed(made):
            path.rmdir() if path.is_dir() else path.unlink()
        raise


def append(path: Path, content: bytes) -> None:
    """All of `content`, or none of it."""
    with _naming(path), path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while content:
                content = content[file.write(content) :]
        except OSError:
            file.truncate(size)
            raise


def _read_bytes(path: Path, limit: int) -> bytes:
    try:
        if not path.is_file():
            raise UserError(f"{path} is not a file")
        if path.stat().st_size > limit:
            raise UserError(f"{path} is over the limit of {limit // 2**20:,} MiB")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path, limit: int) -> str:
    try:
        return _read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as that") from None


def read_json(path: Path, limit: int) -> dict[str, Any]:
    try:
        content = json.loads(_read_bytes(path, limit))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold a JSON object")
    return content


def write_json(path: Path, content: dict[str, Any]) -> None:
    with whole_file(path) as file:
        file.write(json.dumps(content, indent=2).encode() + b"\n")


def check_version(version: object, path: Path, newest: int = FORMAT_VERSION) -> int:
    text = str(version)[:20]
    if not text.isdecimal() or int(text) == 0:
        raise UserError(f"{path} is damaged: its format_version is {text!r}")
    if int(text) > newest:
        raise UserError(
            f"{path} has format_version {text}, but this release reads up to {newest}; upgrade parl-apps"
        )
    return int(text)


def check_file_is_new(output: Path) -> None:
    if os.path.lexists(output):
        raise UserError(f"{output} already exists and is never overwritten; choose another --output")
    if not output.parent.is_dir():
        raise UserError(f"there is no folder {output.parent} to write {output.name} in")


def new_file(output: str | Path | None, game: str, suffixes: tuple[str, ...]) -> Path:
    """The `--output` that was given, or else a free name that tells the game."""
    if output is None:
        stem = re.sub(r"\W+", "-", Path(game).name)
        names = (Path(f"{stem}-{number}{suffixes[0]}") for number in itertools.count(1))
        output = next(name for name in names if not name.exists())
    path = Path(output).expanduser()
    if path.suffix.lower() not in suffixes:
        raise UserError(f"--output {path} must end in {' or '.join(suffixes)}")
    check_file_is_new(path)
    return path
