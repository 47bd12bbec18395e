"""Weights into and out of a layer, as plain arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from parl_apps.envs.contract import Snapshot

if TYPE_CHECKING:
    from parl_apps.runtime.backend import paddle


def draw_weights(layer: paddle.nn.Layer, bound: float, rng: np.random.Generator | None = None) -> None:
    """Uniform first weights. Those from `rng` depend on neither Paddle's version nor the device."""
    for parameter in layer.parameters():
        if rng is None:
            parameter.set_value(parameter.detach().clone().uniform_(-bound, bound))
        else:
            parameter.set_value(rng.uniform(-bound, bound, parameter.shape).astype(np.float32))


def weights_of(layer: paddle.nn.Layer) -> Snapshot:
    return {name: tensor.numpy() for name, tensor in layer.state_dict().items()}


def shape_differences(layer: paddle.nn.Layer, weights: Snapshot) -> list[str]:
    """Paddle only warns of these, and then plays on with the weights it had."""
    needed = {name: tuple(tensor.shape) for name, tensor in layer.state_dict().items()}
    given = {name: array.shape for name, array in weights.items()}
    return [
        f"{name} is {given.get(name, 'absent')} but must be {needed.get(name, 'absent')}"
        for name in {**needed, **given}
        if needed.get(name) != given.get(name)
    ]


def load_weights(layer: paddle.nn.Layer, weights: Snapshot) -> None:
    for name, tensor in layer.state_dict().items():
        tensor.set_value(weights[name])
