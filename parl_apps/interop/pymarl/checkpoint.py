"""A QMIX policy as the files that PyMARL's `checkpoint_path` loads: all three, even if it only evaluates."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Snapshot
from parl_apps.interop.pymarl.agent import export_arrays
from parl_apps.interop.weights.files import torch_bytes

AGENT_FILE = "agent.th"
_HYPERNETWORKS = {
    "hyper_w_1": "hyper_w_1",
    "hyper_w_2": "hyper_w_final",
    "hyper_b_1": "hyper_b_1",
    "hyper_b_2": "V",
}
# Loading an optimiser's state replaces its settings, so these are PyMARL's own defaults.
_RMSPROP = {"lr": 5e-4, "alpha": 0.99, "eps": 1e-5, "momentum": 0, "centered": False, "weight_decay": 0}


def mixer_arrays(weights: Snapshot) -> Snapshot:
    """Its `QMixer` keeps a lone layer bare, and counts the ReLU between two."""
    arrays = {}
    for key, array in weights.items():
        if key.startswith("mixer."):
            _, network, layer, kind = key.split(".")
            place = f".{2 * int(layer)}" if f"mixer.{network}.1.weight" in weights else ""
            arrays[f"{_HYPERNETWORKS[network]}{place}.{kind}"] = np.ascontiguousarray(array.T)
    return arrays


def checkpoint_files(weights: Snapshot, settings: Any) -> dict[str, bytes]:
    """By name. A mixer that PyMARL lacks is left out, as in IQL: the agents act without it."""
    agent = export_arrays(weights)
    mixer = mixer_arrays(weights) if settings.mixer == "qmix" else {}
    optimiser = {"state": {}, "param_groups": [{**_RMSPROP, "params": list(range(len(agent) + len(mixer)))}]}
    return {AGENT_FILE: torch_bytes(agent), "mixer.th": torch_bytes(mixer), "opt.th": torch_bytes(optimiser)}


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
