"""DQN (Mnih et al., 2015), with double Q, n-step returns, action masks and Huber's loss."""

from copy import deepcopy
from dataclasses import dataclass

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.batch import Batch
from parl_apps.nets.losses import chosen
from parl_apps.nets.returns import best_actions
from parl_apps.nets.tensors import as_array
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.algorithm import Algorithm, Loss
from parl_apps.tasks.base.metrics import Metrics, td_metrics
from parl_apps.tasks.dqn.loss import td_loss
from parl_apps.tasks.dqn.settings import DQNSettings


@dataclass(slots=True)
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

    def values(self, batch: Batch) -> Values:
        with paddle.no_grad():
            next_q_BA = self.target_model(batch.next_obs_BO)
            choosing_q_BA = self.model(batch.next_obs_BO) if self.settings.double_q else next_q_BA
            next_action_B = best_actions(choosing_q_BA, batch.array("next_mask_BA"))
            target_B = batch.reward_B + batch.discount_B * chosen(next_q_BA, next_action_B)
        with training_mode(self.model):
            q_BA = self.model(batch.obs_BO)
        return Values(q_BA, chosen(q_BA, batch.array("action_B")), target_B)

    def loss(self, batch: Batch, values: Values) -> Loss:
        loss = td_loss(values.q_B, values.target_B, batch.weight_B, huber=self.settings.loss == "huber")
        return loss, td_metrics(as_array(values.q_B), as_array(values.target_B))

    def learn(self, batch: Batch) -> Metrics:
        metrics = self._minimize(self.loss(batch, self.values(batch)), self.network)
        if self.network.optimizer.steps % self.settings.update_target_interval == 0:
            self.network.move_target()
            self.target_update_count += 1
        return metrics
