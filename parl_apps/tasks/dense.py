"""Stacks of linear layers with ReLU between them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from parl_apps.runtime.backend import paddle


def draw_weights(layer: paddle.nn.Layer, bound: float, rng: np.random.Generator) -> None:
    """Uniform first weights from `rng`, so that they depend on neither Paddle's version nor the device."""
    for parameter in layer.parameters():
        parameter.set_value(rng.uniform(-bound, bound, parameter.shape).astype(np.float32))


def linear_layers(sizes: Sequence[int], rng: np.random.Generator) -> paddle.nn.LayerList:
    layers = paddle.nn.LayerList()
    for n_in, n_out in pairwise(sizes):
        layers.append(paddle.nn.Linear(n_in, n_out))
        draw_weights(layers[-1], n_in**-0.5, rng)
    return layers


def through_layers(layers: Sequence[paddle.nn.Layer], x: paddle.Tensor) -> paddle.Tensor:
    """ReLU follows every layer but the last."""
    *hidden, last = layers
    for layer in hidden:
        x = paddle.nn.functional.relu(layer(x))
    return last(x)
