"""QMIX's Model: an agent network that the whole team shares, and a mixer.

A batch is `R` rows of packed episodes, and the agent network sees `B = R * N` of them, each of `I` inputs.
"""

import inspect
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec
from parl_apps.errors import UserError, near_miss
from parl_apps.nets.any_map_agent import AnyMapAgent
from parl_apps.nets.any_map_values import AnyMapMixer
from parl_apps.nets.batch import Batch
from parl_apps.nets.dense import Linear
from parl_apps.nets.entity_agent import EntityAgent
from parl_apps.nets.gru import GRU
from parl_apps.nets.layer_norm import LayerNorm
from parl_apps.nets.losses import chosen
from parl_apps.nets.mixer import HyperMixer
from parl_apps.nets.recurrent_agent import RecurrentAgent
from parl_apps.nets.tensors import as_tensor
from parl_apps.nets.trainable import training_mode
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.checks import check_forward, owner_of, shaped
from parl_apps.tasks.base.plugins import own_layer
from parl_apps.tasks.base.recurrent import AgentCall, with_gradient
from parl_apps.tasks.base.talking import Hearing, Talking
from parl_apps.tasks.qmix.mixers import DuplexMixer, ExponentialDuplexMixer, NoMixer, SumMixer
from parl_apps.tasks.qmix.settings import QMIXSettings

MIXER_INPUTS = ("q_RNA", "action_RN", "mask_RNA", "obs_RNO", "hidden_RNH")
"""What a mixer's `forward` may ask for by name, after its first two arguments."""


class QMIXModel(parl.Model):
    differs_in_training: bool | None = None
    """Whether the agent network has dropout or the like. The first batch shows that."""

    def __init__(self, settings: QMIXSettings, spec: EnvSpec) -> None:
        super().__init__()
        rng = np.random.default_rng(settings.seed)
        self.agent, self.mixer = build_agent_network(settings, spec, rng), build_mixer(settings, spec, rng)
        if settings.offline_method == "icq":
            of_values = settings.model_copy(update={"dataset": None, "seed": settings.seed + 1})
            self.critic = QMIXModel(of_values, spec)
        self._inputs, self._mixers_owner = settings.inputs(spec), owner_of("mixer", settings)
        hearing = Hearing(spec, settings.message_range)
        self._call = AgentCall(owner_of("model", settings), self.agent, spec.n_actions, hearing)
        self._asked_for = _asked_for(self._mixers_owner, self.mixer)

    def inputs(self, batch: Batch) -> tuple[paddle.Tensor, paddle.Tensor, Array, Any]:
        """The agent network's rows, its first hidden state, where each step begins, and who hears whom."""
        action_RN, previous_R = batch.array("action_RN"), batch.array("previous_R")
        last_action_RN = np.where(previous_R[:, None] < 0, -1, action_RN.take(previous_R, axis=0))
        input_BI = self._inputs.rows(batch.array("obs_RNO"), last_action_RN)
        if batch.has_gradient("obs_RNO"):
            input_BI = with_gradient(batch.obs_RNO, input_BI)
        first_row_T = batch.array("first_row_T") * action_RN.shape[1]
        start_BH = np.zeros((first_row_T[1], self.agent.hidden_size), np.float32)
        hears_BN = self._call.hears(batch.array("obs_RNO"), batch.array("mask_RNA"))
        return as_tensor(input_BI), as_tensor(start_BH), first_row_T, hears_BN

    def unroll(self, *inputs: Any) -> tuple[paddle.Tensor, paddle.Tensor]:
        """Every agent's action values and hidden state at every row: `q_RNA` and `hidden_RNH`."""
        q_BA, hidden_BH = self._call(*inputs)
        (n_rows, n_actions), n_agents = q_BA.shape, self._inputs.spec.n_agents
        teams = n_rows // n_agents, n_agents
        return q_BA.reshape([*teams, n_actions]), hidden_BH.reshape([*teams, hidden_BH.shape[1]])

    def acting_values(self, *inputs: Any) -> paddle.Tensor | None:
        """`q_RNA` without dropout; or None where training gives the same, which saves a pass."""
        if self.differs_in_training is False:
            return None
        with paddle.no_grad():
            acting_RNA, _ = self.unroll(*inputs)
            if self.differs_in_training is None:
                with training_mode(self):
                    self.differs_in_training = not (self.unroll(*inputs)[0] == acting_RNA).all()
        return acting_RNA

    def mix(
        self, q_RNA: paddle.Tensor, hidden_RNH: paddle.Tensor, action_RN: Any, batch: Batch
    ) -> paddle.Tensor:
        """The team's value of these actions, `[R, 1]`; with no mixer, each agent's."""
        q_RN = chosen(q_RNA, action_RN)
        at_hand = {"q_RNA": q_RNA, "hidden_RNH": hidden_RNH, "action_RN": action_RN}
        more = {
            name: as_tensor(at_hand[name]) if name in at_hand else getattr(batch, name)
            for name in self._asked_for
        }
        team_q_RV = self.mixer(q_RN, batch.state_RS, **more)
        width = q_RN.shape[1] if isinstance(self.mixer, NoMixer) else 1
        return shaped(self._mixers_owner, "forward", team_q_RV, "[R, 1]", q_RN.shape[0], width)


def _asked_for(owner: str, mixer: paddle.nn.Layer) -> tuple[str, ...]:
    """A mistyped name that has a default would silently keep it."""
    parameters = list(inspect.signature(mixer.forward).parameters.values())[2:]
    for p in parameters:
        is_needed = p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        if p.name not in MIXER_INPUTS and (is_needed or near_miss(p.name, MIXER_INPUTS)):
            raise UserError(
                f"{owner}: after (q_RN, state_RS), forward may ask for {', '.join(MIXER_INPUTS)}, "
                f"but asks for {p.name}"
            )
    names = tuple(p.name for p in parameters if p.name in MIXER_INPUTS)
    check_forward(owner, mixer, "q_RN", "state_RS", keywords=names)
    return names


class VariedAgent(parl.Model):
    """`RecurrentAgent` with EPyMARL's and PyMARL2's variations: a ReLU layer for the GRU, or a layer norm."""

    def __init__(
        self, n_inputs: int, n_actions: int, settings: QMIXSettings, rng: np.random.Generator
    ) -> None:
        super().__init__()
        width = self.hidden_size = settings.rnn_hidden_dim
        self.fc1 = Linear(n_inputs, width, relu=True, rng=rng)
        self.rnn = (
            GRU(width, width, rng=rng) if settings.use_rnn else Linear(width, width, relu=True, rng=rng)
        )
        self.layer_norm = LayerNorm(width) if settings.use_layer_norm else paddle.nn.Identity()
        self.fc2 = Linear(width, n_actions, rng=rng)

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        hidden_BH = self.recur(self.fc1(input_BI), hidden_BH, first_row_T)
        return self._finish(hidden_BH), hidden_BH

    def halves(self, input_BI: paddle.Tensor) -> tuple[paddle.Tensor, Any]:
        return self.fc1(input_BI), self._finish

    def recur(self, x_BH: paddle.Tensor, hidden_BH: Any, first_row_T: Array | None) -> paddle.Tensor:
        return self.rnn(x_BH, hidden_BH, first_row_T) if isinstance(self.rnn, GRU) else self.rnn(x_BH)

    def _finish(self, x_BH: paddle.Tensor) -> paddle.Tensor:
        return self.fc2(self.layer_norm(x_BH))


def build_agent_network(settings: QMIXSettings, spec: EnvSpec, rng: np.random.Generator) -> paddle.nn.Layer:
    inputs = settings.inputs(spec)
    if (own := own_layer("model", settings, inputs.for_network, needs=("hidden_size",))) is not None:
        return own
    width, talks = settings.rnn_hidden_dim, settings.messages != "none"
    if settings.agent == "entity":
        network = EntityAgent(inputs.for_network, width, rng, recurrent=settings.use_rnn)
    elif settings.agent == "any-map":
        known = settings.unit_types(spec)
        network = AnyMapAgent(inputs.for_network, known, width, rng, recurrent=settings.use_rnn)
    elif settings.use_layer_norm or not settings.use_rnn or settings.messages in ("before", "inside"):
        network = VariedAgent(inputs.size, spec.n_actions, settings, rng)
    else:
        network = RecurrentAgent(inputs.size, width, spec.n_actions, rng)
    return Talking(network, width, settings, rng) if talks else network


def build_mixer(settings: QMIXSettings, spec: EnvSpec, rng: np.random.Generator) -> paddle.nn.Layer:
    if settings.gives_logits:
        return NoMixer()
    if (own := own_layer("mixer", settings, spec)) is not None:
        return own
    if settings.mixer == "qmix" and (known := settings.unit_types(spec)):
        return AnyMapMixer(spec, known, settings.mixing_embed_dim, settings.hypernet_embed_dim, rng)
    if settings.mixer == "qmix":
        hyper_sizes = (settings.hypernet_embed_dim,) * (settings.hypernet_layers - 1)
        return HyperMixer(spec.n_agents, spec.state_size, settings.mixing_embed_dim, hyper_sizes, rng)
    if settings.mixer == "qplex":
        return DuplexMixer(spec, settings, rng)
    if settings.mixer == "qplex-exp":
        return ExponentialDuplexMixer(spec, settings, rng)
    return SumMixer() if settings.mixer == "vdn" else NoMixer()
