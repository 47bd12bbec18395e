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
from parl_apps.runs.files import whole_file
from parl_apps.runs.migrations import RUN_VERSION, current_policy_header

_HEADER = "parl_apps"
_OPTIONAL = ("acting_only", "made_by")


def weights_sha256(weights: Snapshot) -> str:
    """Of the weights alone, whatever file they came in."""
    digest = hashlib.sha256()
    for name, array in sorted(weights.items()):
        digest.update(f"{name}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def _checksum(header: dict[str, Any], weights: Snapshot) -> str:
    types = {name: array.dtype.name for name, array in weights.items()}
    return hashlib.sha256(
        json.dumps([header, types, weights_sha256(weights)], sort_keys=True).encode()
    ).hexdigest()


@dataclass(frozen=True)
class PolicyFile:
    task: str
    settings: dict[str, Any]
    env_steps: int
    weights: Snapshot
    acting_only: bool = False
    """It holds the acting network alone, with no critic or mixer."""
    made_by: str | None = None
    """The command behind a team of the zoo."""

    def write(self, path: Path) -> None:
        header = {
            "format_version": RUN_VERSION,
            "task": self.task,
            "settings": self.settings,
            "env_steps": self.env_steps,
        } | {name: value for name in _OPTIONAL if (value := getattr(self, name))}
        header["checksum"] = _checksum(json.loads(json.dumps(header)), self.weights)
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
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            checksum = _checksum({name: header[name] for name in header.keys() - {"checksum"}}, weights)
            header = current_policy_header(header, checksum, path)
            if header.get("checksum") != checksum:
                raise ValueError("its checksum does not match")
            optional = {name: header[name] for name in _OPTIONAL if name in header}
            return cls(header["task"], header["settings"], header["env_steps"], weights, **optional)
        except (SafetensorError, OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged: {error}") from None
