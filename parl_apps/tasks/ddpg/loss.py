"""DDPG's and TD3's losses. `K` counts critics."""

from parl_apps.runtime.backend import paddle


def critic_loss(q_BK: paddle.Tensor, target_B: paddle.Tensor, weight_B: paddle.Tensor) -> paddle.Tensor:
    """Each critic's mean of the weighted squared TD errors, summed."""
    if not q_BK.shape[:-1] == target_B.shape == weight_B.shape:
        raise ValueError(
            f"expected shapes [B, K], [B] and [B], got {q_BK.shape, target_B.shape, weight_B.shape}"
        )
    share_B1 = (weight_B / len(weight_B)).unsqueeze(1)
    return ((q_BK - target_B.detach().unsqueeze(1)).square() * share_B1).sum()


def actor_loss(q_BK: paddle.Tensor, raw_BA: paddle.Tensor, *, action_penalty: float) -> paddle.Tensor:
    """By the first critic. `raw_BA` is the action before tanh."""
    return action_penalty * raw_BA.square().mean() - q_BK[:, 0].mean()
