"""Weights into and out of a layer, as plain arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING

from parl_apps.envs.contract import Snapshot

if TYPE_CHECKING:
    from parl_apps.runtime.backend import paddle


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
