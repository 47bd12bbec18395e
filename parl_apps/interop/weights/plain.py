"""A plain MLP or CNN as a policy: its best output is the action, or its outputs through tanh are."""

import math

import numpy as np

from parl_apps.config.schema import MAX_LAYERS, MAX_WIDTH
from parl_apps.envs.contract import EnvSpec, Snapshot
from parl_apps.errors import UserError
from parl_apps.interop.weights.contract import Chain, Convolution, ImportedWeights
from parl_apps.interop.weights.order import Layer, check_only_activations_between, in_order, layers_of

_NATURE = (Convolution(4), Convolution(2), Convolution(1))
_NATURE_FILTERS = [32, 64, 64]
_POOLED = Convolution(1, 2, pooled=True)
# Weights show the kernels but not the strides, so only published stacks are known.
_KNOWN_CONVOLUTIONS: list[tuple[tuple[int, ...], tuple[Convolution, ...]]] = [
    ((8, 4, 3), _NATURE),  # Mnih et al. 2015
    ((8, 4), _NATURE[:2]),  # Mnih et al. 2013
    ((5, 5), (Convolution(5), Convolution(5))),  # van Hasselt et al. 2019
    ((8, 4, 3), (Convolution(4, 1), Convolution(2, 2), Convolution(1))),  # PARL's A2C
    ((5, 5, 4, 3), (_POOLED, _POOLED, Convolution(1, 1, pooled=True), Convolution(1, 1))),  # PARL's DQN
]


def _known_convolutions(layers: list[Layer], n_features: int, spec: EnvSpec) -> tuple[Convolution, ...]:
    kernels = [layer.weight.shape[2:] for layer in layers]
    for sides, stack in _KNOWN_CONVOLUTIONS:
        if kernels == [(side, side) for side in sides]:
            picture = np.array(spec.obs_shape[1:])
            for side, each in zip(sides, stack, strict=True):
                picture = ((picture + 2 * each.padding - side) // each.stride + 1) // (1 + each.pooled)
            if layers[-1].n_outputs * math.prod(picture) == n_features:
                return stack
    raise UserError(
        f"weights do not show strides or pooling, and no CNN that is known here has the kernels {kernels}"
        f" and {n_features} features"
    )


def _check_fit(chain: list[Layer], spec: EnvSpec) -> None:
    first, last = chain[0], chain[-1]
    if spec.pixels != (first.weight.ndim == 4):
        takes, gives = ("vectors", "frames") if spec.pixels else ("frames", "vectors")
        raise UserError(f"the network takes {takes}, but the game gives {gives} of {list(spec.obs_shape)}")
    misfits = [
        f"{layer.name!r} {verb} {has} where the game has {needed} {what}"
        for layer, verb, has, needed, what in (
            (first, "reads", first.n_inputs, spec.obs_shape[0], "frames" if spec.pixels else "observations"),
            (last, "gives", last.n_outputs, spec.n_actions, "actions"),
        )
        if has != needed
    ]
    if misfits:
        restrict = spec.pixels and 1 < last.n_outputs < spec.n_actions
        mend = f"give --restrict-actions {last.n_outputs} or" if restrict else "give"
        raise UserError(f"{', and '.join(misfits)}; {mend} the game that it was trained on")


def import_weights(
    arrays: Snapshot, spec: EnvSpec, activation: str, *, is_stated: bool, input_scale: float = 1.0
) -> ImportedWeights:
    convolutions, dense = in_order(layers_of(arrays), spec.obs_shape[0])
    chain = convolutions + dense
    _check_fit(chain, spec)
    stack = _known_convolutions(convolutions, dense[0].n_inputs, spec) if convolutions else ()
    if not (is_stated or any(each.pooled for each in stack)):
        check_only_activations_between(chain)

    weights: Snapshot = {}
    for part, layers in (("convs", convolutions), ("layers", dense)):
        for index, layer in enumerate(layers):
            weight = np.ascontiguousarray(layer.weight.T if part == "layers" else layer.weight, np.float32)
            weights[f"{part}.{index}.weight"] = weight * (input_scale if layer is chain[0] else 1)
            weights[f"{part}.{index}.bias"] = layer.bias.astype(np.float32)
    reading = (
        f"{', '.join(layer.name[:40] or 'one layer' for layer in chain)} with {activation} between, on"
        f" {'frames in [0, 1]' if stack else 'raw observations'}, then"
        f" {'the best output' if spec.discrete else 'tanh, stretched to the bounds of the actions'}"
    )
    hidden_sizes = tuple(layer.n_outputs for layer in dense[:-1])
    is_nature = stack == _NATURE and [layer.n_outputs for layer in convolutions] == _NATURE_FILTERS
    are_stock_widths = 0 < len(hidden_sizes) <= MAX_LAYERS and max(hidden_sizes) <= MAX_WIDTH
    is_stock = activation == "relu" and are_stock_widths and (is_nature or not stack)
    if not is_stock or len(spec.groups) > 1:
        return ImportedWeights(weights, reading, chain=Chain(activation, stack))
    task, settings = ("dqn", {"dueling": False}) if spec.discrete else ("ddpg", {"obs_agent_id": False})
    return ImportedWeights(weights, reading, task, {**settings, "hidden_sizes": hidden_sizes})
