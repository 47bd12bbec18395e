"""`HyperMixer`, forward and backward."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets import dense_kernels
from parl_apps.nets.elementwise import HALF, ONE, ZERO, inner, kernel, relu, relu_backward, tanh
from parl_apps.nets.workspace import empty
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
def _mix_backward(
    q_RN: Floats, w1_RNK: Floats, hidden_RK: Floats, w2_RK: Floats, grad_R: Floats, grads: tuple[Floats, ...]
) -> None:
    """Fills `grads`, one for each of the first four. That of `hidden_RK` is by its bias."""
    by_q_RN, by_w1_RNK, by_bias_RK, by_w2_RK = grads
    for r in range(len(q_RN)):
        for k in range(0, hidden_RK.shape[1], WIDTH):
            hidden, w2 = load(hidden_RK, r, k), load(w2_RK, r, k)
            store(by_bias_RK, r, k, grad_R[r] * magnitude(w2) * if_above(hidden, ZERO, ONE, hidden + ONE))
            store(by_w2_RK, r, k, _times_sign(grad_R[r] * hidden, w2))
        for n in range(q_RN.shape[1]):
            q_grad = splat(ZERO)
            for k in range(0, hidden_RK.shape[1], WIDTH):
                by_hidden, w1 = load(by_bias_RK, r, k), load(w1_RNK[r], n, k)
                q_grad += by_hidden * magnitude(w1)
                store(by_w1_RNK[r], n, k, _times_sign(by_hidden * q_RN[r, n], w1))
            by_q_RN[r, n] = total_of(q_grad)


def _spans(lengths: list[int]) -> list[slice]:
    return [slice(*span) for span in pairwise(accumulate(lengths, initial=0))]


def mix(counts: list[int], arrays: list[Floats], _: bool) -> Any:
    """The kernel of `HyperMixer`. `counts` says how many of the parameters each hypernetwork has.

    Their first layers are joined into one, so that the state is read once.
    """
    q_RN, state_RS, *parameters = arrays
    networks = [parameters[span] for span in _spans(counts)]
    columns, rests = _spans([len(network[1]) for network in networks]), [network[2:] for network in networks]
    joined = [np.concatenate([network[i] for network in networks], axis=-1) for i in (0, 1)]
    first, traces = dense_kernels.forward(state_RS, joined, 0), []
    for rest, span in zip(rests, columns, strict=True):
        trace = [first[-1][:, span]]
        if rest:
            relu(trace[0])
            trace = dense_kernels.forward(trace[0], rest, len(rest) // 2 - 1)
        traces.append(trace)
    w1, b1_RK, w2_RK, b2_R1 = (trace[-1] for trace in traces)
    operands, team_q_R1 = (q_RN, w1.reshape(*q_RN.shape, -1), b1_RK, w2_RK), b2_R1.copy()
    _mix(*operands, team_q_R1.ravel())

    def backward(grads: list[Floats], wanted: list[bool]) -> list[Floats]:
        by_first, by_q_RN, by_rests = empty(*first[-1].shape), empty(*q_RN.shape), []
        by_last = [empty(*traces[i][-1].shape) if rests[i] else by_first[:, columns[i]] for i in range(4)]
        by_operands = by_q_RN, by_last[0].reshape(operands[1].shape), by_last[1], by_last[2]
        _mix_backward(*operands, grads[0].ravel(), by_operands)
        by_last[3][...] = grads[0]
        for trace, rest, span, grad in zip(traces, rests, columns, by_last, strict=True):
            by_rest: list[Floats] = []
            if rest:
                by_hidden, *by_rest = dense_kernels.backward(trace, rest, len(rest) // 2 - 1, grad, True)
                relu_backward(trace[0], by_hidden, by_first[:, span])
            by_rests.append(by_rest)
        by_state_RS, by_weight, by_bias = dense_kernels.backward(first, joined, 0, by_first, wanted[1])
        by_inputs = [by_q_RN, by_state_RS]
        for span, by_rest in zip(columns, by_rests, strict=True):
            by_inputs += by_weight[:, span], by_bias[span], *by_rest
        return by_inputs

    return [team_q_R1], backward
