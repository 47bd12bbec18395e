"""DDPG (Lillicrap et al., 2016), with n-step returns and TD3's three changes (Fujimoto et al., 2018).

Actions run from -1 to 1; `K` counts critics.
"""

from copy import deepcopy
from dataclasses import dataclass

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.batch import Batch
from parl_apps.nets.tensors import as_array
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.algorithm import Algorithm, Loss
from parl_apps.tasks.base.metrics import Metrics, td_metrics
from parl_apps.tasks.ddpg.loss import actor_loss, critic_loss
from parl_apps.tasks.ddpg.model import CriticCall, policy_and_raw
from parl_apps.tasks.ddpg.settings import DDPGSettings


@dataclass(slots=True)
class Values:
    q_BK: paddle.Tensor
    """Of the actions taken, with gradients."""
    target_B: paddle.Tensor


class DDPG(Algorithm):
    """`model` has the parts and methods of `ActorCritic`. `loss` is the critics'."""

    def __init__(self, model: parl.Model, settings: DDPGSettings, spec: EnvSpec) -> None:
        super().__init__(model, settings, spec)
        self.target_model = target = deepcopy(model)
        self.q, self.target_q = CriticCall(model, settings, spec), CriticCall(target, settings, spec)
        self.actor = Trainable(
            model.actor_model, settings, target=target.actor_model, lr_scale=settings.actor_lr_scale
        )
        self.critic = Trainable(model.critic_model, settings, target=target.critic_model)

    def values(self, batch: Batch) -> Values:
        with paddle.no_grad():
            next_action_BA = self.target_model.policy(batch.next_obs_BO)
            if batch.target_noise_BA is not None:
                next_action_BA = (next_action_BA + batch.target_noise_BA).clip(-1, 1)
            next_q_B = self.target_q(batch.next_obs_BO, next_action_BA).min(axis=1)
        with training_mode(self.model.critic_model):
            q_BK = self.q(batch.obs_BO, batch.action_B)
        return Values(q_BK, batch.reward_B + batch.discount_B * next_q_B)

    def loss(self, batch: Batch, values: Values) -> Loss:
        metrics = td_metrics(as_array(values.q_BK)[:, 0], as_array(values.target_B))
        return critic_loss(values.q_BK, values.target_B, batch.weight_B), metrics

    def actor_loss(self, batch: Batch) -> Loss:
        with training_mode(self.model.actor_model):
            action_BA, raw_BA = policy_and_raw(self.model, batch.obs_BO)
        q_BK = self.q(batch.obs_BO, action_BA, others_BA=batch.action_B)
        return actor_loss(q_BK, raw_BA, action_penalty=self.settings.action_penalty), {}

    def learn(self, batch: Batch) -> Metrics:
        settings = self.settings
        metrics = self._minimize(self.loss(batch, self.values(batch)), self.critic)
        if self.critic.optimizer.steps % (settings.policy_delay if settings.td3 else 1) == 0:
            batch.detach()
            metrics |= self._minimize(self.actor_loss(batch), self.actor, "actor_loss", through=self.critic)
            for network in (self.actor, self.critic):
                network.move_target(settings.tau)
            self.target_update_count += 1
        return metrics
