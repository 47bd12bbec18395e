"""DDPG's and TD3's networks and losses, forward and backward."""

from collections.abc import Callable, Mapping

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.fused.mlp import FusedMLP
from parl_apps.nets.trainable import Trainable
from parl_apps.replay.transitions import TransitionBatch

MIRRORS = "05a905a1"
"""The checksum of the task's source that this was written from: see `tasks.fusion.obstacle`."""


def actions(weights: Mapping[str, Floats]) -> Callable[[Floats], Floats]:
    layers = FusedMLP("layers", weights)
    return lambda obs_BO: np.tanh(layers(obs_BO))


class FusedDDPG:
    def __init__(self, actor: Trainable, critic: Trainable, *, n_critics: int, action_penalty: float) -> None:
        assert actor.target is not None and critic.target is not None
        self.fills = {"gradient": critic, "actor_gradient": actor}
        self._actor = FusedMLP("layers", actor.online.named, actor.optimizer.grads)
        self._target_actor = FusedMLP("layers", actor.target.named)
        names = [f"networks.{k}" for k in range(n_critics)]
        self._critics = [FusedMLP(name, critic.online.named, critic.optimizer.grads) for name in names]
        self._target_critics = [FusedMLP(name, critic.target.named) for name in names]
        self._action_penalty = action_penalty

    def gradient(self, batch: TransitionBatch, target_noise_BA: Floats | None) -> dict[str, float]:
        next_action_BA, size = np.tanh(self._target_actor(batch.next_obs_BO)), batch.n_transitions
        if target_noise_BA is not None:
            next_action_BA = (next_action_BA + target_noise_BA).clip(-1, 1)
        joined = np.concatenate([batch.next_obs_BO, next_action_BA], axis=1)
        next_q_BK = np.concatenate([critic(joined) for critic in self._target_critics], axis=1)
        target_B = batch.reward_B + batch.discount_B * next_q_BK.min(axis=1)

        joined = np.concatenate([batch.obs_BO, batch.action_B], axis=1)
        traces = [critic.trace(joined) for critic in self._critics]
        total = 0.0
        for critic, trace in zip(self._critics, traces, strict=True):
            error_B = trace[-1][:, 0] - target_B
            total += float(error_B @ error_B)
            critic.backward(trace, error_B[:, None] * (2 / size))
        q_B = traces[0][-1][:, 0]
        return {
            "train_loss": total / size,
            "train_td_error": float(np.abs(q_B - target_B).sum()) / size,
            "train_q": float(q_B.sum()) / size,
        }

    def actor_gradient(self, batch: TransitionBatch, _: Floats | None) -> dict[str, float]:
        obs_BO = batch.obs_BO
        actor_trace = self._actor.trace(obs_BO)
        before_tanh_BA = actor_trace[-1]
        action_BA = np.tanh(before_tanh_BA)
        critic_trace = self._critics[0].trace(np.concatenate([obs_BO, action_BA], axis=1))
        q_B1 = critic_trace[-1]
        action_grad_BA = self._critics[0].input_gradient(
            critic_trace, np.full_like(q_B1, -1 / len(q_B1)), columns=slice(obs_BO.shape[1], None)
        )
        penalty = self._action_penalty / before_tanh_BA.size
        self._actor.backward(actor_trace, action_grad_BA * (1 - action_BA**2) + 2 * penalty * before_tanh_BA)
        loss = penalty * float(np.vdot(before_tanh_BA, before_tanh_BA)) - float(q_B1.sum()) / len(q_B1)
        return {"train_actor_loss": loss}
