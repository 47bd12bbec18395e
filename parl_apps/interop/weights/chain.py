"""Layers in their order as a network of ours: a stock task's where one has that form, or else a `Chain`."""

import numpy as np

from parl_apps.config.schema import MAX_LAYERS, MAX_WIDTH
from parl_apps.envs.contract import EnvSpec, Snapshot
from parl_apps.interop.weights.contract import Chain, Convolution, ImportedWeights
from parl_apps.interop.weights.order import Layer

NATURE = (Convolution(4), Convolution(2), Convolution(1))
_NATURE_FILTERS = [32, 64, 64]


def chain_weights(layers: list[Layer]) -> Snapshot:
    weights: Snapshot = {}
    for part, ndim in (("convs", 4), ("layers", 2)):
        for index, layer in enumerate(layer for layer in layers if layer.weight.ndim == ndim):
            weight = layer.weight.T if part == "layers" else layer.weight
            weights[f"{part}.{index}.weight"] = np.ascontiguousarray(weight, np.float32)
            weights[f"{part}.{index}.bias"] = layer.bias.astype(np.float32)
    return weights


def _widths(weights: Snapshot, part: str) -> list[int]:
    return [len(bias) for key, bias in weights.items() if key.startswith(part) and key.endswith("bias")]


def as_imported(chain: Chain, weights: Snapshot, spec: EnvSpec, reading: str) -> ImportedWeights:
    hidden_sizes = tuple(_widths(weights, "layers")[:-1])
    is_nature = chain.convolutions == NATURE and _widths(weights, "convs") == _NATURE_FILTERS
    is_stock = (
        chain.activation == "relu"
        and (is_nature or not chain.convolutions)
        and not chain.parts
        and (spec.discrete or (chain.squashes and chain.output_limit is None))
        and 0 < len(hidden_sizes) <= MAX_LAYERS
        and max(hidden_sizes) <= MAX_WIDTH
    )
    if not is_stock or len(spec.groups) > 1:
        return ImportedWeights(weights, reading, chain=chain)
    task, settings = ("dqn", {"dueling": False}) if spec.discrete else ("ddpg", {"obs_agent_id": False})
    return ImportedWeights(weights, reading, task, {**settings, "hidden_sizes": hidden_sizes})
