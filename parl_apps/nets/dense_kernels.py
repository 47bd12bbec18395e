"""Linear layers and their ReLUs, forward and backward, a block of rows at a time so that it stays in cache.

`parameters` are each layer's weight and then its bias; the first `n_relus` layers have a ReLU.
"""

from collections.abc import Sequence

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.elementwise import add_rows, kernel, relu, relu_backward
from parl_apps.nets.matmul import BLOCK
from parl_apps.nets.rough import product
from parl_apps.nets.threads import row_spans, side_by_side, summed
from parl_apps.nets.transpose import transposed
from parl_apps.nets.workspace import copied, empty, zeros

LARGEST_THIN_MATRIX = 2**18  # past this, BLAS gains more by repacking the weights than that costs


@kernel
def _forward(
    rough: bool, x_BI: Floats, weight_IU: Floats, bias_1U: Floats, has_relu: bool, out_BU: Floats
) -> None:
    for first in range(0, len(x_BI), BLOCK):
        out = out_BU[first : first + BLOCK]
        product(rough, x_BI[first : first + BLOCK], weight_IU, bias_1U, out, out_BU[first + BLOCK :][:BLOCK])
        if has_relu:
            relu(out)


@kernel
def _backward(
    rough: bool,
    x_BI: Floats,
    weight_UI: Floats,
    relu_BU: Floats,
    grad_BU: Floats,
    x_grad_BI: Floats,
    scratch: tuple[Floats, Floats],
    grads: tuple[Floats, Floats],
) -> None:
    """Adds to `grads`. `relu_BU` is empty if there is no ReLU, and a gradient if it is not wanted."""
    (block_BU, zero_1I), (by_weight_IU, by_bias_1U) = scratch, grads
    for first in range(0, len(x_BI), BLOCK):
        rows = slice(first, first + BLOCK)
        grad = grad_BU[rows]
        if len(relu_BU):
            relu_backward(relu_BU[rows], grad, block_BU[: len(grad)])
            grad = block_BU[: len(grad)]
        if len(by_weight_IU):
            add_rows(grad, by_bias_1U)
            product(rough, x_BI[rows].T, grad, by_weight_IU, by_weight_IU, grad_BU[first + BLOCK :][:BLOCK])
        if len(x_grad_BI):
            product(rough, grad, weight_UI, zero_1I, x_grad_BI[rows], grad[:0])


def _backward_by_blas(
    x_BI: Floats, weight_IU: Floats, relu_BU: Floats, grad_BU: Floats, x_grad_BI: Floats
) -> list[Floats]:
    if len(relu_BU):
        grad_BU = np.where(relu_BU > 0, grad_BU, 0)
    if len(x_grad_BI):
        np.matmul(grad_BU, weight_IU.T, out=x_grad_BI)
    return [x_BI.T @ grad_BU, grad_BU.sum(axis=0)]


def forward(x_BI: Floats, parameters: Sequence[Floats], n_relus: int, rough: bool = False) -> list[Floats]:
    """The trace: the input, then each layer's output."""
    weights, biases = parameters[::2], parameters[1::2]
    trace = [x_BI, *(empty(len(x_BI), len(bias_U)) for bias_U in biases)]

    def through(rows: slice) -> None:
        for depth, (weight_IU, bias_U) in enumerate(zip(weights, biases, strict=True)):
            x, out = trace[depth][rows], trace[depth + 1][rows]
            if weight_IU.size <= LARGEST_THIN_MATRIX:
                weight_IU = copied(weight_IU) if len(x) > 4 * BLOCK else weight_IU
                _forward(rough, x, weight_IU, bias_U[None], depth < n_relus, out)
                continue
            np.add(np.matmul(x, weight_IU, out=out), bias_U, out=out)
            if depth < n_relus:
                relu(out)

    side_by_side(through, row_spans(len(x_BI), sum(weight.size for weight in weights)))
    return trace


def backward(
    trace: Sequence[Floats],
    parameters: Sequence[Floats],
    n_relus: int,
    grad_BU: Floats,
    input_wanted: bool,
    weights_wanted: bool = True,
    rough: bool = False,
) -> list[Floats]:
    """The gradient by the input, then those by the parameters. One that is not wanted may be empty."""
    weights = parameters[::2]
    input_grad_BI = empty(len(grad_BU) * input_wanted, trace[0].shape[1])

    def through(rows: slice) -> list[Floats]:
        grad, grads = grad_BU[rows], list[Floats]()
        for depth, weight_IU in reversed(list(enumerate(weights))):
            x, out = trace[depth][rows], trace[depth + 1][rows if depth < n_relus else slice(0)]
            x_grad = empty(*x.shape) if depth else input_grad_BI[rows]
            if weight_IU.size <= LARGEST_THIN_MATRIX:
                n_inputs, width = weight_IU.shape
                weight_UI = transposed(weight_IU) if len(x_grad) else weight_IU
                by_weight_IU, by_bias_1U = (
                    zeros(n_inputs * weights_wanted, width),
                    np.zeros((1, width), np.float32),
                )
                scratch = empty(BLOCK, width), np.zeros((1, n_inputs), np.float32)
                _backward(rough, x, weight_UI, out, grad, x_grad, scratch, (by_weight_IU, by_bias_1U))
                grads[:0] = by_weight_IU, by_bias_1U[0]
            else:
                grads[:0] = _backward_by_blas(x, weight_IU, out, grad, x_grad)
            grad = x_grad
        return grads

    grads = summed(side_by_side(through, row_spans(len(grad_BU), sum(weight.size for weight in weights))))
    return [input_grad_BI, *grads]
