"""An `MLP`, forward and backward.

At these sizes Paddle spends far longer dispatching an operation than computing it. `FusedMLP` does the same
arithmetic on the same memory, with one matrix product and one fused kernel per layer and direction.
Axis letters: `B` batch, `I` a layer's inputs, `U` its units.
"""

from collections.abc import Mapping

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.runtime.compiled import cached


@cached()
def _add_bias(out_BU: Floats, bias_U: Floats, relu: bool) -> None:
    for b in range(out_BU.shape[0]):
        for u in range(out_BU.shape[1]):
            value = out_BU[b, u] + bias_U[u]
            out_BU[b, u] = np.float32(0) if relu and value < 0 else value


@cached()
def _back_through_relu(grad_BU: Floats, out_BU: Floats) -> None:
    for b in range(out_BU.shape[0]):
        for u in range(out_BU.shape[1]):
            grad_BU[b, u] *= np.float32(out_BU[b, u] > 0)


@cached()
def _sum_rows(grad_BU: Floats, sum_U: Floats) -> None:
    sum_U[:] = 0
    for b in range(grad_BU.shape[0]):
        for u in range(grad_BU.shape[1]):
            sum_U[u] += grad_BU[b, u]


def _by_layer(views: Mapping[str, Floats], prefix: str) -> list[tuple[Floats, Floats]]:
    weight_then_bias = [view for name, view in views.items() if name.startswith(f"{prefix}.")]
    return list(zip(weight_then_bias[::2], weight_then_bias[1::2], strict=True))


class FusedMLP:
    """The `MLP` named `prefix`, from `FlatWeights.named`; gradients go to `Optimizer.grads`."""

    def __init__(
        self, prefix: str, weights: Mapping[str, Floats], grads: Mapping[str, Floats] | None = None
    ) -> None:
        self._layers = _by_layer(weights, prefix)
        self._grads = _by_layer(grads or {}, prefix)

    def trace(self, x_BI: Floats) -> list[Floats]:
        """The input, then each layer's output: all that a backward pass needs."""
        trace = [x_BI]
        for depth, (weight_IU, bias_U) in enumerate(self._layers, start=1):
            out_BU = np.dot(trace[-1], weight_IU)
            _add_bias(out_BU, bias_U, depth < len(self._layers))
            trace.append(out_BU)
        return trace

    def __call__(self, x_BI: Floats) -> Floats:
        return self.trace(x_BI)[-1]

    def backward(self, trace: list[Floats], grad_BU: Floats) -> None:
        """Overwrite the weights' gradients, given the loss's gradient with respect to the output."""
        for index in reversed(range(len(self._layers))):
            weight_grad_IU, bias_grad_U = self._grads[index]
            np.dot(trace[index].T, grad_BU, out=weight_grad_IU)
            _sum_rows(grad_BU, bias_grad_U)
            if index:
                grad_BU = self._back_through(index, trace, grad_BU)

    def input_gradient(self, trace: list[Floats], grad_BU: Floats, columns: slice) -> Floats:
        """The gradient with respect to some columns of the input, leaving the weights' gradients alone."""
        for index in reversed(range(1, len(self._layers))):
            grad_BU = self._back_through(index, trace, grad_BU)
        first_weight_IU, _ = self._layers[0]
        return np.dot(grad_BU, first_weight_IU[columns].T)

    def _back_through(self, index: int, trace: list[Floats], grad_BU: Floats) -> Floats:
        weight_IU, _ = self._layers[index]
        grad_BI = np.dot(grad_BU, weight_IU.T)
        _back_through_relu(grad_BI, trace[index])
        return grad_BI
