"""QMIX's loss and update."""

from copy import deepcopy

from parl_apps.envs.contract import Floats
from parl_apps.replay.episodes import EpisodeBatch
from parl_apps.runtime.backend import parl
from parl_apps.tasks.qmix.config import QMIXSettings
from parl_apps.tasks.qmix.fast import FastPass
from parl_apps.tasks.qmix.model import QMIXModel
from parl_apps.tasks.qmix.plain import PlainPass
from parl_apps.tasks.qmix.targets import best_actions, lambda_returns, td_loss
from parl_apps.tasks.trainable import Trainable


class QMIX(parl.Algorithm):
    def __init__(self, model: QMIXModel, settings: QMIXSettings) -> None:
        self.model, self.settings, target_model = model, settings, deepcopy(model)
        self.networks = Trainable("qmix", model, target_model, settings.lr, settings.clip_grad_norm)
        self.weights, self.optimizer = self.networks.online, self.networks.optimizer
        self.optimizer.kind = settings.optimizer
        self.online: FastPass | PlainPass
        self.target: FastPass | PlainPass
        if self.weights.on_cpu and model.is_standard:
            self.online, self.target = FastPass(self.weights, self.optimizer), FastPass(self.networks.target)
        else:
            self.online, self.target = PlainPass(model, self.optimizer), PlainPass(target_model)

    def predict(self, input_BI: Floats, hidden_BH: Floats) -> tuple[Floats, Floats]:
        """One step of the agent network: each action's value and the next hidden state."""
        return self.online.step(input_BI, hidden_BH)

    def learn(self, input_BI: Floats, batch: EpisodeBatch) -> tuple[float, float]:
        """One update. Returns the loss and the mean absolute TD error."""
        settings, first_row_T = self.settings, batch.first_row_T * batch.action_RN.shape[1]
        target_q_BA = self.target.unroll(input_BI, first_row_T)
        q_BA = self.online.unroll(input_BI, first_row_T)
        greedy_RN = best_actions(q_BA if settings.double_q else target_q_BA, batch.mask_RNA)
        value_R = self.target.mix(greedy_RN, batch.state_RS)
        return_R = lambda_returns(
            batch.reward_R, value_R, batch.previous_R, batch.acted_R, settings.gamma, settings.td_lambda
        )
        team_q_R = self.online.mix(batch.action_RN, batch.state_RS)
        loss, td_error, gradient_R = td_loss(team_q_R, return_R, batch.acted_R)
        self.online.backward(gradient_R)
        self.optimizer.step()
        return loss, td_error
