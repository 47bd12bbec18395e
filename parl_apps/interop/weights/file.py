"""What a weights file of any format is read as, and the limits on one."""

import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, Any

from parl_apps.envs.contract import Array

MAX_WEIGHTS_BYTES = 256 * 1024 * 1024
"""Holds for the file, for what it unpacks to, and for its arrays."""
MAX_ARRAYS = 10_000
FORMATS = "a Paddle or PyTorch state dict, a Stable-Baselines3 zip, .safetensors or .npz"


@dataclass(frozen=True)
class WeightsFile:
    kind: str
    """Paddle, PyTorch, Stable-Baselines3, safetensors or NumPy."""
    arrays: dict[str, Array]
    """Nested names are joined by dots. Paddle's linear layers are turned to PyTorch's `[outputs, inputs]`."""
    settings: dict[str, Any] = field(default_factory=dict)
    """What a Stable-Baselines3 zip says of itself."""

    def __str__(self) -> str:
        listed = [name for name in self.arrays if "bias" not in name][:8] or list(self.arrays)[:8]
        shapes = ", ".join(f"{name[:60]!r} {list(self.arrays[name].shape)}" for name in listed)
        rest = len(self.arrays) - len(listed)
        return f"a {self.kind} file that holds {shapes}" + f" and {rest:,} more" * bool(rest)


class Refused(Exception):
    """Completes a sentence that starts with the file's name."""


def over_the_limit(limit: str) -> Refused:
    return Refused(f"is over the limit of {limit}; save the network's weights alone")


def check_size(parts: Iterable[int]) -> None:
    if sum(parts) > MAX_WEIGHTS_BYTES:
        raise over_the_limit(f"{MAX_WEIGHTS_BYTES // 2**20} MiB for weights, packed or unpacked")


def check_count(n_arrays: int) -> None:
    if n_arrays > MAX_ARRAYS:
        raise over_the_limit(f"{MAX_ARRAYS:,} arrays")


def open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    check_size(member.file_size for member in archive.infolist())
    return archive
