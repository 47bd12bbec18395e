"""QMIX's update. A batch is `R` rows of packed episodes, and the agent network sees `B = R * N` of them."""

import inspect
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats
from parl_apps.errors import UserError
from parl_apps.nets.fused import qmix as fused
from parl_apps.nets.matmul import Workspace
from parl_apps.nets.returns import best_actions, lambda_returns
from parl_apps.nets.tensors import Tensors
from parl_apps.nets.trainable import Trainable, training_mode
from parl_apps.replay.episodes import EpisodeBatch
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.algorithm import Algorithm, Loss
from parl_apps.tasks.building import check_forward, describe, shaped
from parl_apps.tasks.fusion import Fusion, obstacle
from parl_apps.tasks.metrics import Metrics
from parl_apps.tasks.qmix.loss import td_loss
from parl_apps.tasks.qmix.model import Mixer, NoMixer, QMIXModel, RecurrentAgent, SumMixer, VariedAgent
from parl_apps.tasks.qmix.settings import QMIXSettings

MIXER_INPUTS = ("q_RNA", "action_RN", "mask_RNA", "obs_RNO", "hidden_RNH")
"""What a mixer's `forward` may ask for by name, after its first two arguments."""
_EPISODES_IN_PROOF = 3


def agent_inputs(
    obs_RNO: Floats, last_action_RN: Array, n_actions: int, settings: QMIXSettings, work: Workspace
) -> Floats:
    """A row per agent: observation, then if wanted last action one-hot (none if -1) and agent id one-hot."""
    n_rows, n_agents, n_obs = obs_RNO.shape
    n_last, n_ids = n_actions * settings.obs_last_action, n_agents * settings.obs_agent_id
    input_BI = work("inputs", n_rows * n_agents, n_obs + n_last + n_ids)
    input_RNI = input_BI.reshape(n_rows, n_agents, -1)
    input_RNI[..., :n_obs] = obs_RNO
    input_RNI[..., n_obs:] = np.eye(n_agents, n_last + n_ids, n_last, np.float32)
    if n_last:
        last_action_B = last_action_RN.ravel()
        input_BI[np.arange(len(input_BI)), n_obs + last_action_B.clip(0)] = last_action_B >= 0
    return input_BI


class AgentCall:
    """Calls an agent network, whether it takes whole episodes or only a step at a time."""

    def __init__(self, owner: str, agent: paddle.nn.Layer, n_actions: int) -> None:
        self._owner, self._agent, self._n_actions = owner, agent, n_actions
        self.takes_episodes = "first_row_T" in inspect.signature(agent.forward).parameters
        check_forward(owner, agent, "inputs", "hidden", keywords=["first_row_T"] * self.takes_episodes)

    def __call__(
        self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        packing = {"first_row_T": first_row_T} if self.takes_episodes else {}
        outputs, owner, n_rows = self._agent(input_BI, hidden_BH, **packing), self._owner, input_BI.shape[0]
        if not (isinstance(outputs, tuple | list) and len(outputs) == 2):
            raise UserError(
                f"{owner}: forward must return (values, hidden), but returned {describe(outputs)}"
            )
        return (
            shaped(owner, "forward", outputs[0], "[rows, actions] first", n_rows, self._n_actions),
            shaped(owner, "forward", outputs[1], "[rows, hidden_size] second", n_rows, hidden_BH.shape[1]),
        )

    def unroll(
        self, input_BI: paddle.Tensor, first_row_T: Array, *, by_steps: bool = False
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        hidden_BH = paddle.zeros([int(first_row_T[1]), self._agent.hidden_size])
        if self.takes_episodes and not by_steps:
            return self(input_BI, hidden_BH, first_row_T)
        outputs = []
        for start, stop in pairwise(first_row_T.tolist()):
            outputs.append(self(input_BI[start:stop], hidden_BH[: stop - start]))
            hidden_BH = outputs[-1][1]
        q_BA, hidden_BH = map(paddle.concat, zip(*outputs, strict=True))
        return q_BA, hidden_BH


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
        self._work, self._checks = Workspace(), _AgentChecks()

        options = settings.model_dump(include={"mixer", "double_q", "gamma", "td_lambda"})
        self.fusion = Fusion(
            self._own_obstacle(QMIX)
            or ("the agent has no GRU, or a layer norm" if type(model.agent) is VariedAgent else None)
            or obstacle(model.agent, RecurrentAgent, fused.MIRRORS)
            or (None if type(model.mixer) in (Mixer, SumMixer, NoMixer) else "the mixer is your own"),
            lambda: fused.FusedQMIX(self.network, **options),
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
        metrics["train_grad_norm"] = self._step(self.network)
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
        return agent_inputs(batch.obs_RNO, last_action_RN, batch.mask_RNA.shape[2], self.settings, self._work)

    def _unroll(
        self, agent: AgentCall, batch: Tensors, *, by_steps: bool = False
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        agents = batch.arrays.action_RN.shape
        outputs = agent.unroll(batch.input_BI, batch.arrays.first_row_T * agents[1], by_steps=by_steps)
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
        """Agents act a step at a time, so a network that computes otherwise over episodes learns in vain."""
        tensors = Tensors(batch, input_BI=self._inputs(batch))
        with paddle.no_grad():
            whole, stepped = (
                self._unroll(self._agent, tensors, by_steps=b)[0].numpy() for b in (False, True)
            )
        if not np.allclose(whole, stepped, rtol=1e-2, atol=1e-3 * np.abs(stepped).max(), equal_nan=True):
            raise UserError(
                f"{self._owner('model')}: forward gives other values for whole episodes than a step at "
                f"a time; "
                "carry the hidden state only through nets.GRU, or drop the argument first_row_T"
            )


@dataclass
class _AgentChecks:
    """Found out afresh by each process, so kept apart from what a checkpoint holds."""

    differs_in_training: bool | None = None
