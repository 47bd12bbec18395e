"""Element-wise pieces of the kernels. Matrices may be any views whose rows are contiguous."""

from typing import Any

import numpy as np
from numba import njit

from parl_apps.envs.contract import Floats
from parl_apps.runtime.compiled import cached
from parl_apps.runtime.lanes import WIDTH, Lanes, if_above, load, splat, store

# A kernel allocates nothing, so it counts no references (`_nrt`), over which threads would contend.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
kernel: Any = cached(**_OPTIONS)
inner: Any = njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)  # type: ignore[call-overload]
"""For small functions that only kernels call."""
ZERO, HALF, ONE, _TANH_LIMIT = np.array([0, 0.5, 1, 7.5], np.float32)
# A minimax fit of x P(x^2) / Q(x^2) to tanh; with rounding, it is within 1e-6 everywhere.
_P1, _P2, _P3 = np.array([0.129680488, 0.0029970327, 1.19404348e-05], np.float32)
_Q1, _Q2, _Q3, _Q4 = np.array([0.463013197, 0.0240023975, 0.000245252666, 2.6263576e-07], np.float32)


@inner
def tanh(x: Lanes) -> Lanes:
    x = if_above(x, _TANH_LIMIT, _TANH_LIMIT, x)
    x = if_above(-_TANH_LIMIT, x, -_TANH_LIMIT, x)
    s = x * x
    return x * (ONE + s * (_P1 + s * (_P2 + s * _P3))) / (ONE + s * (_Q1 + s * (_Q2 + s * (_Q3 + s * _Q4))))


@inner
def positive(x: Lanes) -> Lanes:
    """Keeps NaN, for the loss to show."""
    return if_above(ZERO, x, ZERO, x)


@kernel
def relu(x_BU: Floats) -> None:
    for b in range(len(x_BU)):
        for u in range(0, x_BU.shape[1], WIDTH):
            store(x_BU, b, u, positive(load(x_BU, b, u)))


@kernel
def relu_backward(output_BU: Floats, grad_BU: Floats, passed_BU: Floats) -> None:
    for b in range(len(passed_BU)):
        for u in range(0, passed_BU.shape[1], WIDTH):
            store(passed_BU, b, u, if_above(load(output_BU, b, u), ZERO, load(grad_BU, b, u), ZERO))


@kernel
def add_rows(x_BU: Floats, total_1U: Floats) -> None:
    for u in range(0, x_BU.shape[1], WIDTH):
        total = splat(ZERO)
        for b in range(len(x_BU)):
            total += load(x_BU, b, u)
        store(total_1U, 0, u, load(total_1U, 0, u) + total)


@kernel
def add(x_BU: Floats, total_BU: Floats) -> None:
    for b in range(len(x_BU)):
        for u in range(0, x_BU.shape[1], WIDTH):
            store(total_BU, b, u, load(total_BU, b, u) + load(x_BU, b, u))
