"""DDPG's and TD3's losses. `K` counts critics."""

from parl_apps.runtime.backend import paddle


def critic_loss(q_BK: paddle.Tensor, target_B: paddle.Tensor) -> paddle.Tensor:
    """Each critic's mean squared TD error, summed."""
    if q_BK.shape[:-1] != target_B.shape:
        raise ValueError(f"expected shapes [B, K] and [B], got {q_BK.shape} and {target_B.shape}")
    return (q_BK - target_B.detach().unsqueeze(1)).square().mean(axis=0).sum()


def actor_loss(q_B: paddle.Tensor, before_tanh_BA: paddle.Tensor, *, action_penalty: float) -> paddle.Tensor:
    return action_penalty * before_tanh_BA.square().mean() - q_B.mean()
