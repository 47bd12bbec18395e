"""PyMARL's checkpoints: a folder for each number of steps, with three files that it always loads."""

import io
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.envs.contract import Snapshot
from parl_apps.errors import UserError, pip_command
from parl_apps.interop.pymarl.agent import export_arrays

AGENT_FILE = "agent.th"
_HYPERNETWORKS = {
    "hyper_w_1": "hyper_w_1",
    "hyper_w_2": "hyper_w_final",
    "hyper_b_1": "hyper_b_1",
    "hyper_b_2": "V",
}
# Loading an optimiser's state replaces its settings, so these are PyMARL's own defaults.
_RMSPROP = {"lr": 5e-4, "alpha": 0.99, "eps": 1e-5, "momentum": 0, "centered": False, "weight_decay": 0}


def find_agent(folder: Path) -> Path | None:
    """In one checkpoint, or in the last of a run's."""
    saved = [path for path in folder.glob(f"*/{AGENT_FILE}") if path.parent.name.isdecimal()]
    last = max(saved, key=lambda path: int(path.parent.name), default=folder / AGENT_FILE)
    return last if last.is_file() else None


def torch_bytes(content: Mapping[str, Any]) -> bytes:
    """What `torch.save` writes, with arrays as tensors, in the layout that PyTorch before 1.6 reads too."""
    try:
        import torch  # an extra
    except ImportError:
        raise UserError(f"writing a PyTorch file needs PyTorch: {pip_command('install', 'torch')}") from None
    tensors = {
        name: torch.tensor(np.ascontiguousarray(value)) if isinstance(value, np.ndarray) else value
        for name, value in content.items()
    }
    torch.save(tensors, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    return file.getvalue()


def _mixer_arrays(weights: Snapshot) -> Snapshot:
    """Its `QMixer` keeps a lone layer bare, and counts the ReLU between two."""
    arrays = {}
    for key, array in weights.items():
        if key.startswith("mixer."):
            _, network, layer, kind = key.split(".")
            place = f".{2 * int(layer)}" if f"mixer.{network}.1.weight" in weights else ""
            arrays[f"{_HYPERNETWORKS[network]}{place}.{kind}"] = np.ascontiguousarray(array.T)
    return arrays


def _checkpoint_files(folder: Path, weights: Snapshot, settings: Any) -> dict[Path, bytes]:
    """The agent's comes first. A mixer that PyMARL lacks is left out, as in IQL: agents act without it."""
    agent = export_arrays(weights)
    mixer = _mixer_arrays(weights) if settings.mixer == "qmix" else {}
    optimiser = {"state": {}, "param_groups": [{**_RMSPROP, "params": list(range(len(agent) + len(mixer)))}]}
    contents: dict[str, Mapping[str, Any]] = {AGENT_FILE: agent, "mixer.th": mixer, "opt.th": optimiser}
    return {folder / name: torch_bytes(content) for name, content in contents.items()}


def exported_files(
    weights: Snapshot, settings: Any, env_steps: int, output: Path | None, run: Path
) -> dict[Path, bytes]:
    """The agent's comes first. `output` names a file, or a new folder if it has no suffix."""
    agent: dict[str, Any] = export_arrays(weights)
    if output is None:
        checkpoint = _checkpoint_files(run / "pymarl" / str(env_steps), weights, settings)
        return {run / AGENT_FILE: torch_bytes(agent), **checkpoint}
    if output.name == AGENT_FILE:
        return _checkpoint_files(output.parent, weights, settings)
    if not output.suffix:
        return _checkpoint_files(output / str(env_steps), weights, settings)
    if output.suffix.lower() == ".npz":
        np.savez(packed := io.BytesIO(), **agent)
        return {output: packed.getvalue()}
    return {output: torch_bytes(agent)}


def pymarl_arguments(settings: Any) -> str:
    """What PyMARL must be told, to build these networks. Only EPyMARL has no GRU, and only PyMARL2 a norm."""
    told = {"rnn_hidden_dim" if settings.use_rnn else "hidden_dim": settings.rnn_hidden_dim}
    if settings.mixer == "qmix":
        told |= {name: getattr(settings, name) for name in ("mixing_embed_dim", "hypernet_layers")}
        told["hypernet_embed"] = settings.hypernet_embed_dim
    if not (settings.use_rnn and settings.obs_last_action and settings.obs_agent_id):
        told |= {name: getattr(settings, name) for name in ("obs_last_action", "obs_agent_id")}
    told |= {} if settings.use_rnn else {"use_rnn": False}
    told |= {"use_layer_norm": True} if settings.use_layer_norm else {}
    told |= {} if settings.state_last_action else {"env_args.state_last_action": False}
    config = settings.mixer if settings.mixer in ("qmix", "vdn") else "iql"
    return f"--config={config} --env-config=sc2 with " + " ".join(f"{k}={v}" for k, v in told.items())


def how_to_load(last_file: Path, settings: Any, game: str) -> str | None:
    """The command that plays what was exported, if it is a checkpoint that PyMARL can find."""
    if last_file.name != "opt.th" or not last_file.parent.name.isdigit():
        return None
    project = "PyMARL2" if settings.use_layer_norm else "PyMARL" if settings.use_rnn else "EPyMARL"
    map_name = shlex.quote(f"env_args.map_name={game.partition(':')[2]}")
    where = shlex.quote(f"checkpoint_path={last_file.absolute().parents[1]}")
    return f"In {project}: src/main.py {pymarl_arguments(settings)} {map_name} {where}"
