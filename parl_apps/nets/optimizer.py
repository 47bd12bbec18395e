"""Adam and RMSprop over flat weights, with gradient clipping, on the CPU or wherever the weights are.

Paddle's own optimisers pay an operation's overhead per tensor, key their state by auto-generated names,
and put RMSprop's epsilon inside the square root, which shrinks early steps some thirty times against the
published QMIX settings. These follow PyTorch's formulas.
"""

import math
from functools import cached_property, partial
from typing import Literal

import numpy as np

from parl_apps.envs.contract import Floats, Snapshot
from parl_apps.nets.autograd import Sink
from parl_apps.nets.flat_weights import Flat, FlatWeights
from parl_apps.nets.tensors import array_view
from parl_apps.runtime.backend import paddle
from parl_apps.runtime.compiled import cached

# Decay of the mean gradient, decay of the mean square, epsilon.
_CONSTANTS = {"adam": (0.9, 0.999, 1e-8), "rmsprop": (0.0, 0.99, 1e-5)}
# A dead unit's moments decay into the subnormal range, where arithmetic is many times slower.
_NEGLIGIBLE = np.float32(1e-30)


@cached(error_model="numpy")
def _descend(values: Floats, grad: Floats, mean: Floats, square: Floats, constants: Floats) -> None:
    grad_scale, step_size, square_scale, mean_rate, square_rate, epsilon = constants
    for i in range(values.size):
        clipped = grad[i] * grad_scale
        new_mean = mean[i] + mean_rate * (clipped - mean[i])
        new_square = square[i] + square_rate * (clipped * clipped - square[i])
        mean[i] = new_mean if abs(new_mean) > _NEGLIGIBLE else np.float32(0)
        square[i] = new_square if new_square > _NEGLIGIBLE else np.float32(0)
        values[i] -= step_size * new_mean / (np.sqrt(new_square * square_scale) + epsilon)


def _add(grads: dict[str, Floats], reached: set[str], name: str, grad: Floats) -> None:
    grads[name] += grad
    reached.add(name)


def _has_hook(parameter: paddle.Tensor) -> bool:
    """Paddle tells only by the number that it gives the next one."""
    if parameter.stop_gradient:
        return False
    probe = parameter.register_hook(lambda grad: grad)
    probe.remove()
    return bool(probe._hook_id)


class Optimizer:
    def __init__(
        self,
        weights: FlatWeights,
        lr: float,
        clip_norm: float | None = None,
        kind: Literal["adam", "rmsprop"] = "adam",
    ) -> None:
        self.weights, self.lr, self.clip_norm, self.kind = weights, lr, clip_norm, kind
        self.grad, self._mean, self._square = (weights.library.zeros_like(weights.values) for _ in range(3))
        self.grads = weights.split(self.grad) if weights.on_host else {}
        """On the CPU, views of `grad` by parameter name."""
        self.reached: set[str] = set()
        """The parameters that the last backward pass reached."""
        self.ever_reached: set[str] = set()
        self.steps = 0
        # Frozen layers and a batch norm's statistics are parameters too, and must not decay.
        learned = [np.full(int(np.prod(p.shape)), not p.stop_gradient) for p in weights.parameters.values()]
        self._decaying = 1.0 if all(map(np.all, learned)) else weights.placed(np.concatenate(learned))

    @cached_property
    def sinks(self) -> dict[int, Sink | None]:
        """For kernels to add to `grad` directly. A parameter that has a hook must get its own from Paddle."""
        direct = {name: p for name, p in self.weights.parameters.items() if self.grads and not _has_hook(p)}
        return {
            id(parameter): partial(_add, self.grads, self.reached, name) for name, parameter in direct.items()
        }

    def clear(self) -> None:
        """Call before a backward pass: another loss may have flowed through these parameters."""
        self.reached.clear()
        if self.weights.on_host:
            self.grad.fill(0)
        for parameter in self.weights.parameters.values():
            parameter.clear_gradient(False)  # dropped, not zeroed

    def collect(self) -> None:
        """Add the gradient that Paddle's own operations have left on the parameters."""
        parameters = self.weights.parameters
        left = {name: grad for name, parameter in parameters.items() if (grad := parameter.grad) is not None}
        if self.weights.on_host:
            for name, grad in left.items():
                _add(self.grads, self.reached, name, array_view(grad))
        else:
            self.reached.update(left)
            parts = (left[name] if name in left else paddle.zeros_like(p) for name, p in parameters.items())
            self.grad = paddle.concat([part.detach().flatten() for part in parts])
        self.ever_reached |= self.reached

    def step(self, shrink: float = 0.0) -> float:
        """Shrink the weights by that share, and descend along `grad`. Returns its norm before clipping."""
        self.weights.pull()
        if shrink:
            self.weights.values *= 1 - shrink * self._decaying
        norm = math.sqrt(self.grad @ self.grad)
        self.steps += 1
        self._descend(norm, self.clip_norm / norm if self.clip_norm and norm > self.clip_norm else 1.0)
        self.weights.publish()
        return norm

    def _descend(self, norm: float, grad_scale: float) -> None:
        mean_decay, square_decay, _ = constants = _CONSTANTS[self.kind]
        step_size = self.lr / (1 - mean_decay**self.steps)
        square_scale = 1 / (1 - square_decay**self.steps) if self.kind == "adam" else 1.0
        scales = grad_scale, step_size, square_scale
        self.weights.values = self._moved(self.weights.values, self.grad, scales, constants)

    def _moved(
        self, values: Flat, grad: Flat, scales: tuple[float, ...], constants: tuple[float, ...]
    ) -> Flat:
        """`values` after a step, in place on the CPU. The moments follow `grad`."""
        (grad_scale, step_size, square_scale), (mean_decay, square_decay, epsilon) = scales, constants
        if self.weights.on_host:
            rates = np.array([*scales, 1 - mean_decay, 1 - square_decay, epsilon], np.float32)
            _descend(values, grad, self._mean, self._square, rates)
            return values
        grad = grad * grad_scale
        self._mean += (1 - mean_decay) * (grad - self._mean)
        self._square += (1 - square_decay) * (grad * grad - self._square)
        return values - step_size * self._mean / ((self._square * square_scale).sqrt() + epsilon)

    def snapshot(self) -> Snapshot:
        fetched = self.weights.fetched
        return {"mean": fetched(self._mean), "square": fetched(self._square), "steps": np.array(self.steps)}

    def restore(self, snapshot: Snapshot) -> None:
        self._mean, self._square = (self.weights.placed(snapshot[name]) for name in ("mean", "square"))
        self.steps = int(snapshot["steps"])
