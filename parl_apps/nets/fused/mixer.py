"""`Mixer`, forward and backward."""

from collections.abc import Mapping
from itertools import accumulate, pairwise

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets import dense_kernels
from parl_apps.nets.elementwise import HALF, ONE, ZERO, inner, kernel, relu, relu_backward, tanh
from parl_apps.runtime.lanes import WIDTH, Lanes, if_above, load, magnitude, splat, store, total_of


@kernel
def _mix(q_RN: Floats, w1_RNK: Floats, hidden_RK: Floats, w2_RK: Floats, team_q_R: Floats) -> None:
    """`hidden_RK` and `team_q_R` arrive holding their biases."""
    for r in range(len(q_RN)):
        total = splat(ZERO)
        for k in range(0, hidden_RK.shape[1], WIDTH):
            x = load(hidden_RK, r, k)
            for n in range(q_RN.shape[1]):
                x += q_RN[r, n] * magnitude(load(w1_RNK[r], n, k))
            t = tanh(-HALF * magnitude(x))
            hidden = if_above(x, ZERO, x, (t + t) / (ONE - t))  # ELU, as exp(x) - 1 = 2t / (1 - t)
            store(hidden_RK, r, k, hidden)
            total += hidden * magnitude(load(w2_RK, r, k))
        team_q_R[r] += total_of(total)


@inner
def _times_sign(x: Lanes, of: Lanes) -> Lanes:
    return if_above(of, ZERO, x, if_above(ZERO, of, ZERO - x, ZERO))


@kernel
def _mix_backward(q_RN: Floats, w1_RNK: Floats, hidden_RK: Floats, w2_RK: Floats, grad_R: Floats) -> None:
    """The first four become their own gradients; that of `hidden_RK` is by its bias."""
    for r in range(len(q_RN)):
        for k in range(0, hidden_RK.shape[1], WIDTH):
            hidden, w2 = load(hidden_RK, r, k), load(w2_RK, r, k)
            store(hidden_RK, r, k, grad_R[r] * magnitude(w2) * if_above(hidden, ZERO, ONE, hidden + ONE))
            store(w2_RK, r, k, _times_sign(grad_R[r] * hidden, w2))
        for n in range(q_RN.shape[1]):
            q_grad = splat(ZERO)
            for k in range(0, hidden_RK.shape[1], WIDTH):
                by_hidden, w1 = load(hidden_RK, r, k), load(w1_RNK[r], n, k)
                q_grad += by_hidden * magnitude(w1)
                store(w1_RNK[r], n, k, _times_sign(by_hidden * q_RN[r, n], w1))
            q_RN[r, n] = total_of(q_grad)


def _hypernetworks(views: Mapping[str, Floats]) -> list[list[Floats]]:
    prefixes = (f"mixer.hyper_{part}." for part in ("w_1", "b_1", "w_2", "b_2"))
    return [[view for name, view in views.items() if name.startswith(prefix)] for prefix in prefixes]


class FusedMixer:
    """Reads `FlatWeights.named` and, if given them, writes `Optimizer.grads`. Call its methods in order.

    The hypernetworks' first layers are joined into one, so that the state is read once.
    """

    def __init__(self, weights: Mapping[str, Floats], grads: Mapping[str, Floats] | None) -> None:
        self._weights, self._grads = _hypernetworks(weights), _hypernetworks(grads or {})
        ends = accumulate((len(parameters[1]) for parameters in self._weights), initial=0)
        self._columns = [slice(*span) for span in pairwise(ends)]

    def read_state(self, state_RS: Floats) -> None:
        self._joined = [
            np.concatenate([parameters[i] for parameters in self._weights], axis=-1) for i in (0, 1)
        ]
        self._first = dense_kernels.forward(state_RS, self._joined, 0)
        self._traces = []
        for parameters, columns in zip(self._weights, self._columns, strict=True):
            trace = [self._first[-1][:, columns]]
            if parameters[2:]:
                relu(trace[0])
                trace = dense_kernels.forward(trace[0], parameters[2:], 0)
            self._traces.append(trace)

    def forward(self, q_RN: Floats) -> Floats:
        w1, b1_RK, w2_RK, b2_R1 = (trace[-1] for trace in self._traces)
        self._operands = (q_RN, w1.reshape(*q_RN.shape, -1), b1_RK, w2_RK)
        _mix(*self._operands, b2_R1.ravel())
        return b2_R1

    def backward(self, grad_R1: Floats) -> Floats:
        """Fills the weights' gradients, and turns the agents' values into theirs, which it returns.

        Each layer's output likewise becomes its own gradient.
        """
        _mix_backward(*self._operands, grad_R1.ravel())
        self._traces[-1][-1][...] = grad_R1
        for trace, parameters, views in zip(self._traces, self._weights, self._grads, strict=True):
            if parameters[2:]:
                by_hidden, grads = dense_kernels.backward(trace, parameters[2:], 0, trace[-1], True)
                views[2][...], views[3][...] = grads
                relu_backward(trace[0], by_hidden, trace[0])
        _, (by_weight, by_bias) = dense_kernels.backward(self._first, self._joined, 0, self._first[-1], False)
        for views, columns in zip(self._grads, self._columns, strict=True):
            views[0][...], views[1][...] = by_weight[:, columns], by_bias[columns]
        return self._operands[0]
