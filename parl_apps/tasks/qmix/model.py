"""QMIX's networks, in PyMARL's form so that agents can be exchanged with it.

Beyond the usual axes: `I` agent input, `H` GRU width, `K` mixer width, `R` rows of a batch.
"""

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec
from parl_apps.nets.dense import MLP, Linear
from parl_apps.nets.entity_agent import EntityAgent
from parl_apps.nets.gru import GRU
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.plugins import own_layer
from parl_apps.tasks.qmix.settings import QMIXSettings


class RecurrentAgent(parl.Model):
    """One network for the whole team. Its input is the observation, the last action and the agent's id."""

    def __init__(self, n_inputs: int, hidden_size: int, n_actions: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.fc1 = Linear(n_inputs, hidden_size, relu=True, rng=rng)
        self.rnn = GRU(hidden_size, hidden_size, rng=rng)
        self.fc2 = Linear(hidden_size, n_actions, rng=rng)

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        """Each row's action values and next hidden state: for one step, or for whole packed episodes."""
        hidden_BH = self.rnn(self.fc1(input_BI), hidden_BH, first_row_T)
        return self.fc2(hidden_BH), hidden_BH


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
        self.layer_norm = paddle.nn.LayerNorm(width) if settings.use_layer_norm else paddle.nn.Identity()
        self.fc2 = Linear(width, n_actions, rng=rng)

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        memory = (hidden_BH, first_row_T) if isinstance(self.rnn, GRU) else ()
        hidden_BH = self.rnn(self.fc1(input_BI), *memory)
        return self.fc2(self.layer_norm(hidden_BH)), hidden_BH


class Mixer(parl.Model):
    """The team's value. The state sets its weights, which are never negative, so it rises with each agent's
    value and the agents' own best actions are together the team's best."""

    def __init__(self, spec: EnvSpec, settings: QMIXSettings, rng: np.random.Generator) -> None:
        super().__init__()
        hidden_sizes = (settings.hypernet_embed_dim,) * (settings.hypernet_layers - 1)
        n_state, width = spec.state_size, settings.mixing_embed_dim
        self.hyper_w_1 = MLP((n_state, *hidden_sizes, spec.n_agents * width), rng=rng)
        self.hyper_b_1 = MLP((n_state, width), rng=rng)
        self.hyper_w_2 = MLP((n_state, *hidden_sizes, width), rng=rng)
        self.hyper_b_2 = MLP((n_state, width, 1), rng=rng)

    def forward(self, q_RN: paddle.Tensor, state_RS: paddle.Tensor) -> paddle.Tensor:
        w1_RNK = self.hyper_w_1(state_RS).abs().reshape([*q_RN.shape, -1])
        mixed_RK = paddle.bmm(q_RN.unsqueeze(1), w1_RNK).squeeze(1)
        hidden_RK = paddle.nn.functional.elu(mixed_RK + self.hyper_b_1(state_RS))
        return (hidden_RK * self.hyper_w_2(state_RS).abs()).sum(1, keepdim=True) + self.hyper_b_2(state_RS)


class DuplexMixer(parl.Model):
    """QPLEX (Wang et al., 2021): the sum of the agents' best values, plus their advantages under positive
    weights. Those depend on the joint action, so it can hold any values whose best is the agents' own."""

    def __init__(self, spec: EnvSpec, settings: QMIXSettings, rng: np.random.Generator) -> None:
        super().__init__()
        n_state, n_agents, heads = spec.state_size, spec.n_agents, settings.qplex_heads
        hidden_sizes = (settings.hypernet_embed_dim,) * (settings.hypernet_layers - 1)
        self.scale = MLP((n_state, *hidden_sizes, n_agents), rng=rng)
        self.shift = MLP((n_state, *hidden_sizes, 1), rng=rng)
        self.keys = MLP((n_state, *hidden_sizes, heads), rng=rng)
        self.by_agent = MLP((n_state, *hidden_sizes, heads * n_agents), rng=rng)
        self.by_action = MLP((n_state + n_agents * spec.n_actions, *hidden_sizes, heads * n_agents), rng=rng)

    def forward(
        self,
        q_RN: paddle.Tensor,
        state_RS: paddle.Tensor,
        q_RNA: paddle.Tensor,
        action_RN: paddle.Tensor,
        mask_RNA: paddle.Tensor,
    ) -> paddle.Tensor:
        functional, scale_RN = paddle.nn.functional, self.scale(state_RS).abs() + 1e-10
        best_RN = (q_RNA.detach() + (mask_RNA - 1) * 1e9).max(axis=2)
        # A time limit's last row holds no action, so what stands there may be unavailable.
        advantage_RN = (scale_RN * (q_RN - best_RN).clip(max=0)).detach()
        joint = paddle.concat([state_RS, functional.one_hot(action_RN, q_RNA.shape[2]).flatten(1)], axis=1)
        gate_RKN = functional.sigmoid(self.by_agent(state_RS)) * functional.sigmoid(self.by_action(joint))
        # Its authors take the keys' absolute value. Leaving a poor joint action takes large weights, and an
        # exponential reaches them sooner.
        key_R1K = self.keys(state_RS).clip(max=8).exp().unsqueeze(1)
        weight_RN = paddle.bmm(key_R1K, gate_RKN.reshape([len(q_RN), -1, q_RN.shape[1]])).squeeze(1)
        return (scale_RN * q_RN + (weight_RN - 1) * advantage_RN).sum(1, keepdim=True) + self.shift(state_RS)


class SumMixer(parl.Model):
    """VDN: the team's value is the sum of the agents'."""

    def forward(self, q_RN: paddle.Tensor, state_RS: paddle.Tensor) -> paddle.Tensor:
        return q_RN.sum(1, keepdim=True)


class NoMixer(parl.Model):
    """IQL: each agent learns the team's return on its own."""

    def forward(self, q_RN: paddle.Tensor, state_RS: paddle.Tensor) -> paddle.Tensor:
        return q_RN


class QMIXModel(parl.Model):
    def __init__(self, agent: paddle.nn.Layer, mixer: paddle.nn.Layer) -> None:
        super().__init__()
        self.agent, self.mixer = agent, mixer


def build_agent_network(settings: QMIXSettings, spec: EnvSpec, rng: np.random.Generator) -> paddle.nn.Layer:
    inputs = settings.inputs(spec)
    if (own := own_layer("model", settings, inputs.for_network, needs=("hidden_size",))) is not None:
        return own
    if settings.agent == "entity":
        return EntityAgent(inputs, settings.rnn_hidden_dim, rng, recurrent=settings.use_rnn)
    if settings.use_layer_norm or not settings.use_rnn:
        return VariedAgent(inputs.size, spec.n_actions, settings, rng)
    return RecurrentAgent(inputs.size, settings.rnn_hidden_dim, spec.n_actions, rng)


def build_mixer(settings: QMIXSettings, spec: EnvSpec, rng: np.random.Generator) -> paddle.nn.Layer:
    if (own := own_layer("mixer", settings, spec)) is not None:
        return own
    if settings.mixer == "qmix":
        return Mixer(spec, settings, rng)
    if settings.mixer == "qplex":
        return DuplexMixer(spec, settings, rng)
    return SumMixer() if settings.mixer == "vdn" else NoMixer()


def build_model(settings: QMIXSettings, spec: EnvSpec) -> QMIXModel:
    rng = np.random.default_rng(settings.seed)
    return QMIXModel(build_agent_network(settings, spec, rng), build_mixer(settings, spec, rng))
