"""Losses that several methods share, as pure functions. A stray axis raises, and does not broadcast."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Floats
from parl_apps.nets.autograd import call, suits_kernels
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.runtime.backend import paddle
from parl_apps.runtime.compiled import cached

_HUBER_DELTA = 10.0


def check_same_shape(*tensors: paddle.Tensor) -> None:
    if len(shapes := {tuple(tensor.shape) for tensor in tensors}) != 1:
        raise ValueError(f"expected a single shape, got {sorted(shapes)}")


@cached()
def _take(q_BA: Floats, action_B: Array, q_B: Floats) -> None:
    for b in range(len(q_B)):
        if not 0 <= action_B[b] < q_BA.shape[1]:
            raise ValueError("an action lies outside its row of values")
        q_B[b] = q_BA[b, action_B[b]]


@cached()
def _put(q_BA: Floats, action_B: Array, q_B: Floats) -> None:
    for b in range(len(q_B)):
        q_BA[b, action_B[b]] = q_B[b]


def chosen(q_BA: paddle.Tensor, action_B: paddle.Tensor | Array) -> paddle.Tensor:
    """The value of each row's action. The rows may have several axes, such as `[R, N]`."""
    *rows, n_actions = q_BA.shape
    if list(action_B.shape) != rows:
        raise ValueError(f"expected actions of shape {rows}, got {list(action_B.shape)}")
    if not suits_kernels(q_BA):
        index_B1 = as_tensor(action_B).unsqueeze(-1)
        return paddle.take_along_axis(q_BA, index_B1, axis=-1, broadcast=False).squeeze(-1)
    taken_B = as_array(action_B).flatten()

    def kernel(arrays: list[Floats], _: bool) -> Any:
        _take(arrays[0].reshape(-1, n_actions), taken_B, q_B := np.empty(len(taken_B), np.float32))
        return [q_B.reshape(rows)], backward

    def backward(grads: list[Floats], _: list[bool]) -> list[Floats]:
        _put(by_q_BA := np.zeros((len(taken_B), n_actions), np.float32), taken_B, grads[0].ravel())
        return [by_q_BA.reshape(*rows, n_actions)]

    return call(kernel, q_BA)[0]


def masked_td_loss(q_RV: paddle.Tensor, return_RV: Any, acted_R: Any, weight_R: Any = None) -> paddle.Tensor:
    """The mean squared TD error of the rows that acted. `V` counts values: the team's, or each agent's.

    Every action counts, an episode's last above all: that is where a win is paid. The gradient is by `q_RV`
    alone, so the others may be arrays.
    """
    return_RV, acted_R = as_array(return_RV), as_array(acted_R)
    weight_R = np.ones(acted_R.shape, np.float32) if weight_R is None else as_array(weight_R)
    if tuple(q_RV.shape) != return_RV.shape or not return_RV.shape[:-1] == acted_R.shape == weight_R.shape:
        shapes = q_RV.shape, return_RV.shape, acted_R.shape, weight_R.shape
        raise ValueError(f"expected shapes [R, V], [R, V], [R] and [R], got {shapes}")
    share_R1 = (acted_R * weight_R / np.float32(acted_R.sum() * q_RV.shape[1]))[:, None]
    if not suits_kernels(q_RV):
        return ((q_RV - as_tensor(return_RV)).square() * as_tensor(share_R1)).sum()

    def kernel(arrays: list[Floats], _: bool) -> Any:
        error_RV = arrays[0] - return_RV
        slope_RV = (2 * share_R1 * error_RV).astype(np.float32, copy=False)
        return [np.array(np.vdot(slope_RV, error_RV) / 2, np.float32)], lambda grads, _: [grads[0] * slope_RV]

    return call(kernel, q_RV)[0]


def clipped_loss(
    ratio_B: paddle.Tensor, advantage_B: paddle.Tensor, share_B: paddle.Tensor, *, clip_range: float
) -> paddle.Tensor:
    """PPO's objective, negated. `share_B` is each row's weight, and sums to 1."""
    check_same_shape(ratio_B, advantage_B, share_B)
    gain_B = paddle.minimum(ratio_B * advantage_B, ratio_B.clip(1 - clip_range, 1 + clip_range) * advantage_B)
    return -paddle.dot(gain_B, share_B)


def value_loss(
    value_BV: paddle.Tensor, old_BV: paddle.Tensor, return_BV: paddle.Tensor, *, clip_range: float | None
) -> paddle.Tensor:
    """Half the mean squared error. With `clip_range`, it is Huber's, and the larger of two: that of the
    value, and that of the value held near its old one."""
    check_same_shape(value_BV, old_BV, return_BV)
    if clip_range is None:
        return 0.5 * (value_BV - return_BV).square().mean()
    held_BV = old_BV + (value_BV - old_BV).clip(-clip_range, clip_range)
    error_BV = paddle.maximum((value_BV - return_BV).abs(), (held_BV - return_BV).abs())
    within_BV = error_BV.clip(max=_HUBER_DELTA)
    return (within_BV * (error_BV - 0.5 * within_BV)).mean()
