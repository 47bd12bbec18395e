"""QMIX's loss and update. `V` counts the values that are learned: the team's one, or each agent's."""

from copy import deepcopy

from parl_apps.envs.contract import Floats
from parl_apps.nets.returns import best_actions, lambda_returns, td_loss
from parl_apps.nets.soap import Soap
from parl_apps.nets.trainable import Trainable
from parl_apps.replay.episodes import EpisodeBatch
from parl_apps.runtime.backend import parl
from parl_apps.tasks.qmix.fast import FastPass
from parl_apps.tasks.qmix.model import QMIXModel
from parl_apps.tasks.qmix.plain import PlainPass
from parl_apps.tasks.qmix.settings import QMIXSettings


class QMIX(parl.Algorithm):
    def __init__(self, model: QMIXModel, settings: QMIXSettings) -> None:
        self.model, self.settings, target_model = model, settings, deepcopy(model)
        lr, clip_norm, kind = settings.lr, settings.clip_grad_norm, settings.optimizer
        self.networks = Trainable(
            "qmix", model, target_model, lr, clip_norm, "adam" if kind == "soap" else kind
        )
        if kind == "soap":
            self.networks.optimizer = Soap(self.networks.online, lr, clip_norm)
        self.weights, self.optimizer = self.networks.online, self.networks.optimizer
        self.online: FastPass | PlainPass
        self.target: FastPass | PlainPass
        if self.weights.on_cpu and model.is_standard:
            self.online = FastPass(model, self.weights, self.optimizer)
            self.target = FastPass(target_model, self.networks.target)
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
        value_RV = self.target.mix(greedy_RN, batch.state_RS)
        return_RV = lambda_returns(
            batch.reward_R, value_RV, batch.previous_R, batch.acted_R, settings.gamma, settings.td_lambda
        )
        team_q_RV = self.online.mix(batch.action_RN, batch.state_RS)
        loss, td_error, gradient_RV = td_loss(team_q_RV, return_RV, batch.acted_R)
        self.online.backward(gradient_RV)
        self.optimizer.lr = settings.lr / (1 + settings.lr_decay * self.optimizer.steps)
        self.weights.values *= 1 - settings.weight_decay * self.optimizer.lr
        self.optimizer.step()
        return loss, td_error
