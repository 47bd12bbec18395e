"""Element-wise pieces of the kernels.

Loops stay in float32, call no library function and never write to one array at two offsets: each of those
would keep the compiler from vectorising them.
"""

import numpy as np
from numba import njit

from parl_apps.envs.contract import Floats

kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz"})
ZERO, HALF, ONE, _TANH_LIMIT = np.array([0, 0.5, 1, 7.5], np.float32)
# A minimax fit of x P(x^2) / Q(x^2) to tanh; with rounding, it is within 1e-6 everywhere.
_P1, _P2, _P3 = np.array([0.129680488, 0.0029970327, 1.19404348e-05], np.float32)
_Q1, _Q2, _Q3, _Q4 = np.array([0.463013197, 0.0240023975, 0.000245252666, 2.6263576e-07], np.float32)


@kernel
def tanh(x: np.float32) -> np.float32:
    x = _TANH_LIMIT if x > _TANH_LIMIT else x
    x = -_TANH_LIMIT if x < -_TANH_LIMIT else x
    s = x * x
    return x * (ONE + s * (_P1 + s * (_P2 + s * _P3))) / (ONE + s * (_Q1 + s * (_Q2 + s * (_Q3 + s * _Q4))))


@kernel
def relu(x_BU: Floats) -> None:
    x = x_BU.reshape(-1)
    for i in range(len(x)):
        x[i] = ZERO if x[i] < 0 else x[i]


@kernel
def relu_backward(output_BU: Floats, grad_BU: Floats) -> None:
    output, grad = output_BU.reshape(-1), grad_BU.reshape(-1)
    for i in range(len(grad)):
        grad[i] = grad[i] if output[i] > 0 else ZERO


@kernel
def add_rows(x_BU: Floats, total_1U: Floats) -> None:
    for b in range(len(x_BU)):
        for u in range(x_BU.shape[1]):
            total_1U[0, u] += x_BU[b, u]
