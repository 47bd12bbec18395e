"""SOAP (Vyas et al., 2024): Adam, run for each weight matrix along the principal axes of its gradients.

A battle's features are strongly correlated, and Adam is slow to learn the small differences between them
that decide whom to shoot. Our matrices are small, so rotating them costs little beside a batch.
"""

import math

import numpy as np

from parl_apps.envs.contract import Snapshot
from parl_apps.nets.flat_weights import Flat, FlatWeights
from parl_apps.nets.optimizer import Optimizer

_MEAN_DECAY, _SQUARE_DECAY, _EPSILON = 0.6, 0.99, 1e-6
_REFRESH_STEPS = 20  # between two searches for the axes; the learning rate also warms up over this many
_LONGEST_SIDE = 512  # a longer one keeps its own axes, since finding better ones takes cubic time


def _transposed(stack: Flat) -> Flat:
    return stack.transpose([0, 2, 1])


class _Side:
    """The principal axes of the rows, or of the columns, of a stack of gradient matrices."""

    def __init__(self, weights: FlatWeights, n_matrices: int, length: int) -> None:
        self.spread = weights.placed(np.zeros((n_matrices, length, length)))
        self.axes = weights.placed(np.tile(np.eye(length), (n_matrices, 1, 1)))


class _Rotation:
    """Works on one parameter's span of a flat array, as a stack of matrices, `[count, rows, columns]`."""

    def __init__(self, weights: FlatWeights, name: str, shape: list[int]) -> None:
        self.span, self.shape = weights.spans[name], shape
        self.sides = {i: _Side(weights, shape[0], shape[i]) for i in (1, 2) if 1 < shape[i] <= _LONGEST_SIDE}

    def observe(self, grad: Flat) -> None:
        stack = grad[self.span].reshape(self.shape)
        for i, side in self.sides.items():
            lines = stack if i == 1 else _transposed(stack)
            side.spread *= _SQUARE_DECAY
            side.spread += lines @ _transposed(lines)

    def turn(self, flat: Flat, back: bool = False) -> None:
        stack = flat[self.span].reshape(self.shape)
        for i, side in self.sides.items():
            axes = _transposed(side.axes) if back == (i == 2) else side.axes
            stack = axes @ stack if i == 1 else stack @ axes
        if self.sides:
            flat[self.span] = stack.reshape([-1])


class Soap(Optimizer):
    """Adam's two moments are kept along the current axes. Biases get plain Adam.

    The same lines run in NumPy on the CPU and in Paddle on a GPU.
    """

    def __init__(self, weights: FlatWeights, lr: float, clip_norm: float | None) -> None:
        super().__init__(weights, lr, clip_norm)
        self._rotations = {}
        for name, parameter in weights.parameters.items():
            if parameter.ndim == 2:
                rows, columns = parameter.shape
                # A GRU's matrix is three gates, one above the other.
                gates = 3 if name.endswith(("weight_ih", "weight_hh")) and rows % 3 == 0 else 1
                self._rotations[name] = _Rotation(weights, name, [gates, rows // gates, columns])

    def _descend(self, norm: float, grad_scale: float) -> None:
        if not math.isfinite(norm):
            self.weights.values += math.nan  # as Adam would, for the caller to notice
            return
        grad, steps, library = self.grad * grad_scale, self.steps, self.weights.library
        refresh = steps % _REFRESH_STEPS == 0 or steps in (1, 2, 3, 6, 10)
        for rotation in self._rotations.values():
            rotation.observe(grad)
            if refresh:
                rotation.turn(self._mean, back=True)
                for side in rotation.sides.values():
                    side.spread = self._flushed(side.spread)
                    side.axes = library.linalg.eigh(side.spread)[1]
                rotation.turn(self._mean)
            rotation.turn(grad)
        if refresh:
            self._mean, self._square = self._flushed(self._mean), self._flushed(self._square)

        self._follow(grad, _MEAN_DECAY, _SQUARE_DECAY)
        change = self._mean / (library.sqrt(self._square) + _EPSILON)
        for rotation in self._rotations.values():
            rotation.turn(change, back=True)
        unbiased = math.sqrt(1 - _SQUARE_DECAY**steps) / (1 - _MEAN_DECAY**steps)
        change *= self.lr * unbiased * min(1, steps / _REFRESH_STEPS)
        self.weights.values -= change

    def _flushed(self, array: Flat) -> Flat:
        """A dead unit's statistics would decay into the subnormal range, where arithmetic is slow."""
        library = self.weights.library
        return library.where(library.abs(array) < 1e-30, library.zeros_like(array), array)

    def _statistics(self) -> dict[str, tuple[_Side, str]]:
        return {
            f"{name}.{i}.{key}": (side, key)
            for name, rotation in self._rotations.items()
            for i, side in rotation.sides.items()
            for key in vars(side)
        }

    def snapshot(self) -> Snapshot:
        kept = {name: self.weights.fetched(getattr(*place)) for name, place in self._statistics().items()}
        return super().snapshot() | kept

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        for name, (side, key) in self._statistics().items():
            setattr(side, key, self.weights.placed(snapshot[name]))
