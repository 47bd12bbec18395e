"""DQN's MLP and loss, forward and backward. `C` counts the last layer's columns."""

from collections.abc import Mapping

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.fused.mlp import FusedMLP
from parl_apps.nets.returns import best_available
from parl_apps.nets.trainable import Trainable
from parl_apps.replay.transitions import TransitionBatch

MIRRORS = "510ff97e"
"""The checksum of the task's source that this was written from: see `tasks.fusion.obstacle`."""


class FusedQNetwork:
    def __init__(
        self, weights: Mapping[str, Floats], dueling: bool, grads: Mapping[str, Floats] | None = None
    ) -> None:
        self.layers = FusedMLP("layers", weights, grads)
        # The step from the last layer's columns to Q values is linear, duelling or not.
        n_actions = len(list(weights.values())[-1]) - dueling
        self.head_CA = np.eye(n_actions + dueling, n_actions, dtype=np.float32)
        if dueling:
            self.head_CA[:-1] -= np.float32(1) / np.float32(n_actions)
            self.head_CA[-1] = 1

    def __call__(self, obs_BO: Floats) -> Floats:
        return np.dot(self.layers(obs_BO), self.head_CA)


class FusedDQN:
    def __init__(self, network: Trainable, *, dueling: bool, double_q: bool, huber: bool) -> None:
        assert network.target is not None
        self.fills = {"gradient": network}
        self._online = FusedQNetwork(network.online.named, dueling, network.optimizer.grads)
        self._target = FusedQNetwork(network.target.named, dueling)
        self._double_q, self._huber = double_q, huber

    def gradient(self, batch: TransitionBatch) -> dict[str, float]:
        next_q_BA, size = self._target(batch.next_obs_BO), batch.n_transitions
        choosing_q_BA = self._online(batch.next_obs_BO) if self._double_q else next_q_BA
        next_action_B = best_available(choosing_q_BA, batch.next_mask_BA)
        target_B = batch.reward_B + batch.discount_B * next_q_BA[np.arange(size), next_action_B]

        trace = self._online.layers.trace(batch.obs_BO)
        taken_BC = self._online.head_CA.T.take(batch.action_B, axis=0)
        q_B = np.einsum("bc,bc->b", trace[-1], taken_BC)
        error_B = q_B - target_B
        if self._huber:
            slope_B = error_B.clip(-1, 1)
            total = slope_B @ (error_B - slope_B / 2)
        else:
            slope_B, total = 2 * error_B, error_B @ error_B
        self._online.layers.backward(trace, taken_BC * (slope_B[:, None] / size))
        return {
            "train_loss": float(total) / size,
            "train_td_error": float(np.abs(error_B).sum()) / size,
            "train_q": float(q_B.sum()) / size,
        }
