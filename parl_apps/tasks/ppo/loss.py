"""PPO's losses, and the distribution of continuous actions. Each row of `B` is one agent's step."""

import math

from parl_apps.runtime.backend import paddle

_HALF_LOG_TAU = math.log(math.tau) / 2
_HUBER_DELTA = 10.0


def gaussian(
    mean_BA: paddle.Tensor, log_std_A: paddle.Tensor, mask_BA: paddle.Tensor, action_BA: paddle.Tensor
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """The log-density and the entropy, over the dimensions that count."""
    squares_BA = ((action_BA - mean_BA) * (-log_std_A).exp()).square() * mask_BA
    normaliser_B = mask_BA @ (log_std_A + _HALF_LOG_TAU)
    return -0.5 * squares_BA.sum(axis=1) - normaliser_B, normaliser_B + 0.5 * mask_BA.sum(axis=1)


def _check_same_shape(*tensors: paddle.Tensor) -> None:
    if len(shapes := {tuple(tensor.shape) for tensor in tensors}) != 1:
        raise ValueError(f"expected a single shape, got {sorted(shapes)}")


def policy_loss(
    ratio_B: paddle.Tensor,
    advantage_B: paddle.Tensor,
    entropy_B: paddle.Tensor,
    share_B: paddle.Tensor,
    *,
    clip_range: float,
    entropy_weight: float,
) -> paddle.Tensor:
    """The clipped objective, negated. `share_B` sums to 1, and is 0 where an agent had no choice."""
    _check_same_shape(ratio_B, advantage_B, entropy_B, share_B)
    gain_B = paddle.minimum(ratio_B * advantage_B, ratio_B.clip(1 - clip_range, 1 + clip_range) * advantage_B)
    return -paddle.dot(gain_B + entropy_weight * entropy_B, share_B)


def value_loss(
    value_BV: paddle.Tensor, old_BV: paddle.Tensor, return_BV: paddle.Tensor, *, clip_range: float | None
) -> paddle.Tensor:
    """Half the mean squared error. With `clip_range`, it is Huber's, and the larger of two: that of the
    value, and that of the value held near its old one."""
    _check_same_shape(value_BV, old_BV, return_BV)
    if clip_range is None:
        return 0.5 * (value_BV - return_BV).square().mean()
    held_BV = old_BV + (value_BV - old_BV).clip(-clip_range, clip_range)
    error_BV = paddle.maximum((value_BV - return_BV).abs(), (held_BV - return_BV).abs())
    within_BV = error_BV.clip(max=_HUBER_DELTA)
    return (within_BV * (error_BV - 0.5 * within_BV)).mean()
