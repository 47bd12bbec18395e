"""A softmax over the available actions. Paddle's operations are slow on rows this short."""

from functools import partial
from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.autograd import call, suits_kernels
from parl_apps.nets.elementwise import ZERO, kernel
from parl_apps.nets.tensors import array_view
from parl_apps.runtime.backend import paddle

_UNAVAILABLE = -1e9


@kernel
def _forward(logit_BA: Floats, mask_BA: Floats, chosen_BA: Floats, tape: Floats, out_2B: Floats) -> None:
    """`tape` takes the probabilities and their logarithms, and is zero at unavailable actions."""
    p_BA, log_p_BA = tape[0], tape[1]
    for b in range(len(logit_BA)):
        top, total, log_prob, entropy = np.float32(-np.inf), ZERO, ZERO, ZERO
        for a in range(logit_BA.shape[1]):
            top = logit_BA[b, a] if mask_BA[b, a] and logit_BA[b, a] > top else top
        for a in range(logit_BA.shape[1]):
            if mask_BA[b, a]:
                p_BA[b, a] = np.exp(logit_BA[b, a] - top)
                total += p_BA[b, a]
        shift = top + np.log(total)
        for a in range(logit_BA.shape[1]):
            if mask_BA[b, a]:
                p_BA[b, a], log_p_BA[b, a] = p_BA[b, a] / total, logit_BA[b, a] - shift
                log_prob += chosen_BA[b, a] * log_p_BA[b, a]
                entropy -= p_BA[b, a] * log_p_BA[b, a]
        out_2B[0, b], out_2B[1, b] = log_prob, entropy


@kernel
def _backward(chosen_BA: Floats, tape: Floats, entropy_B: Floats, grad_2B: Floats, out_BA: Floats) -> None:
    for b in range(len(out_BA)):
        for a in range(out_BA.shape[1]):
            p, surprise = tape[0, b, a], tape[1, b, a] + entropy_B[b]
            out_BA[b, a] = grad_2B[0, b] * (chosen_BA[b, a] - p) - grad_2B[1, b] * p * surprise


def _kernel(mask_BA: Floats, chosen_BA: Floats, arrays: list[Floats], _: bool) -> Any:
    (logit_BA,) = arrays
    tape, out_2B = np.zeros((2, *mask_BA.shape), np.float32), np.empty((2, len(mask_BA)), np.float32)
    _forward(logit_BA, mask_BA, chosen_BA, tape, out_2B)

    def backward(grads: list[Floats | None], _: list[bool]) -> list[Floats]:
        grad_2B = np.array([np.zeros_like(out_2B[0]) if grad is None else grad for grad in grads])
        _backward(chosen_BA, tape, out_2B[1], grad_2B, grad_BA := np.empty_like(chosen_BA))
        return [grad_BA]

    return out_2B.copy(), backward


def categorical(
    logit_BA: paddle.Tensor, mask_BA: paddle.Tensor, chosen_BA: paddle.Tensor
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """The log-probability of the one-hot choice, which must be available, and the entropy."""
    if not (logit_BA.ndim == 2 and logit_BA.shape == mask_BA.shape == chosen_BA.shape):
        raise ValueError(f"expected one [B, A] shape, got {logit_BA.shape, mask_BA.shape, chosen_BA.shape}")
    if suits_kernels(logit_BA, mask_BA, chosen_BA):
        log_prob_B, entropy_B = call(partial(_kernel, array_view(mask_BA), array_view(chosen_BA)), logit_BA)
        return log_prob_B, entropy_B
    log_p_BA = paddle.nn.functional.log_softmax(logit_BA + (1 - mask_BA) * _UNAVAILABLE)
    return (log_p_BA * chosen_BA).sum(axis=1), -(log_p_BA.exp() * log_p_BA * mask_BA).sum(axis=1)
