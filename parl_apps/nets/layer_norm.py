"""Layer normalisation over the last axis. Paddle's own backward pass is slower than all the other layers'."""

import math
from functools import partial
from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.autograd import call, suits_kernels
from parl_apps.nets.elementwise import ZERO, inner, kernel
from parl_apps.nets.threads import row_spans, side_by_side, summed
from parl_apps.nets.workspace import empty, zeros
from parl_apps.runtime.backend import paddle
from parl_apps.runtime.lanes import WIDTH, Lanes, if_bit, load, splat, store, total_of

_WORK_PER_VALUE = 32  # in multiply-adds that take as long


@inner
def _centred(x_BH: Floats, b: int, h: int, mean: np.float32) -> Lanes:
    """Zero past the row's end."""
    return if_bit((1 << min(x_BH.shape[1] - h, WIDTH)) - 1, load(x_BH, b, h) - mean, ZERO)


@kernel
def _forward(x_BH: Floats, affine_2H: Floats, epsilon: float, moments_B2: Floats, out_BH: Floats) -> None:
    """`moments_B2` gets each row's mean, and one over its deviation."""
    size = x_BH.shape[1]
    for b in range(len(x_BH)):
        total, squares = splat(ZERO), splat(ZERO)
        for h in range(0, size, WIDTH):
            total += load(x_BH, b, h)
        mean = total_of(total) / np.float32(size)
        for h in range(0, size, WIDTH):
            centred = _centred(x_BH, b, h, mean)
            squares += centred * centred
        scale = np.float32(1 / math.sqrt(total_of(squares) / size + epsilon))
        moments_B2[b, 0], moments_B2[b, 1] = mean, scale
        for h in range(0, size, WIDTH):
            standard = (load(x_BH, b, h) - mean) * scale
            store(out_BH, b, h, standard * load(affine_2H, 0, h) + load(affine_2H, 1, h))


@kernel
def _backward(
    x_BH: Floats,
    affine_2H: Floats,
    moments_B2: Floats,
    grad_BH: Floats,
    x_grad_BH: Floats,
    by_affine_2H: Floats,
) -> None:
    """Adds to `by_affine_2H`, and fills `x_grad_BH` unless it is empty."""
    size = x_BH.shape[1]
    for b in range(len(x_BH)):
        mean, scale, total, along = moments_B2[b, 0], moments_B2[b, 1], splat(ZERO), splat(ZERO)
        for h in range(0, size, WIDTH):
            grad, standard = load(grad_BH, b, h), (load(x_BH, b, h) - mean) * scale
            store(by_affine_2H, 0, h, load(by_affine_2H, 0, h) + grad * standard)
            store(by_affine_2H, 1, h, load(by_affine_2H, 1, h) + grad)
            grad = grad * load(affine_2H, 0, h)
            total, along = total + grad, along + grad * standard
        shift, slope = total_of(total) / np.float32(size), total_of(along) * scale / np.float32(size)
        for h in range(0, size if len(x_grad_BH) else 0, WIDTH):
            grad = load(grad_BH, b, h) * load(affine_2H, 0, h)
            store(x_grad_BH, b, h, scale * (grad - shift - slope * (load(x_BH, b, h) - mean)))


def _normalise(epsilon: float, arrays: list[Floats], _: bool) -> Any:
    x, affine_2H = arrays[0], np.array(arrays[1:])
    x_BH = x.reshape(-1, size := x.shape[-1])
    moments_B2, out_BH = empty(len(x_BH), 2), empty(*x_BH.shape)
    spans = row_spans(len(x_BH), _WORK_PER_VALUE * size)
    side_by_side(lambda rows: _forward(x_BH[rows], affine_2H, epsilon, moments_B2[rows], out_BH[rows]), spans)

    def backward(grads: list[Floats], wanted: list[bool]) -> list[Any]:
        grad_BH, x_grad_BH = grads[0].reshape(x_BH.shape), empty(len(x_BH) * wanted[0], size)

        def through(rows: slice) -> list[Floats]:
            by_affine_2H = zeros(2, size)
            _backward(x_BH[rows], affine_2H, moments_B2[rows], grad_BH[rows], x_grad_BH[rows], by_affine_2H)
            return [by_affine_2H]

        by_affine_2H = summed(side_by_side(through, spans))[0]
        return [x_grad_BH.reshape(x.shape) if wanted[0] else None, *by_affine_2H]

    return [out_BH.reshape(x.shape)], backward


class LayerNorm(paddle.nn.LayerNorm):
    """Paddle's layer, over a last axis of `size` values."""

    def __init__(self, size: int, epsilon: float = 1e-5) -> None:
        super().__init__(size, epsilon)

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        if suits_kernels(x, weight_H := self.weight) and x.shape[-1:] == weight_H.shape:
            return call(partial(_normalise, self._epsilon), x, weight_H, self.bias)[0]
        # Given the weight, Paddle leaves it out of a gradient that is taken by the input alone.
        standard = paddle.nn.functional.layer_norm(x, weight_H.shape, epsilon=self._epsilon)
        return standard * weight_H + self.bias
