"""A trained model as one safetensors file, which also says how to build it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from parl_apps.envs.contract import Snapshot
from parl_apps.errors import UserError
from parl_apps.runs.files import FORMAT_VERSION, check_version, whole_file

_HEADER = "parl_apps"


def weights_sha256(weights: Snapshot) -> str:
    """Of the weights alone, whatever file they came in."""
    digest = hashlib.sha256()
    for name, array in sorted(weights.items()):
        digest.update(f"{name}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class PolicyFile:
    task: str
    settings: dict[str, Any]
    env_steps: int
    weights: Snapshot

    def write(self, path: Path) -> None:
        header = {
            "format_version": FORMAT_VERSION,
            "task": self.task,
            "settings": self.settings,
            "env_steps": self.env_steps,
        }
        with whole_file(path) as file:
            file.write(save(self.weights, {_HEADER: json.dumps(header)}))

    @classmethod
    def read(cls, path: Path) -> "PolicyFile | None":
        """None if this is someone else's kind of file."""
        if path.suffix.lower() != ".safetensors":
            return None
        try:
            with safe_open(path, "numpy") as file:
                if _HEADER not in (file.metadata() or {}):
                    return None
                header = json.loads(file.metadata()[_HEADER])
                check_version(header["format_version"], path)
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return cls(header["task"], header["settings"], header["env_steps"], weights)
        except (SafetensorError, OSError, ValueError, KeyError) as error:
            raise UserError(f"{path} is damaged: {error}") from None
