"""DDPG's update, with n-step returns and TD3's three changes.

Actions run from -1 to 1; `K` counts critics.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from parl_apps.envs.contract import EnvSpec, Floats
from parl_apps.nets.fused import ddpg as fused
from parl_apps.nets.tensors import Tensors
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.replay.transitions import TransitionBatch
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.algorithm import Algorithm, Loss
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.base.plugins import check_signature, shaped
from parl_apps.tasks.ddpg.loss import actor_loss, critic_loss
from parl_apps.tasks.ddpg.model import Actor, ActorCritic
from parl_apps.tasks.ddpg.settings import DDPGSettings
from parl_apps.tasks.fusion import Fusion, obstacle

TARGET_NOISE_LIMIT = 2.5
"""In standard deviations (Fujimoto et al. 2018)."""


@dataclass(frozen=True)
class Values:
    q_BK: paddle.Tensor
    """Of the actions taken, with gradients."""
    target_B: paddle.Tensor


class DDPG(Algorithm):
    """`model` has the parts and methods of `ActorCritic`. `loss` is the critics'."""

    def __init__(self, model: parl.Model, settings: DDPGSettings, spec: EnvSpec) -> None:
        super().__init__(model, settings, spec)
        check_signature(self._owner("model"), "value", model.value, "obs", "action")
        self.target_model = target = deepcopy(model)
        self.actor = Trainable(
            model.actor_model, settings, target=target.actor_model, lr_scale=settings.actor_lr_scale
        )
        self.critic = Trainable(model.critic_model, settings, target=target.critic_model)
        options: dict[str, Any] = {"n_critics": settings.n_critics, "action_penalty": settings.action_penalty}
        self.fusion = Fusion(
            self._own_obstacle(DDPG)
            or ("the critic is central" if settings.critic == "central" else None)
            or ("groups of agents have their own weights" if len(spec.groups) > 1 else None)
            or obstacle(model, ActorCritic, fused.MIRRORS),
            lambda: fused.FusedDDPG(self.actor, self.critic, **options),
        )

    def q(self, model: parl.Model, obs_BO: paddle.Tensor, action_BA: paddle.Tensor) -> paddle.Tensor:
        """`[B, K]`, also from a model that returns a pair of columns, as those written for PARL's TD3 do."""
        q_BK = model.value(obs_BO, action_BA)
        q_BK = paddle.concat(list(q_BK), axis=-1) if isinstance(q_BK, tuple | list) else q_BK
        shape = obs_BO.shape[0], self.settings.n_critics
        return shaped(self._owner("model"), "value", q_BK, "[batch, critics]", *shape)

    def view(self, obs_BO: paddle.Tensor, action_BA: paddle.Tensor) -> paddle.Tensor:
        """What the critic sees besides the agent's action. A central one also sees every agent's observation
        and the others' actions; its batches hold whole steps, an agent a row."""
        if self.settings.critic == "local":
            return obs_BO
        assert self.spec is not None
        n_agents, n_obs, n_actions = self.spec.n_agents, self.spec.obs_shape[0], self.spec.n_actions
        all_obs = obs_BO[:, :n_obs].reshape([-1, 1, n_agents * n_obs]).tile([1, n_agents, 1])
        others = action_BA.reshape([-1, 1, n_agents, n_actions]) * (1 - paddle.eye(n_agents)).unsqueeze(2)
        return paddle.concat([all_obs.flatten(0, 1), others.reshape([len(obs_BO), -1]), obs_BO], axis=1)

    def values(self, batch: Tensors) -> Values:
        with paddle.no_grad():
            next_action_BA = self.target_model.policy(batch.next_obs_BO)
            if batch.target_noise_BA is not None:
                next_action_BA = (next_action_BA + batch.target_noise_BA).clip(-1, 1)
            next_view = self.view(batch.next_obs_BO, next_action_BA)
            next_q_B = self.q(self.target_model, next_view, next_action_BA).min(axis=1)
        with training_mode(self.model.critic_model):
            q_BK = self.q(self.model, self.view(batch.obs_BO, batch.action_B), batch.action_B)
        return Values(q_BK, batch.reward_B + batch.discount_B * next_q_B)

    def loss(self, batch: Tensors, values: Values) -> Loss:
        q_B = values.q_BK.detach()[:, 0]
        metrics = {"td_error": (q_B - values.target_B).abs().mean(), "q": q_B.mean()}
        return critic_loss(values.q_BK, values.target_B), metrics

    def actor_loss(self, batch: Tensors) -> Loss:
        obs_BO, actor = batch.obs_BO, self.model.actor_model
        with training_mode(actor):
            q_B = self.q(self.model, self.view(obs_BO, batch.action_B), self.model.policy(obs_BO))[:, 0]
        before_tanh_BA = actor.before_tanh(obs_BO) if isinstance(actor, Actor) else paddle.zeros([1, 1])
        return actor_loss(q_B, before_tanh_BA, action_penalty=self.settings.action_penalty), {}

    def gradient(self, batch: TransitionBatch, target_noise_BA: Floats | None) -> Metrics:
        tensors = Tensors(batch, target_noise_BA=target_noise_BA)
        return self._backward(self.loss(tensors, self.values(tensors)), self.critic)

    def actor_gradient(self, batch: TransitionBatch, _: Floats | None) -> Metrics:
        return self._backward(self.actor_loss(Tensors(batch)), self.actor, "actor_loss")

    def learn(self, batch: TransitionBatch, rng: np.random.Generator) -> Metrics:
        settings, noise_BA = self.settings, None
        if settings.td3 and settings.target_noise:
            noise_BA = rng.standard_normal(batch.action_B.shape, np.float32)
            noise_BA = settings.target_noise * noise_BA.clip(-TARGET_NOISE_LIMIT, TARGET_NOISE_LIMIT)
        form = self.fusion.form(
            self, lambda scale: [replace(batch, reward_B=batch.reward_B * scale), noise_BA]
        )
        metrics = form.gradient(batch, noise_BA)
        metrics["train_grad_norm"] = self.critic.step()
        if self.critic.optimizer.steps % (settings.policy_delay if settings.td3 else 1) == 0:
            metrics |= form.actor_gradient(batch, noise_BA)
            self.actor.step()
            for network in (self.actor, self.critic):
                network.move_target(settings.tau)
            self.target_update_count += 1
        return metrics
