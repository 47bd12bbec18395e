"""DQN's loss."""

from parl_apps.nets.losses import check_same_shape
from parl_apps.runtime.backend import paddle


def td_loss(
    q_B: paddle.Tensor, target_B: paddle.Tensor, weight_B: paddle.Tensor, *, huber: bool
) -> paddle.Tensor:
    """The mean of the weighted squared errors, or of Huber's penalty, which grows linearly beyond 1."""
    check_same_shape(q_B, target_B, weight_B)
    if huber:
        return (paddle.nn.functional.smooth_l1_loss(q_B, target_B.detach(), "none") * weight_B).mean()
    return ((q_B - target_B.detach()).square() * weight_B).mean()
