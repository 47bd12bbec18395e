"""Adam and RMSprop over flat weights, with gradient clipping.

Paddle's own optimisers pay an operation's overhead per tensor, key their state by auto-generated names,
and put RMSprop's epsilon inside the square root, which shrinks early steps some thirty times against the
published QMIX settings. These follow PyTorch's formulas.
"""

import math
from typing import Literal

import numpy as np
from numba import njit

from parl_apps.envs.contract import Floats, Snapshot
from parl_apps.nets.flat_weights import FlatWeights
from parl_apps.runtime.backend import paddle

# Decay of the mean gradient, decay of the mean square, epsilon.
_CONSTANTS = {"adam": (0.9, 0.999, 1e-8), "rmsprop": (0.0, 0.99, 1e-5)}
# A dead unit's moments decay into the subnormal range, where arithmetic is many times slower.
_NEGLIGIBLE = np.float32(1e-30)


@njit(cache=True, nogil=True, error_model="numpy")
def _descend(values: Floats, grad: Floats, mean: Floats, square: Floats, constants: Floats) -> None:
    grad_scale, step_size, square_scale, mean_rate, square_rate, epsilon = constants
    for i in range(values.size):
        clipped = grad[i] * grad_scale
        new_mean = mean[i] + mean_rate * (clipped - mean[i])
        new_square = square[i] + square_rate * (clipped * clipped - square[i])
        mean[i] = new_mean if abs(new_mean) > _NEGLIGIBLE else np.float32(0)
        square[i] = new_square if new_square > _NEGLIGIBLE else np.float32(0)
        values[i] -= step_size * new_mean / (np.sqrt(new_square * square_scale) + epsilon)


class Optimizer:
    def __init__(
        self,
        weights: FlatWeights,
        lr: float,
        clip_norm: float | None = None,
        kind: Literal["adam", "rmsprop"] = "adam",
    ) -> None:
        self.weights, self.lr, self.clip_norm, self.kind = weights, lr, clip_norm, kind
        self.grad: Floats = np.zeros_like(weights.values)
        self.grads = weights.split(self.grad)
        """Views of `grad` by parameter name, for a hand-written backward pass to fill."""
        self._mean = np.zeros_like(weights.values)
        self._square = np.zeros_like(weights.values)
        self.steps = 0

    def step(self) -> float:
        """Descend along `grad`. Returns its norm before clipping."""
        norm = math.sqrt(self.grad @ self.grad)
        self.steps += 1
        mean_decay, square_decay, epsilon = _CONSTANTS[self.kind]
        constants = (
            self.clip_norm / norm if self.clip_norm and norm > self.clip_norm else 1.0,
            self.lr / (1 - mean_decay**self.steps),
            1 / (1 - square_decay**self.steps) if self.kind == "adam" else 1.0,
            1 - mean_decay,
            1 - square_decay,
            epsilon,
        )
        _descend(self.weights.values, self.grad, self._mean, self._square, np.array(constants, np.float32))
        self.weights.publish()
        return norm

    def backward(self, loss: paddle.Tensor) -> None:
        """Fill `grad` by Paddle's autograd."""
        parameters = self.weights.parameters
        # Another loss may have flowed through these parameters, as an actor's does through its critic.
        for parameter in parameters.values():
            parameter.clear_gradient()
        loss.backward()
        for name, parameter in parameters.items():
            self.grads[name][...] = 0 if parameter.grad is None else parameter.grad.numpy()

    def snapshot(self) -> Snapshot:
        return {"mean": self._mean.copy(), "square": self._square.copy(), "steps": np.array(self.steps)}

    def restore(self, snapshot: Snapshot) -> None:
        self._mean[:], self._square[:] = snapshot["mean"], snapshot["square"]
        self.steps = int(snapshot["steps"])
