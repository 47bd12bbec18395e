"""A cluster's key: whoever holds it can run code on the cluster, and nobody else can."""

import os
import stat
from pathlib import Path

import zmq

from parl_apps.errors import UserError

_HEADER = "parl-apps-key-1"
_MAX_BYTES = 256


def home_folder() -> Path:
    """Where lasting clusters keep their logs and the default key."""
    return Path.home() / ".parl-apps"


def key_path(key_file: str | Path | None) -> Path:
    return Path(key_file).expanduser() if key_file else home_folder() / "cluster.key"


def new_key() -> str:
    """A CURVE secret key, as 40 characters of Z85."""
    return zmq.curve_keypair()[1].decode()


def create_key_file(path: Path) -> None:
    """Write a new key that only its owner can read. An existing file is left as it is."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                file.write(f"{_HEADER} {new_key()}\n")
    except OSError as error:
        raise UserError(f"cannot create the key file {path}: {error.strerror}") from None


def read_key(path: Path) -> str:
    try:
        with path.open("rb") as file:
            mode = stat.S_IMODE(os.fstat(file.fileno()).st_mode)
            content = file.read(_MAX_BYTES)
    except OSError as error:
        raise UserError(
            f"cannot read the key file {path}: {error.strerror}; "
            "copy the one that `cluster start` made, or name it with --key-file"
        ) from None
    try:
        header, key = content.decode("utf-8-sig").split()
        if header != _HEADER:
            raise ValueError(header)
        zmq.curve_public(key.encode())
    except (ValueError, zmq.ZMQError):
        raise UserError(f"{path} is not a key file; copy the one that `cluster start` made") from None
    if mode & 0o077:
        raise UserError(f"other users have access to the key file {path} (mode {mode:o}); `chmod 600` it")
    return key
