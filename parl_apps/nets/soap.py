"""SOAP (Vyas et al., 2024): Adam, run for each weight matrix along the principal axes of its gradients.

A battle's features are strongly correlated, and Adam is slow to learn the small differences between them
that decide whom to shoot. Our matrices are small, so rotating them costs little beside a batch.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from parl_apps.envs.contract import Floats, Snapshot
from parl_apps.nets.elementwise import kernel
from parl_apps.nets.flat_weights import Flat, FlatWeights
from parl_apps.nets.matmul import matmul
from parl_apps.nets.optimizer import Optimizer
from parl_apps.nets.threads import side_by_side
from parl_apps.nets.workspace import copied, empty, zeros
from parl_apps.runtime.lanes import WIDTH, load, store

_MEAN_DECAY, _SQUARE_DECAY, _EPSILON = 0.6, 0.99, 1e-6
REFRESH_STEPS = 20  # between two searches for the axes; the learning rate also warms up over this many
_BAND = 96
_LONGEST_SIDE = 512  # a longer one keeps its own axes, since finding better ones takes cubic time


def _transposed(stack: Flat) -> Flat:
    return stack.transpose([0, 2, 1])


@kernel
def _observe(stack: Floats, side: int, spread: Floats, transposed: Floats) -> None:
    """Only the blocks on and below the diagonal, which is all that the search for axes reads."""
    for m in range(len(stack)):
        matrix, total = stack[m], spread[m]
        for i in range(matrix.shape[0] if side == 1 else 0):
            for j in range(matrix.shape[1]):
                transposed[j, i] = matrix[i, j]
        lines = transposed if side == 1 else matrix
        for top in range(0, len(total), _BAND):
            band = total[top : top + _BAND, : top + _BAND]
            for i in range(len(band)):
                for j in range(0, band.shape[1], WIDTH):
                    store(band, i, j, np.float32(_SQUARE_DECAY) * load(band, i, j))
            matmul(lines[:, top : top + _BAND].T, lines[:, : top + _BAND], band, band)


@kernel
def _turn(stack: Floats, side: int, axes: Floats, scratch: Floats) -> None:
    """`scratch` is one matrix, then a row of zeros."""
    for m in range(len(stack)):
        if side == 1:
            matmul(axes[m], stack[m], scratch[-1:], scratch[:-1])
        else:
            matmul(stack[m], axes[m], scratch[-1:], scratch[:-1])
        for i in range(stack.shape[1]):
            for j in range(0, stack.shape[2], WIDTH):
                store(stack[m], i, j, load(scratch, i, j))


class _Side:
    """The principal axes of the rows, or of the columns, of a stack of gradient matrices."""

    def __init__(self, weights: FlatWeights, n_matrices: int, length: int) -> None:
        self._weights = weights
        self.spread = weights.placed(np.zeros((n_matrices, length, length)))
        self.axes = weights.placed(np.tile(np.eye(length), (n_matrices, 1, 1)))

    @property
    def axes(self) -> Flat:
        return self.both_ways[0]

    @axes.setter
    def axes(self, axes: Flat) -> None:
        both = axes, _transposed(axes)
        self.both_ways = tuple(map(copied, both)) if self._weights.on_host else both

    def find_axes(self) -> None:
        if self._weights.on_host:  # NumPy would work in double precision, and take twice as long.
            self.axes = np.stack(
                [eigh(spread, driver="evd", check_finite=False)[1] for spread in self.spread]
            )
        else:
            self.axes = self._weights.library.linalg.eigh(self.spread)[1]


class _Rotation:
    """Works on one parameter's span of a flat array, as a stack of matrices, `[count, rows, columns]`."""

    def __init__(self, weights: FlatWeights, name: str, shape: list[int]) -> None:
        self.span, self.shape, self._on_host = weights.spans[name], shape, weights.on_host
        self.sides = {i: _Side(weights, shape[0], shape[i]) for i in (1, 2) if 1 < shape[i] <= _LONGEST_SIDE}
        self.work = math.prod(shape) * sum(shape[i] for i in self.sides)
        self._transposed, self._turned = empty(shape[2], shape[1]), zeros(shape[1] + 1, shape[2])

    def observe(self, grad: Flat) -> None:
        stack = grad[self.span].reshape(self.shape)
        for i, side in self.sides.items():
            if self._on_host:
                _observe(stack, i, side.spread, self._transposed)
            else:
                lines = stack if i == 1 else _transposed(stack)
                side.spread = side.spread * _SQUARE_DECAY + lines @ _transposed(lines)

    def turn(self, flat: Flat, back: bool = False) -> None:
        stack = flat[self.span].reshape(self.shape)
        for i, side in self.sides.items():
            axes = side.both_ways[back == (i == 2)]
            if self._on_host:
                _turn(stack, i, axes, self._turned)
            else:
                stack = axes @ stack if i == 1 else stack @ axes
        if self.sides and not self._on_host:
            flat[self.span] = stack.reshape([-1])


class Soap(Optimizer):
    """Adam's two moments are kept along the current axes. Biases get plain Adam.

    Kernels do the work on the CPU, and Paddle on a GPU.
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
        refresh = steps % REFRESH_STEPS == 0 or steps in (1, 2, 3, 6, 10)

        def into_axes(rotation: _Rotation) -> None:
            rotation.observe(grad)
            if refresh:
                rotation.turn(self._mean, back=True)
                for side in rotation.sides.values():
                    side.spread = self._flushed(side.spread)
                    side.find_axes()
                rotation.turn(self._mean)
            rotation.turn(grad)

        self._for_each_rotation(into_axes)
        unbiased = math.sqrt(1 - _SQUARE_DECAY**steps) / (1 - _MEAN_DECAY**steps)
        change, step_size = library.zeros_like(grad), self.lr * unbiased * min(1, steps / REFRESH_STEPS)
        change = self._moved(change, grad, (1.0, step_size, 1.0), (_MEAN_DECAY, _SQUARE_DECAY, _EPSILON))
        self._for_each_rotation(lambda rotation: rotation.turn(change, back=True))
        self.weights.values += change

    def _for_each_rotation(self, job: Callable[[_Rotation], None]) -> None:
        """Each has a span of its own, so they can share out the cores."""
        work = sum(rotation.work for rotation in self._rotations.values()) * self.weights.on_host
        by_work = sorted(self._rotations.values(), key=lambda rotation: -rotation.work)
        side_by_side(lambda rotations: list(map(job, rotations)), [by_work[::2], by_work[1::2]], work)

    def _flushed(self, array: Flat) -> Flat:
        """A dead unit's statistics would decay into the subnormal range, where arithmetic is slow."""
        library = self.weights.library
        return library.where(library.abs(array) < 1e-30, library.zeros_like(array), array)

    def _statistics(self) -> dict[str, tuple[_Side, str]]:
        return {
            f"{name}.{i}.{key}": (side, key)
            for name, rotation in self._rotations.items()
            for i, side in rotation.sides.items()
            for key in ("spread", "axes")
        }

    def snapshot(self) -> Snapshot:
        kept = {name: self.weights.fetched(getattr(*place)) for name, place in self._statistics().items()}
        return super().snapshot() | kept

    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        for name, (side, key) in self._statistics().items():
            setattr(side, key, self.weights.placed(snapshot[name]))
