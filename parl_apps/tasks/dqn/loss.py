"""DQN's target and loss."""

from parl_apps.runtime.backend import paddle

_UNAVAILABLE = -1e30


def td_target(
    reward_B: paddle.Tensor,
    discount_B: paddle.Tensor,
    next_q_BA: paddle.Tensor,
    choosing_q_BA: paddle.Tensor,
    next_mask_BA: paddle.Tensor,
) -> paddle.Tensor:
    """`choosing_q` picks the next action and `next_q` values it; plain DQN passes the same values twice."""
    next_action_B1 = (choosing_q_BA + _UNAVAILABLE * (1 - next_mask_BA)).argmax(axis=1, keepdim=True)
    return reward_B + discount_B * paddle.take_along_axis(next_q_BA, next_action_B1, axis=1).squeeze(1)


def td_loss(q_B: paddle.Tensor, target_B: paddle.Tensor, *, huber: bool) -> paddle.Tensor:
    if q_B.shape != target_B.shape:
        raise ValueError(f"expected a single [B] shape, got {q_B.shape} and {target_B.shape}")
    penalty = paddle.nn.functional.smooth_l1_loss if huber else paddle.nn.functional.mse_loss
    return penalty(q_B, target_B.detach())
