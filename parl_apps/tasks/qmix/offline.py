"""The Algorithms that learn from a dataset. docs/offline.md says how each differs from its authors'."""

from dataclasses import dataclass

import numpy as np

from parl_apps import user_code
from parl_apps.envs.contract import EnvSpec, Floats
from parl_apps.errors import UserError
from parl_apps.nets.autograd import gradient_by
from parl_apps.nets.batch import Batch
from parl_apps.nets.imitation import imitation_loss, softmax_weights
from parl_apps.nets.returns import best_actions, lambda_returns
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.algorithm import Algorithm, Loss
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.qmix.algorithm import QMIX, Values
from parl_apps.tasks.qmix.model import QMIXModel
from parl_apps.tasks.qmix.settings import QMIXSettings

_VALUE_TEMPERATURE = 1000.0
"""ICQ's authors'. With returns of 20, its critic all but evaluates the dataset's players."""


def _imitation(batch: Batch, score_RNA: paddle.Tensor, weight_RN: Floats | float = 1.0) -> paddle.Tensor:
    mask_RNA, action_RN, acted_R, weight_R = map(
        batch.array, ("mask_RNA", "action_RN", "acted_R", "weight_R")
    )
    return imitation_loss(score_RNA, mask_RNA, action_RN, acted_R, weight_R[:, None] * weight_RN)


class BC(Algorithm):
    """Behaviour cloning: the agent network gives logits."""

    def __init__(self, model: QMIXModel, settings: QMIXSettings, spec: EnvSpec) -> None:
        super().__init__(model, settings, spec)
        self.network = Trainable(model, settings)

    def values(self, batch: Batch) -> paddle.Tensor:
        with training_mode(self.model):
            return self.model.unroll(*self.model.inputs(batch))[0]

    def loss(self, batch: Batch, logit_RNA: paddle.Tensor) -> Loss:
        return _imitation(batch, logit_RNA)

    def learn(self, batch: Batch) -> Metrics:
        return self._minimize(self.loss(batch, self.values(batch)), self.network)


class CQL(QMIX):
    """Conservative Q-learning (Kumar et al., 2020), with a penalty for each agent."""

    def loss(self, batch: Batch, values: Values) -> Loss:
        td_loss, metrics = super().loss(batch, values)
        penalty = _imitation(batch, values.q_RNA)
        return td_loss + self.settings.conservatism * penalty, {**metrics, "imitation": penalty}


@dataclass(slots=True)
class PolicyValues(Values):
    """The critic's values, and the policy that they judge."""

    logit_RNA: paddle.Tensor
    advantage_RN: paddle.Tensor
    """What the team's value gains by each agent's action, over the mean of its policy's."""


class ICQ(QMIX):
    """Implicit constraint Q-learning (Yang et al., 2021). The agent network gives logits, and imitates most
    the actions that `model.critic` prefers. No target rests on an action outside the data."""

    def values(self, batch: Batch) -> PolicyValues:
        model, critic, target = self.model, self.model.critic, self.target_model.critic
        episodes = model.inputs(batch)
        action_RN, mask_RNA, acted_R = map(batch.array, ("action_RN", "mask_RNA", "acted_R"))
        with training_mode(model):
            logit_RNA, _ = model.unroll(*episodes)
            q_RNA, hidden_RNH = critic.unroll(*episodes)
            team_q_RV = critic.mix(q_RNA, hidden_RNH, action_RN, batch)
        greedy_RN = best_actions(logit_RNA, mask_RNA)
        with paddle.no_grad():  # After a time limit no action was recorded, so the policy's stands in.
            next_RN = np.where(acted_R[:, None], action_RN, greedy_RN)
            value_RV = as_array(target.mix(*target.unroll(*episodes), next_RN, batch))
        first_row_T, reward_R, previous_R = map(batch.array, ("first_row_T", "reward_R", "previous_R"))
        value_RV = value_RV * softmax_weights(value_RV, first_row_T, acted_R, temperature=_VALUE_TEMPERATURE)
        discounts = {"gamma": self.settings.gamma, "td_lambda": self.settings.td_lambda}
        return_RV = lambda_returns(reward_R, value_RV, previous_R, acted_R, **discounts)
        advantage_RN = self._advantages(batch, logit_RNA, q_RNA, hidden_RNH)
        arrays = map(as_tensor, (return_RV, greedy_RN))
        return PolicyValues(q_RNA, hidden_RNH, team_q_RV, *arrays, logit_RNA, as_tensor(advantage_RN))  # type: ignore[call-arg]

    def _advantages(
        self, batch: Batch, logit_RNA: paddle.Tensor, q_RNA: paddle.Tensor, hidden_RNH: paddle.Tensor
    ) -> Floats:
        """A mixer leaves the agents' values on any scale, so its slope brings them to the team's."""
        action_RN, varied_RNA = batch.array("action_RN"), q_RNA.detach()
        varied_RNA.stop_gradient = False
        team_q_RV = self.model.critic.mix(varied_RNA, hidden_RNH.detach(), action_RN, batch)
        slope_RNA = gradient_by(varied_RNA, team_q_RV.sum())
        open_RNA = np.where(batch.array("mask_RNA"), as_array(logit_RNA), -1e9)
        odds_RNA = np.exp(open_RNA - open_RNA.max(axis=2, keepdims=True))
        mean_RN1 = (odds_RNA * as_array(q_RNA)).sum(2, keepdims=True) / odds_RNA.sum(2, keepdims=True)
        gain_RNA = slope_RNA * (as_array(q_RNA) - mean_RN1)
        return np.take_along_axis(gain_RNA, action_RN[..., None], axis=2)[..., 0].copy()

    def loss(self, batch: Batch, values: PolicyValues) -> Loss:  # type: ignore[override]
        td_loss, metrics = super().loss(batch, values)
        rows, temperature = map(batch.array, ("first_row_T", "acted_R")), self.settings.advantage_temperature
        weight_RN = softmax_weights(values.advantage_RN, *rows, temperature=temperature)
        policy_loss = _imitation(batch, values.logit_RNA, weight_RN)
        return td_loss + policy_loss, {**metrics, "imitation": policy_loss}


_ALGORITHMS = {"bc": BC, "cql": CQL, "icq": ICQ, "none": QMIX}


def stock_algorithm(settings: QMIXSettings) -> type[Algorithm]:
    """The method's. It decides what the networks are, so a user's subclass of another names that one."""
    stock = _ALGORITHMS[settings.offline_method or "none"]
    if settings.algorithm:
        own = user_code.find(settings.algorithm, QMIX, BC)
        for method, kind in _ALGORITHMS.items():
            if isinstance(own, type) and issubclass(own, kind):
                if not issubclass(own, stock) or (kind is ICQ and stock is not ICQ):
                    raise UserError(
                        f"algorithm {settings.algorithm} is a subclass of api.{kind.__name__}; "
                        f"give {'--dataset and ' * (not settings.dataset)}--offline {method}"
                    )
                break
    return stock
