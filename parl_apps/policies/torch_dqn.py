"""PyTorch Q networks in the layouts of CROP and Stable-Baselines3, as weights for our `QNetwork`."""

import logging
import math
import re

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Snapshot
from parl_apps.errors import UserError, unknown_name
from parl_apps.policies.imported import ImportedWeights

_PLAIN_LAYOUTS = ("nature", "aug", "adv", "pgd", "cov", "graddqn", "radialrl")
"""One architecture, trained in seven ways."""
_NOISY_INPUT_SCALE = {"noisynet": 1 / 255, "noisynet-unit": 1.0}
"""Applied to frames already in [0, 1]. CROP's NoisyNet divides by 255 inside, and so do its callers."""
LAYOUTS = (*_PLAIN_LAYOUTS, *_NOISY_INPUT_SCALE, "sb3")

_SEQUENTIAL_KEY = re.compile(r"(?:module\.)?(?:network\.)?(\d{1,3})\.(weight|bias)(_mu|_sig)?")
_SB3_KEY = re.compile(r"q_net\.(features_extractor\.(?:cnn|linear)|q_net)\.(\d{1,3})\.(weight|bias)")
_log = logging.getLogger(__name__)

_Layers = list[dict[str, Array]]
"""From input to output, each with its `weight` and `bias` in PyTorch's shapes."""


def import_weights(arrays: Snapshot, spec: EnvSpec, layout: str | None) -> ImportedWeights | None:
    """With no layout named, the keys decide. Noisy layers are read at their mean weights."""
    if layout is not None and layout.lower() not in LAYOUTS:
        raise unknown_name("--dqn-type", layout, LAYOUTS)
    found = _layouts_that_fit(arrays)
    if layout is None and not found:
        return None
    if layout is not None and layout.lower() not in found:
        mend = f"use --dqn-type {found[0]} or leave it out" if found else "they fit no DQN layout"
        raise UserError(f"the file's keys ({_some(list(arrays))}) are not --dqn-type {layout}'s; {mend}")
    chosen = (layout or found[0]).lower()
    layers = _sb3_layers(arrays) if chosen == "sb3" else _sequential_layers(arrays)
    hidden_sizes = _check_fit(layers, spec)

    scale = _NOISY_INPUT_SCALE.get(chosen, 1.0) if spec.pixels else 1.0
    if scale != 1 and layout is None:
        _log.warning(
            "read as --dqn-type noisynet, which divides frames by 255 twice as CROP's does; "
            "give --dqn-type noisynet-unit if yours divides once"
        )
    n_convs = len(layers) - len(hidden_sizes) - 1
    weights: Snapshot = {}
    for index, layer in enumerate(layers):
        name = f"convs.{index}" if index < n_convs else f"layers.{index - n_convs}"
        weight = layer["weight"] if index < n_convs else layer["weight"].T
        weights[f"{name}.weight"] = np.ascontiguousarray(weight, np.float32) * (scale if index == 0 else 1)
        weights[f"{name}.bias"] = layer["bias"].astype(np.float32)
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise UserError("the network's weights hold NaN or infinity; use an earlier checkpoint")
    return ImportedWeights({"hidden_sizes": hidden_sizes, "dueling": False}, weights)


def _layouts_that_fit(arrays: Snapshot) -> tuple[str, ...]:
    if any(_SB3_KEY.fullmatch(key) for key in arrays):
        return ("sb3",)
    if not any(_SEQUENTIAL_KEY.fullmatch(key) for key in arrays):
        return ()
    return tuple(_NOISY_INPUT_SCALE) if any(key.endswith("_mu") for key in arrays) else _PLAIN_LAYOUTS


def _sb3_layers(arrays: Snapshot) -> _Layers:
    layers: dict[tuple[str, int], dict[str, Array]] = {}
    for part, index, kind, array in _parse(arrays, _SB3_KEY, ignore="q_net_target."):
        layers.setdefault((part, int(index)), {})[kind] = array
    return [layers[place] for place in sorted(layers)]  # The parts' names sort in the order they run.


def _sequential_layers(arrays: Snapshot) -> _Layers:
    layers: dict[int, dict[str, Array]] = {}
    noisy = False
    for index, kind, suffix, array in _parse(arrays, _SEQUENTIAL_KEY):
        noisy |= suffix is not None
        if suffix != "_sig":
            layers.setdefault(int(index), {})[kind] = array
    # Positions are all that tells of the layers without weights: a ReLU each, one Flatten, NoisyNet's Scale.
    places = sorted(layers)
    pixels = any(array.ndim == 4 for array in arrays.values())
    expected = [2 * n + (pixels and n >= 3) + (pixels and noisy) for n in range(len(places))]
    if places != expected:
        raise UserError(
            f"the file's layers sit at positions {places} of their Sequential, not {expected}, so the "
            "network has layers that its weights do not show; only plain ReLU networks can be read"
        )
    return [layers[place] for place in places]


def _parse(arrays: Snapshot, pattern: re.Pattern[str], ignore: str | None = None) -> list[tuple]:
    """Each key's parts and its array. An unread array would silently give another network."""
    matches = {key: pattern.fullmatch(key) for key in arrays if not (ignore and key.startswith(ignore))}
    if strays := [key for key, match in matches.items() if not match]:
        raise UserError(f"the file holds arrays that no plain Q network has: {_some(strays)}")
    return [(*match.groups(), arrays[key]) for key, match in matches.items() if match]


def _check_fit(layers: _Layers, spec: EnvSpec) -> tuple[int, ...]:
    """The hidden widths, once every shape is what this game needs."""
    from parl_apps.tasks.dqn.model import NATURE_CONVOLUTIONS

    if not spec.discrete:
        raise UserError(f"the file holds a Q network, but {spec.name} has continuous actions")
    if any(len(layer) != 2 or layer["weight"].ndim not in (2, 4) for layer in layers):
        raise UserError("every layer must be linear or convolutional, with both a weight and a bias")
    shapes = [layer["weight"].shape for layer in layers]
    game = f"{spec.name}, with observations {spec.obs_shape} and {spec.n_actions} actions"
    if spec.pixels != (len(shapes[0]) == 4):
        takes = "vectors" if spec.pixels else "frames"
        raise UserError(
            f"the network takes {takes} (its first weight is {shapes[0]}) and does not fit {game}"
        )

    needed: list[tuple[int, ...]] = []
    channels, *picture = spec.obs_shape
    for filters, kernel, stride in NATURE_CONVOLUTIONS if spec.pixels else ():
        needed.append((filters, channels, kernel, kernel))
        channels, picture = filters, [(side - kernel) // stride + 1 for side in picture]
    hidden_sizes = tuple(shape[0] for shape in shapes[len(needed) : -1])
    if not hidden_sizes:
        raise UserError(f"the network has no hidden dense layer (its weights are {shapes})")
    needed += zip(
        (*hidden_sizes, spec.n_actions), (channels * math.prod(picture), *hidden_sizes), strict=True
    )

    misfits = []
    for number, (layer, shape) in enumerate(zip(layers, needed, strict=True), 1):
        if layer["weight"].shape != shape:
            misfits.append(f"layer {number}'s weight is {layer['weight'].shape} but must be {shape}")
        elif layer["bias"].shape != shape[:1]:
            misfits.append(f"layer {number}'s bias is {layer['bias'].shape} but must be {shape[:1]}")
    if misfits:
        n_outputs = shapes[-1][0]
        restrict = spec.pixels and n_outputs < spec.n_actions
        mend = f"give --restrict-actions {n_outputs} or" if restrict else "give"
        raise UserError(
            f"the network does not fit {game}: {'; '.join(misfits)}; {mend} the game that it was trained on"
        )
    return hidden_sizes


def _some(keys: list[str]) -> str:
    return ", ".join(repr(key[:60]) for key in keys[:4]) + (", ..." if len(keys) > 4 else "")
