"""SOAP (Vyas et al., 2024): Adam, run for each weight matrix along the principal axes of its gradients.

A battle's features are strongly correlated, and Adam is slow to learn the small differences between them
that decide whom to shoot. QMIX's matrices are small, so rotating them costs little beside a batch.
"""

import math

import numpy as np

from parl_apps.envs.contract import Floats, Snapshot
from parl_apps.nets.flat_weights import FlatWeights
from parl_apps.nets.optimizer import Optimizer

_MEAN_DECAY, _SQUARE_DECAY, _EPSILON = 0.6, 0.99, 1e-6
_REFRESH_STEPS = 20  # between two searches for the axes; the learning rate also warms up over this many
_LONGEST_SIDE = 512  # a longer one keeps its own axes, since finding better ones takes cubic time


class _Side:
    """The principal axes of the rows, or of the columns, of a stack of gradient matrices."""

    def __init__(self, n_matrices: int, length: int) -> None:
        self.spread = np.zeros((n_matrices, length, length), np.float32)
        self.axes = self.spread + np.eye(length, dtype=np.float32)


class _Rotation:
    """Works in place on stacks of matrices, `[count, rows, columns]`."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.sides = {i: _Side(shape[0], shape[i]) for i in (1, 2) if 1 < shape[i] <= _LONGEST_SIDE}

    def observe(self, grad: Floats) -> None:
        for i, side in self.sides.items():
            lines = grad.reshape(self.shape).swapaxes(1, i)
            side.spread *= _SQUARE_DECAY
            side.spread += lines @ lines.swapaxes(1, 2)

    def refresh(self) -> None:
        for side in self.sides.values():
            _flush(side.spread)
            side.axes[...] = np.linalg.eigh(side.spread)[1]

    def turn(self, array: Floats, back: bool = False) -> None:
        stack = array.reshape(self.shape)
        for i, side in self.sides.items():
            axes = side.axes.swapaxes(1, 2) if back == (i == 2) else side.axes
            stack[...] = axes @ stack if i == 1 else stack @ axes


def _flush(array: Floats) -> None:
    """A dead unit's statistics would decay into the subnormal range, where arithmetic is slow."""
    array[np.abs(array) < 1e-30] = 0


class Soap(Optimizer):
    """Adam's two moments are kept along the current axes. Biases get plain Adam."""

    def __init__(self, weights: FlatWeights, lr: float, clip_norm: float | None) -> None:
        super().__init__(weights, lr, clip_norm)
        self._means = weights.split(self._mean)
        self._rotations = {}
        for name, grad in self.grads.items():
            if grad.ndim == 2:
                # A GRU's matrix is three gates, one above the other.
                gates = 3 if name.endswith(("weight_ih", "weight_hh")) and len(grad) % 3 == 0 else 1
                self._rotations[name] = _Rotation((gates, len(grad) // gates, grad.shape[1]))

    def step(self) -> float:
        """Uses up `grad`. Returns its norm before clipping."""
        grad, norm = self.grad, math.sqrt(self.grad @ self.grad)
        if not math.isfinite(norm):
            self.weights.assign(self.weights.values + np.nan)  # as Adam would, for the caller to notice
            return norm
        if self.clip_norm and norm > self.clip_norm:
            grad *= self.clip_norm / norm
        self.steps = steps = self.steps + 1
        refresh = steps % _REFRESH_STEPS == 0 or steps in (1, 2, 3, 6, 10)
        for name, rotation in self._rotations.items():
            rotation.observe(self.grads[name])
            if refresh:
                rotation.turn(self._means[name], back=True)
                rotation.refresh()
                rotation.turn(self._means[name])
            rotation.turn(self.grads[name])
        if refresh:
            _flush(self._mean)
            _flush(self._square)

        self._mean += (1 - _MEAN_DECAY) * (grad - self._mean)
        self._square += (1 - _SQUARE_DECAY) * (grad * grad - self._square)
        np.divide(self._mean, np.sqrt(self._square) + _EPSILON, out=grad)
        for name, rotation in self._rotations.items():
            rotation.turn(self.grads[name], back=True)
        unbiased = math.sqrt(1 - _SQUARE_DECAY**steps) / (1 - _MEAN_DECAY**steps)
        grad *= self.lr * unbiased * min(1, steps / _REFRESH_STEPS)
        self.weights.values -= grad
        self.weights.publish()
        return norm

    def _statistics(self) -> Snapshot:
        return {
            f"{name}.{i}.{key}": array
            for name, rotation in self._rotations.items()
            for i, side in rotation.sides.items()
            for key, array in vars(side).items()
        }

    def snapshot(self) -> Snapshot:
        return super().snapshot() | {key: array.copy() for key, array in self._statistics().items()}

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        for key, array in self._statistics().items():
            array[...] = snapshot[key]
