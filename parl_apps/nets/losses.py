"""Losses that several methods share, as pure functions. A stray axis raises, and does not broadcast."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.autograd import call, suits_kernels
from parl_apps.nets.tensors import as_array
from parl_apps.runtime.backend import paddle

_HUBER_DELTA = 10.0


def check_same_shape(*tensors: paddle.Tensor) -> None:
    if len(shapes := {tuple(tensor.shape) for tensor in tensors}) != 1:
        raise ValueError(f"expected a single shape, got {sorted(shapes)}")


def chosen(q_BA: paddle.Tensor, action_B: paddle.Tensor) -> paddle.Tensor:
    """The value of each row's action. The rows may have several axes, such as `[R, N]`."""
    *rows, n_actions = q_BA.shape
    if list(action_B.shape) != rows:
        raise ValueError(f"expected actions of shape {rows}, got {list(action_B.shape)}")
    if not suits_kernels(q_BA):
        return paddle.take_along_axis(q_BA, action_B.unsqueeze(-1), axis=-1, broadcast=False).squeeze(-1)
    taken_B = as_array(action_B)
    if not 0 <= taken_B.min() <= taken_B.max() < n_actions:
        raise ValueError(f"actions must lie from 0 to {n_actions - 1}")
    index_B = np.arange(0, taken_B.size * n_actions, n_actions).reshape(rows) + taken_B

    def backward(grads: list[Floats], _: list[bool]) -> list[Floats]:
        by_q_BA = np.zeros((*rows, n_actions), np.float32)
        by_q_BA.put(index_B, grads[0])
        return [by_q_BA]

    def kernel(arrays: list[Floats], _: bool) -> Any:
        return [arrays[0].take(index_B)], backward

    return call(kernel, q_BA)[0]


def masked_td_loss(
    q_RV: paddle.Tensor,
    return_RV: paddle.Tensor,
    acted_R: paddle.Tensor,
    weight_R: paddle.Tensor | None = None,
) -> paddle.Tensor:
    """The mean squared TD error of the rows that acted. `V` counts values: the team's, or each agent's.

    Every action counts, an episode's last above all: that is where a win is paid.
    """
    counted_R = acted_R if weight_R is None else acted_R * weight_R
    if q_RV.shape != return_RV.shape or q_RV.shape[:-1] != counted_R.shape:
        shapes = q_RV.shape, return_RV.shape, counted_R.shape
        raise ValueError(f"expected shapes [R, V], [R, V] and [R], got {shapes}")
    share_R1 = (counted_R / (acted_R.sum() * q_RV.shape[1])).unsqueeze(1)
    return ((q_RV - return_RV.detach()).square() * share_R1).sum()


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
