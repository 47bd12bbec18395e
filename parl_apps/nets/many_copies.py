"""A ReLU network's layers, for many slightly different copies of one input.

Each unit is a row, and its `M` copies lie side by side. Such copies leave mostly the same units at zero, and
those rows are skipped. `I` counts a layer's inputs, `P` the places of a convolution, `T` the inputs that it
taps at each, and `F` its filters. A dense layer has one place.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets import workspace
from parl_apps.nets.matmul import BLOCK, matmul
from parl_apps.runtime.compiled import cached
from parl_apps.runtime.lanes import WIDTH, if_above, largest_of, load, store

_PADDING = -1
"""Taps a zero after the last input."""


@dataclass(frozen=True)
class Rows:
    value_IM: Floats
    top_I: Floats
    """No value in the row is larger."""

    @classmethod
    def of(cls, value_MO: Floats) -> "Rows":
        value_IM = workspace.copied(value_MO.reshape(len(value_MO), -1).T)
        return cls(value_IM, _tops(value_IM))


@dataclass(frozen=True)
class Layer:
    tap_PT: Array
    weight_TF: Floats
    bias_I: Floats
    """For each row of the output, which the next layer adds as it reads them."""
    out_shape: tuple[int, ...]

    @classmethod
    def dense(cls, weight_TF: Floats, bias_F: Floats) -> "Layer":
        return cls(np.arange(len(weight_TF))[None], np.ascontiguousarray(weight_TF), bias_F, bias_F.shape)

    @classmethod
    def convolution(
        cls, weight_FCHW: Floats, bias_F: Floats, in_shape: tuple[int, ...], stride: int, padding: int
    ) -> "Layer":
        rows = np.arange(math.prod(in_shape)).reshape(in_shape)
        rows = np.pad(rows, [(0, 0), (padding, padding), (padding, padding)], constant_values=_PADDING)
        windows = sliding_window_view(rows, weight_FCHW.shape[1:])[0, ::stride, ::stride]
        tap_PT = np.array(windows).reshape(-1, weight_FCHW[0].size)
        weight_TF = np.ascontiguousarray(weight_FCHW.reshape(len(bias_F), -1).T)
        return cls(tap_PT, weight_TF, bias_F.repeat(len(tap_PT)), (len(bias_F), *windows.shape[:2]))

    def of_one(self, input_O: Floats) -> Floats:
        """The whole output for a single input, bias and all."""
        padded_I = np.append(input_O, np.float32(0))
        return (padded_I[self.tap_PT] @ self.weight_TF).T.ravel() + self.bias_I

    def of_plain(self, rows: Rows) -> Rows:
        """The weighted sums of `rows`, with no bias."""
        return self._sums(rows, np.zeros_like(rows.top_I), -np.inf)

    def of_rectified(self, rows: Rows, shift_I: Floats) -> Rows:
        """The weighted sums of `relu(rows + shift)`, with no bias."""
        return self._sums(rows, shift_I, 0.0)

    def _sums(self, rows: Rows, shift_I: Floats, floor: float) -> Rows:
        (n_places, _), n_filters, n_copies = self.tap_PT.shape, self.out_shape[0], rows.value_IM.shape[1]
        out_FPM = workspace.empty(n_filters, n_places, n_copies)
        # The odd width keeps a column of weights from falling into one set of the cache.
        blocks = workspace.empty(BLOCK, n_filters + WIDTH), workspace.empty(BLOCK, n_copies)
        inputs = rows.value_IM, rows.top_I, shift_I, np.float32(floor)
        _weigh(*inputs, self.tap_PT, self.weight_TF, *blocks, out_FPM)
        out_IM = out_FPM.reshape(-1, n_copies)
        return Rows(out_IM, _tops(out_IM))


@cached()
def _tops(value_IM: Floats) -> Floats:
    top_I = np.empty(len(value_IM), np.float32)
    for row in range(len(value_IM)):
        top = load(value_IM, row, 0)
        for copy in range(WIDTH, value_IM.shape[1], WIDTH):
            value = load(value_IM, row, copy)
            top = if_above(value, top, value, top)
        top_I[row] = largest_of(top)
    return top_I


@cached()
def _weigh(
    value_IM: Floats,
    top_I: Floats,
    shift_I: Floats,
    floor: float,
    tap_PT: Array,
    weight_TF: Floats,
    weight_BF: Floats,
    input_BM: Floats,
    out_FPM: Floats,
) -> None:
    """Gathers the rows that rise above the floor, and their weights, a block at a time."""
    (n_places, n_taps), n_filters = tap_PT.shape, weight_TF.shape[1]
    for place in range(n_places):
        out_FM = out_FPM[:, place]
        for filter_ in range(n_filters):
            for copy in range(0, out_FM.shape[1], WIDTH):
                store(out_FM, filter_, copy, np.float32(0))
        count = 0
        for tap in range(n_taps):
            row = tap_PT[place, tap]
            if row != _PADDING and not top_I[row] + shift_I[row] <= floor:
                for copy in range(0, value_IM.shape[1], WIDTH):
                    value = load(value_IM, row, copy) + shift_I[row]
                    store(input_BM, count, copy, if_above(floor, value, floor, value))
                for filter_ in range(0, n_filters, WIDTH):
                    store(weight_BF, count, filter_, load(weight_TF, tap, filter_))
                count += 1
            if count == BLOCK or (count and tap == n_taps - 1):
                matmul(weight_BF[:count, :n_filters].T, input_BM[:count], out_FM, out_FM)
                count = 0
