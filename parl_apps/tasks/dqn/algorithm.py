"""DQN's update, with double Q, n-step returns, action masks and Huber's loss."""

from copy import deepcopy
from dataclasses import dataclass, replace

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.fused import dqn as fused
from parl_apps.nets.tensors import Tensors
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.replay.transitions import TransitionBatch
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.algorithm import Algorithm, Loss
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.dqn.loss import td_loss, td_target
from parl_apps.tasks.dqn.model import QNetwork
from parl_apps.tasks.dqn.settings import DQNSettings
from parl_apps.tasks.fusion import Fusion, obstacle


def fusion_obstacle(model: parl.Model) -> str | None:
    return obstacle(model, QNetwork, fused.MIRRORS) or (
        "the model has convolutions" if len(model.convs) else None
    )


@dataclass(frozen=True)
class Values:
    """The first two carry gradients."""

    q_BA: paddle.Tensor
    q_B: paddle.Tensor
    """Of the actions taken."""
    target_B: paddle.Tensor


class DQN(Algorithm):
    """`model` is any `parl.Model` that maps observations to `[B, A]` values."""

    def __init__(self, model: parl.Model, settings: DQNSettings, spec: EnvSpec) -> None:
        super().__init__(model, settings, spec)
        self.target_model = deepcopy(model)
        self.network = Trainable(model, settings, target=self.target_model)
        options = {
            "dueling": settings.dueling,
            "double_q": settings.double_q,
            "huber": settings.loss == "huber",
        }
        self.fusion = Fusion(
            self._own_obstacle(DQN) or fusion_obstacle(model), lambda: fused.FusedDQN(self.network, **options)
        )

    def values(self, batch: Tensors) -> Values:
        with paddle.no_grad():
            next_q_BA = self.target_model(batch.next_obs_BO)
            choosing_q_BA = self.model(batch.next_obs_BO) if self.settings.double_q else next_q_BA
            target_B = td_target(
                batch.reward_B, batch.discount_B, next_q_BA, choosing_q_BA, batch.next_mask_BA
            )
        with training_mode(self.model):
            q_BA = self.model(batch.obs_BO)
        return Values(
            q_BA, paddle.take_along_axis(q_BA, batch.action_B.unsqueeze(1), axis=1).squeeze(1), target_B
        )

    def loss(self, batch: Tensors, values: Values) -> Loss:
        q_B = values.q_B.detach()
        metrics = {"td_error": (q_B - values.target_B).abs().mean(), "q": q_B.mean()}
        return td_loss(values.q_B, values.target_B, huber=self.settings.loss == "huber"), metrics

    def gradient(self, batch: TransitionBatch) -> Metrics:
        tensors = Tensors(batch)
        return self._backward(self.loss(tensors, self.values(tensors)), self.network)

    def learn(self, batch: TransitionBatch) -> Metrics:
        form = self.fusion.form(self, lambda scale: [replace(batch, reward_B=batch.reward_B * scale)])
        metrics = form.gradient(batch)
        metrics["train_grad_norm"] = self.network.step()
        if self.network.optimizer.steps % self.settings.update_target_interval == 0:
            self.network.move_target()
            self.target_update_count += 1
        return metrics
