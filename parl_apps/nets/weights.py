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


def make_orthogonal(layer: paddle.nn.Layer, gain: float, rng: np.random.Generator) -> None:
    """Orthogonal matrices and zero biases. Other parameters, such as a norm's gains, stay."""
    for name, parameter in layer.named_parameters():
        if parameter.ndim == 2:
            q, r = np.linalg.qr(rng.standard_normal(sorted(parameter.shape, reverse=True)))
            q *= gain * np.sign(r.diagonal())
            tall = parameter.shape[0] >= parameter.shape[1]
            parameter.set_value(np.ascontiguousarray(q if tall else q.T, np.float32))
        elif name.rpartition(".")[2].startswith("bias"):
            parameter.set_value(np.zeros(parameter.shape, np.float32))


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
