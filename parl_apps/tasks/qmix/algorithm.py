"""QMIX (Rashid et al., 2018), with double Q and TD(lambda). A batch is `R` rows of packed episodes."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.batch import Batch
from parl_apps.nets.losses import masked_td_loss
from parl_apps.nets.returns import best_actions, lambda_returns
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.replay.sampler import episode_errors
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.algorithm import Algorithm, Loss
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.qmix.model import QMIXModel
from parl_apps.tasks.qmix.settings import QMIXSettings


@dataclass(slots=True)
class Values:
    """The first three carry gradients. `V` is 1, or `N` with no mixer."""

    q_RNA: paddle.Tensor
    hidden_RNH: paddle.Tensor
    team_q_RV: paddle.Tensor
    """Of the actions taken."""
    return_RV: paddle.Tensor
    """What `team_q_RV` should be."""
    greedy_RN: paddle.Tensor


class QMIX(Algorithm):
    def __init__(self, model: QMIXModel, settings: QMIXSettings, spec: EnvSpec) -> None:
        super().__init__(model, settings, spec)
        self.target_model = deepcopy(model)
        self.network = Trainable(model, settings, target=self.target_model)

    def values(self, batch: Batch) -> Values:
        model, target, settings = self.model, self.target_model, self.settings
        episodes = model.inputs(batch)
        # First, so that what a network keeps of its last pass, for a loss of its own, has gradients.
        acting_RNA = model.acting_values(*episodes) if settings.double_q else None
        with training_mode(model):
            q_RNA, hidden_RNH = model.unroll(*episodes)
            team_q_RV = model.mix(q_RNA, hidden_RNH, batch.array("action_RN"), batch)
        with paddle.no_grad():
            target_q_RNA, target_hidden_RNH = target.unroll(*episodes)
            online_RNA = q_RNA if acting_RNA is None else acting_RNA
            choosing_RNA = online_RNA if settings.double_q else target_q_RNA
            greedy_RN = best_actions(choosing_RNA, batch.array("mask_RNA"))
            # An agent that was forced would have been so whatever it chose: the team must expect attacks.
            played_RN = np.where(batch.array("forced_RN"), batch.array("action_RN"), greedy_RN)
            value_RV = target.mix(target_q_RNA, target_hidden_RNH, played_RN, batch)
        reward_R, previous_R, acted_R = map(batch.array, ("reward_R", "previous_R", "acted_R"))
        return_RV = lambda_returns(
            reward_R, value_RV, previous_R, acted_R, gamma=settings.gamma, td_lambda=settings.td_lambda
        )
        return Values(q_RNA, hidden_RNH, team_q_RV, as_tensor(return_RV), as_tensor(greedy_RN))

    def loss(self, batch: Batch, values: Values) -> Loss:
        return_RV, acted_R = as_array(values.return_RV), batch.array("acted_R")
        loss = masked_td_loss(values.team_q_RV, return_RV, acted_R, batch.array("weight_R"))
        error_V = acted_R @ abs(as_array(values.team_q_RV) - return_RV)
        return loss, {"td_error": error_V.sum() / (len(error_V) * acted_R.sum())}

    def learn(self, batch: Batch) -> Metrics:
        values = self.values(batch)
        if self.settings.prioritised_replay:
            error_RV = as_array(values.team_q_RV) - as_array(values.return_RV)
            error_R = episode_errors(error_RV, batch.array("acted_R"), batch.array("first_row_T"))
            batch.priority_R = error_R**self.settings.priority_alpha
        metrics = self._minimize(self.loss(batch, values), self.network)
        if self.network.optimizer.steps % self.settings.update_target_interval == 0:
            self.network.move_target(self.settings.target_tau)
            self.target_update_count += 1
        return metrics
