"""QMIX's update. A batch is `R` rows of packed episodes, and the agent network sees `B = R * N` of them."""

import inspect
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from parl_apps.envs.contract import EnvSpec, Floats
from parl_apps.errors import UserError
from parl_apps.nets.entity_agent import EntityAgent
from parl_apps.nets.fused import qmix as fused
from parl_apps.nets.returns import best_actions, lambda_returns
from parl_apps.nets.tensors import Tensors
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.nets.workspace import Workspace
from parl_apps.replay.episodes import EpisodeBatch
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.algorithm import Algorithm, Loss
from parl_apps.tasks.base.metrics import Metrics
from parl_apps.tasks.base.plugins import check_forward, shaped
from parl_apps.tasks.base.recurrent import AgentCall
from parl_apps.tasks.fusion import Fusion, obstacle
from parl_apps.tasks.qmix.loss import td_loss
from parl_apps.tasks.qmix.model import Mixer, NoMixer, QMIXModel, RecurrentAgent, SumMixer, VariedAgent
from parl_apps.tasks.qmix.settings import QMIXSettings

MIXER_INPUTS = ("q_RNA", "action_RN", "mask_RNA", "obs_RNO", "hidden_RNH")
"""What a mixer's `forward` may ask for by name, after its first two arguments."""
_EPISODES_IN_PROOF = 3


@dataclass(frozen=True)
class Values:
    """The first three carry gradients. `V` is 1, or `N` with no mixer."""

    q_RNA: paddle.Tensor
    hidden_RNH: paddle.Tensor
    team_q_RV: paddle.Tensor
    """Of the actions taken."""
    return_RV: paddle.Tensor
    """What `team_q_RV` should be: TD(lambda) returns."""
    greedy_RN: paddle.Tensor


class QMIX(Algorithm):
    def __init__(self, model: QMIXModel, settings: QMIXSettings, spec: EnvSpec) -> None:
        super().__init__(model, settings, spec)
        self.target_model = deepcopy(model)
        self.network = Trainable(model, settings, target=self.target_model)
        self._agent, self._target_agent = (
            AgentCall(self._owner("model"), team.agent, spec.n_actions) for team in (model, self.target_model)
        )
        asked_for = list(inspect.signature(model.mixer.forward).parameters.values())[2:]
        self._mixer_inputs = tuple(p.name for p in asked_for if p.name in MIXER_INPUTS)
        for p in asked_for:
            if (
                p.name not in MIXER_INPUTS
                and p.default is p.empty
                and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
            ):
                raise UserError(
                    f"{self._owner('mixer')}: after (q_RN, state_RS), forward may ask for "
                    f"{', '.join(MIXER_INPUTS)}, but asks for {p.name}"
                )
        check_forward(self._owner("mixer"), model.mixer, "q_RN", "state_RS", keywords=self._mixer_inputs)
        self._work, self._checks, self._layout = Workspace(), _AgentChecks(), settings.inputs(spec)

        options = settings.model_dump(include={"mixer", "double_q", "gamma", "td_lambda"})
        is_entity = type(model.agent) is EntityAgent
        self.fusion = Fusion(
            self._own_obstacle(QMIX)
            or ("the agent has no GRU, or a layer norm" if type(model.agent) is VariedAgent else None)
            or ("the agent has no GRU, or no allies" if is_entity and not model.agent.can_fuse else None)
            or ("the mixer is QPLEX" if settings.mixer == "qplex" else None)
            or obstacle(model.agent, RecurrentAgent, fused.MIRRORS, EntityAgent)
            or (None if type(model.mixer) in (Mixer, SumMixer, NoMixer) else "the mixer is your own"),
            lambda: fused.FusedQMIX(self.network, model.agent.columns if is_entity else None, **options),
        )

    def values(self, batch: Tensors) -> Values:
        arrays, settings = batch.arrays, self.settings
        with training_mode(self.model):
            q_RNA, hidden_RNH = self._unroll(self._agent, batch)
            team_q_RV = self.mix(self.model, q_RNA, hidden_RNH, batch.action_RN, batch)
        with paddle.no_grad():
            target_q_RNA, target_hidden_RNH = self._unroll(self._target_agent, batch)
            choosing_RNA = self._without_dropout(q_RNA, batch) if settings.double_q else target_q_RNA
            greedy_RN = paddle.to_tensor(best_actions(choosing_RNA.flatten(0, 1).numpy(), arrays.mask_RNA))
            value_RV = self.mix(self.target_model, target_q_RNA, target_hidden_RNH, greedy_RN, batch).numpy()
        return_RV = lambda_returns(
            arrays.reward_R, value_RV, arrays.previous_R, arrays.acted_R, settings.gamma, settings.td_lambda
        )
        return Values(q_RNA, hidden_RNH, team_q_RV, paddle.to_tensor(return_RV), greedy_RN)

    def loss(self, batch: Tensors, values: Values) -> Loss:
        error_R = (values.team_q_RV.detach() - values.return_RV).abs().mean(axis=1)
        metrics = {"td_error": (error_R * batch.acted_R).sum() / batch.n_transitions}
        return td_loss(values.team_q_RV, values.return_RV, batch.acted_R), metrics

    def gradient(self, batch: EpisodeBatch, input_BI: Floats) -> Metrics:
        tensors = Tensors(batch, input_BI=input_BI)
        return self._backward(self.loss(tensors, self.values(tensors)), self.network)

    def learn(self, batch: EpisodeBatch) -> Metrics:
        def few_episodes(reward_scale: float) -> tuple[EpisodeBatch, Floats]:
            few = batch.longest(_EPISODES_IN_PROOF)
            return replace(few, reward_R=few.reward_R * reward_scale), self._inputs(few)

        metrics = self.fusion.form(self, few_episodes).gradient(batch, self._inputs(batch))
        metrics["train_grad_norm"] = self.network.step()
        if self.network.optimizer.steps % self.settings.update_target_interval == 0:
            self.network.move_target(self.settings.target_tau)
            self.target_update_count += 1
        return metrics

    def mix(
        self,
        model: QMIXModel,
        q_RNA: paddle.Tensor,
        hidden_RNH: paddle.Tensor,
        action_RN: paddle.Tensor,
        batch: Tensors,
    ) -> paddle.Tensor:
        """The team's value of these actions, by `self.model` or `self.target_model`."""
        q_RN = paddle.take_along_axis(q_RNA, action_RN.unsqueeze(2), axis=2, broadcast=False).squeeze(2)
        at_hand = {"q_RNA": q_RNA, "hidden_RNH": hidden_RNH, "action_RN": action_RN}
        more = {
            name: at_hand[name] if name in at_hand else getattr(batch, name) for name in self._mixer_inputs
        }
        team_q_RV = model.mixer(q_RN, batch.state_RS, **more)
        width = q_RN.shape[1] if isinstance(model.mixer, NoMixer) else 1
        return shaped(self._owner("mixer"), "forward", team_q_RV, "[R, 1]", q_RN.shape[0], width)

    def _inputs(self, batch: EpisodeBatch) -> Floats:
        last_action_RN = np.where(batch.previous_R[:, None] < 0, -1, batch.action_RN[batch.previous_R])
        out = self._work("inputs", last_action_RN.size, self._layout.size)
        return self._layout.rows(batch.obs_RNO, last_action_RN, out)

    def _unroll(self, agent: AgentCall, batch: Tensors) -> tuple[paddle.Tensor, paddle.Tensor]:
        agents = batch.arrays.action_RN.shape
        first_row_T = batch.arrays.first_row_T * agents[1]
        start_BH = paddle.zeros([int(first_row_T[1]), self.model.agent.hidden_size])
        outputs = agent.unroll(batch.input_BI, start_BH, first_row_T)
        q_RNA, hidden_RNH = (output.reshape([*agents, output.shape[1]]) for output in outputs)
        return q_RNA, hidden_RNH

    def _without_dropout(self, q_RNA: paddle.Tensor, batch: Tensors) -> paddle.Tensor:
        """The values that the agents act on. Most networks give the same in training, which saves a pass."""
        if self._checks.differs_in_training is False:
            return q_RNA
        acting_RNA, _ = self._unroll(self._agent, batch)
        self._checks.differs_in_training = self._checks.differs_in_training or not (acting_RNA == q_RNA).all()
        return acting_RNA

    def check_episodes_equal_steps(self, batch: EpisodeBatch) -> None:
        first_row_T = batch.first_row_T * batch.action_RN.shape[1]
        self._agent.check_episodes_equal_steps(paddle.to_tensor(self._inputs(batch)), first_row_T)


@dataclass
class _AgentChecks:
    """Found out afresh by each process, so kept apart from what a checkpoint holds."""

    differs_in_training: bool | None = None
