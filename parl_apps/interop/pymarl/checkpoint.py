"""PyMARL's checkpoints: a folder for each number of steps, with three files that it always loads."""

import io
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.envs.contract import Snapshot
from parl_apps.errors import UserError, pip_command
from parl_apps.interop.pymarl.agent import export_arrays

AGENT_FILE = "agent.th"


@dataclass(frozen=True)
class Target:
    """A project to export for."""

    name: str
    hypernetworks: Mapping[str, str]
    """Its names for the parts of QMIX's mixer."""
    optimiser: Mapping[str, Any]
    """Loading an optimiser's state replaces its settings, so these are the project's own for QMIX."""


_QMIXER = {"hyper_w_1": "hyper_w_1", "hyper_w_2": "hyper_w_final", "hyper_b_1": "hyper_b_1", "hyper_b_2": "V"}
_NMIX = {"hyper_w_1": "hyper_w1", "hyper_w_2": "hyper_w2", "hyper_b_1": "hyper_b1.0", "hyper_b_2": "hyper_b2"}
_RMSPROP = {"lr": 5e-4, "alpha": 0.99, "eps": 1e-5, "momentum": 0, "centered": False, "weight_decay": 0}
_ADAM = {"betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0, "amsgrad": False}
_PYMARL = Target("PyMARL", _QMIXER, _RMSPROP)
_PYMARL2 = Target("PyMARL2", _NMIX, {"lr": 1e-3, **_ADAM})
_EPYMARL = Target("EPyMARL", _QMIXER, {"lr": 5e-4, **_ADAM})
TARGETS = {target.name.lower(): target for target in (_PYMARL, _PYMARL2, _EPYMARL)}


def target_for(format: str, settings: Any) -> Target:
    """Only PyMARL2 builds a layer norm, and only EPyMARL an agent with no GRU. `pymarl` follows the agent."""
    needed = [_PYMARL2] * settings.use_layer_norm + [_EPYMARL] * (not settings.use_rnn)
    if len(needed) > 1:
        raise UserError("no PyMARL project builds an agent with a layer norm and no GRU; use --format paddle")
    if needed and TARGETS[format] not in (_PYMARL, *needed):
        raise UserError(f"only {needed[0].name} builds this agent; use --format {needed[0].name.lower()}")
    return needed[0] if needed else TARGETS[format]


def _has_the_mixer(target: Target, settings: Any) -> bool:
    return bool(settings.mixer == "qmix" and (target is not _PYMARL2 or settings.hypernet_layers == 2))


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


def _mixer_arrays(weights: Snapshot, target: Target) -> Snapshot:
    """A Sequential counts the ReLU between two layers."""
    arrays = {}
    for key, array in weights.items():
        if key.startswith("mixer."):
            _, network, layer, kind = key.split(".")
            place = f".{2 * int(layer)}" if f"mixer.{network}.1.weight" in weights else ""
            arrays[f"{target.hypernetworks[network]}{place}.{kind}"] = np.ascontiguousarray(array.T)
    return arrays


def _checkpoint_files(folder: Path, weights: Snapshot, settings: Any, target: Target) -> dict[Path, bytes]:
    """The agent's comes first. A mixer that the project lacks is left out: agents act without it."""
    agent = export_arrays(weights)
    mixer = _mixer_arrays(weights, target) if _has_the_mixer(target, settings) else {}
    group = {**target.optimiser, "params": list(range(len(agent) + len(mixer)))}
    optimiser = {"state": {}, "param_groups": [group]}
    contents: dict[str, Mapping[str, Any]] = {AGENT_FILE: agent, "mixer.th": mixer, "opt.th": optimiser}
    return {folder / name: torch_bytes(content) for name, content in contents.items()}


def exported_files(
    weights: Snapshot, settings: Any, target: Target, env_steps: int, output: Path | None, run: Path
) -> dict[Path, bytes]:
    """The agent's comes first. `output` names a file, or a new folder if it has no suffix."""
    agent: dict[str, Any] = export_arrays(weights)
    if output is None:
        checkpoint = _checkpoint_files(run / "pymarl" / str(env_steps), weights, settings, target)
        return {run / AGENT_FILE: torch_bytes(agent), **checkpoint}
    if output.name == AGENT_FILE:
        return _checkpoint_files(output.parent, weights, settings, target)
    if not output.suffix:
        return _checkpoint_files(output / str(env_steps), weights, settings, target)
    if output.suffix.lower() == ".npz":
        np.savez(packed := io.BytesIO(), **agent)
        return {output: packed.getvalue()}
    return {output: torch_bytes(agent)}


def pymarl_arguments(settings: Any, target: Target) -> str:
    """What it must be told, to build these networks. It refuses a key that its files lack."""
    told = {"hidden_dim" if target is _EPYMARL else "rnn_hidden_dim": settings.rnn_hidden_dim}
    told |= {name: getattr(settings, name) for name in ("obs_last_action", "obs_agent_id")}
    config = "vdn" if settings.mixer == "vdn" else "iql"
    if _has_the_mixer(target, settings):
        config = "qmix"
        told |= {"mixing_embed_dim": settings.mixing_embed_dim, "hypernet_embed": settings.hypernet_embed_dim}
        told |= {} if target is _PYMARL2 else {"hypernet_layers": settings.hypernet_layers}
    if target is _EPYMARL:
        told["use_rnn"] = settings.use_rnn
    if target is _PYMARL2:  # Only its qmix.yaml has the layer norm's key, and that learner needs a mixer.
        told |= {"mixer": "qmix" if config == "qmix" else "vdn", "use_layer_norm": settings.use_layer_norm}
        config = "qmix"
    told["env_args.state_last_action"] = settings.state_last_action
    return f"--config={config} --env-config=sc2 with " + " ".join(f"{k}={v}" for k, v in told.items())


def how_to_load(last_file: Path, settings: Any, target: Target, game: str) -> str | None:
    """The command that plays what was exported, if it is a checkpoint that the project can find."""
    if last_file.name != "opt.th" or not last_file.parent.name.isdigit():
        return None
    family, _, map_name = game.partition(":")
    where = shlex.quote(f"checkpoint_path={last_file.absolute().parents[1]}")
    command = f"In {target.name}: src/main.py {pymarl_arguments(settings, target)}"
    if family not in ("battle", "smac"):
        return f"{command} {where}, with the --env-config and env_args of {game} in place of SMAC's"
    return f"{command} {shlex.quote(f'env_args.map_name={map_name}')} {where}"
