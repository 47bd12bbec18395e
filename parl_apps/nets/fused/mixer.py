"""`Mixer`, forward and backward."""

from collections.abc import Mapping
from fnmatch import fnmatch

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.elementwise import HALF, ONE, ZERO, add_rows, kernel, relu, relu_backward, tanh
from parl_apps.nets.matmul import Workspace, matmul


@kernel
def _mix(q_RN: Floats, w1_RNK: Floats, hidden_RK: Floats, w2_RK: Floats, team_q_R: Floats) -> None:
    """`hidden_RK` and `team_q_R` arrive holding their biases."""
    for r in range(len(q_RN)):
        for n in range(q_RN.shape[1]):
            q = q_RN[r, n]
            for k in range(hidden_RK.shape[1]):
                hidden_RK[r, k] += q * abs(w1_RNK[r, n, k])
    for r in range(len(q_RN)):
        total = ZERO
        for k in range(hidden_RK.shape[1]):
            x = hidden_RK[r, k]
            t = tanh(-HALF * abs(x))
            hidden_RK[r, k] = x if x > 0 else (t + t) / (ONE - t)  # ELU, as exp(x) - 1 = 2t / (1 - t)
            total += hidden_RK[r, k] * abs(w2_RK[r, k])
        team_q_R[r] += total


@kernel
def _times_sign(x: np.float32, of: np.float32) -> np.float32:
    return x * (np.float32(of > 0) - np.float32(of < 0))


@kernel
def _mix_backward(q_RN: Floats, w1_RNK: Floats, hidden_RK: Floats, w2_RK: Floats, grad_R: Floats) -> None:
    """The first four become their own gradients; that of `hidden_RK` is by its bias."""
    for r in range(len(q_RN)):
        grad = grad_R[r]
        for k in range(hidden_RK.shape[1]):
            hidden, w2 = hidden_RK[r, k], w2_RK[r, k]
            hidden_RK[r, k] = grad * abs(w2) * (ONE if hidden > 0 else hidden + ONE)
            w2_RK[r, k] = _times_sign(grad * hidden, w2)
        for n in range(q_RN.shape[1]):
            q, q_grad = q_RN[r, n], ZERO
            for k in range(hidden_RK.shape[1]):
                q_grad += hidden_RK[r, k] * abs(w1_RNK[r, n, k])
                w1_RNK[r, n, k] = _times_sign(hidden_RK[r, k] * q, w1_RNK[r, n, k])
            q_RN[r, n] = q_grad


class _Hypernetwork:
    def __init__(
        self, prefix: str, weights: Mapping[str, Floats], grads: Mapping[str, Floats] | None
    ) -> None:
        self._layers = [name.removesuffix(".bias") for name in weights if fnmatch(name, f"{prefix}.*.bias")]
        self._weights, self._grads, self._work = weights, grads, Workspace()

    def forward(self, state_RS: Floats) -> Floats:
        self._trace = [state_RS]
        for layer in self._layers:
            weight = self._work.copy("weight", self._weights[f"{layer}.weight"])
            out = self._work(layer, len(state_RS), weight.shape[1])
            matmul(self._trace[-1], weight, self._weights[f"{layer}.bias"][None], out)
            if layer != self._layers[-1]:
                relu(out)
            self._trace.append(out)
        return out

    def backward(self, grad: Floats) -> None:
        assert self._grads is not None
        work = self._work
        for layer, source in zip(self._layers[::-1], self._trace[-2::-1], strict=True):
            bias_grad = self._grads[f"{layer}.bias"][None]
            bias_grad.fill(0)
            matmul(source.T, grad, bias_grad, self._grads[f"{layer}.weight"])  # starts from those zeros
            add_rows(grad, bias_grad)
            if layer != self._layers[0]:
                transposed = work.copy("weight", self._weights[f"{layer}.weight"].T)
                source_grad = work(f"{layer} grad", *source.shape)
                matmul(grad, transposed, work.zeros("zero", 1, source.shape[1]), source_grad)
                relu_backward(source, source_grad)
                grad = source_grad


class FusedMixer:
    """Reads `FlatWeights.named` and, if given them, writes `Optimizer.grads`."""

    def __init__(self, weights: Mapping[str, Floats], grads: Mapping[str, Floats] | None) -> None:
        parts = ("w_1", "b_1", "w_2", "b_2")
        self._hypernetworks = [_Hypernetwork(f"mixer.hyper_{part}", weights, grads) for part in parts]

    def forward(self, q_RN: Floats, state_RS: Floats) -> Floats:
        w1, b1_RK, w2_RK, b2_R1 = (hypernetwork.forward(state_RS) for hypernetwork in self._hypernetworks)
        self._operands = (q_RN, w1.reshape(*q_RN.shape, -1), b1_RK, w2_RK)
        _mix(*self._operands, b2_R1.ravel())
        return b2_R1

    def backward(self, grad_R1: Floats) -> Floats:
        """Fills the weights' gradients, and turns the agents' values into theirs, which it returns."""
        _mix_backward(*self._operands, grad_R1.ravel())
        q_grad_RN, *output_grads = self._operands
        for hypernetwork, grad in zip(self._hypernetworks, (*output_grads, grad_R1), strict=True):
            hypernetwork.backward(grad.reshape(len(grad_R1), -1))
        return q_grad_RN
