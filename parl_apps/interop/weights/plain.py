"""Bare arrays as a plain MLP or CNN. They do not show that they are one, so the user has to say."""

import math

import numpy as np

from parl_apps.envs.contract import EnvSpec, Snapshot
from parl_apps.errors import UserError
from parl_apps.interop.weights.chain import NATURE, as_imported, chain_weights
from parl_apps.interop.weights.contract import Chain, Convolution, FileSettings, ImportedWeights, Unsaid
from parl_apps.interop.weights.order import Layer, in_order, layers_of

MAX_NETWORKS = 16
_POOLED = Convolution(1, 2, pooled=True)
# Weights show the kernels but not the strides, so only published stacks are known.
_KNOWN_CONVOLUTIONS: list[tuple[tuple[int, ...], tuple[Convolution, ...]]] = [
    ((8, 4, 3), NATURE),  # Mnih et al. 2015
    ((8, 4), NATURE[:2]),  # Mnih et al. 2013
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
        raise UserError(
            f"{', and '.join(misfits)}; if it has one output for each action, {mend} the game that it was"
            " trained on"
        )


def _in_order(arrays: Snapshot, spec: EnvSpec) -> tuple[list[Layer], tuple[Convolution, ...]]:
    convolutions, dense = in_order(layers_of(arrays), spec.obs_shape[0])
    _check_fit(convolutions + dense, spec)
    stack = _known_convolutions(convolutions, dense[0].n_inputs, spec) if convolutions else ()
    return convolutions + dense, stack


def fits(arrays: Snapshot, spec: EnvSpec) -> bool:
    try:
        return bool(_in_order(arrays, spec))
    except UserError:
        return False


def check_says_no_more(arrays: Snapshot, spec: EnvSpec, told: FileSettings) -> None:
    """Refuses where the file or the game shows that the outputs may mean something else than they will."""
    if spec.discrete and told.squash != "auto":
        raise UserError("--squash is for continuous actions, and the game's are discrete")
    if len(spec.choice_counts) > 1 and sum(spec.choice_counts) == spec.n_actions:
        raise UserError("weights do not show whether its outputs score each choice, or their combinations")
    for key, array in arrays.items():
        if key.endswith("weight") and array.dtype.kind != "f":
            raise UserError(f"{key[:60]!r} holds integers, as a quantised layer does; save it as floats")
        if spec.action_bounds and key.endswith(("action_scale", "action_bias")):
            low_A, high_A = np.array(spec.action_bounds)
            ours_A = (high_A - low_A if key.endswith("scale") else high_A + low_A) / 2
            if array.size not in (1, len(ours_A)) or not np.allclose(array.ravel(), ours_A, atol=1e-6):
                raise UserError(f"its {key[:60]!r} stretches actions to other bounds than the game's")


def _check_said(spec: EnvSpec, told: FileSettings) -> None:
    asked = []
    if told.activation == "auto":
        asked.append("--activation with what lies between its layers, such as relu or tanh")
    if told.squash == "auto" and not spec.discrete:
        asked.append("--squash tanh or --squash clip for how its outputs become actions")
    if asked:
        network = "CNN on frames in [0, 1]" if spec.pixels else "MLP on raw observations"
        raise Unsaid(
            f"weights do not show what a network computes; if it is a plain {network}, give"
            f" {', and '.join(asked)}"
        )


def import_weights(
    arrays: Snapshot, spec: EnvSpec, told: FileSettings, input_scale: float
) -> ImportedWeights:
    layers, stack = _in_order(arrays, spec)
    _check_said(spec, told)
    weights, squashes = chain_weights(layers), told.squash != "clip"
    if stack:
        weights["convs.0.weight"] = weights["convs.0.weight"] * input_scale
    ending = "tanh, stretched to the bounds of the actions" if squashes else "clipped to the actions' bounds"
    reading = (
        f"{', '.join(layer.name[:40] or 'one layer' for layer in layers)} with {told.activation} between, on"
        f" {'frames in [0, 1]' if stack else 'raw observations'}, then"
        f" {'the best output' if spec.discrete else ending}"
    )
    return as_imported(Chain(told.activation, stack, squashes), weights, spec, reading)
