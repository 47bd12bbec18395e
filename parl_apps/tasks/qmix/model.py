"""QMIX's networks, in PyMARL's form so that agents can be exchanged with it.

Beyond the usual axes: `I` agent input, `H` GRU width, `K` mixer width, `R` rows of a batch.
"""

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.fused.mlp import draw_weights, linear_layers, through_layers
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.own_model import own_model
from parl_apps.tasks.qmix.settings import QMIXSettings, input_size

nn = paddle.nn


class RecurrentAgent(parl.Model):
    """One network for the whole team. Its input is the observation, the last action and the agent's id."""

    def __init__(self, n_inputs: int, hidden_size: int, n_actions: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.hidden_size = hidden_size
        self.fc1 = nn.Linear(n_inputs, hidden_size)
        self.rnn = nn.GRUCell(hidden_size, hidden_size)
        self.fc2 = nn.Linear(hidden_size, n_actions)
        for layer, fan_in in ((self.fc1, n_inputs), (self.rnn, hidden_size), (self.fc2, hidden_size)):
            draw_weights(layer, fan_in**-0.5, rng)

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        _, hidden_BH = self.rnn(nn.functional.relu(self.fc1(input_BI)), hidden_BH)
        return self.fc2(hidden_BH), hidden_BH


class Mixer(parl.Model):
    """The team's value. The state sets its weights, which are never negative, so it rises with each agent's
    value and the agents' own best actions are together the team's best."""

    def __init__(
        self,
        n_agents: int,
        state_size: int,
        width: int,
        hidden_sizes: tuple[int, ...],
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self.hyper_w_1 = linear_layers((state_size, *hidden_sizes, n_agents * width), rng)
        self.hyper_b_1 = linear_layers((state_size, width), rng)
        self.hyper_w_2 = linear_layers((state_size, *hidden_sizes, width), rng)
        self.hyper_b_2 = linear_layers((state_size, width, 1), rng)

    def forward(self, q_RN: paddle.Tensor, state_RS: paddle.Tensor) -> paddle.Tensor:
        w1, b1_RK, w2_RK, b2_R1 = (through_layers(layers, state_RS) for layers in self.children())
        w1_RNK = w1.reshape([*q_RN.shape, -1])
        hidden_RK = nn.functional.elu((q_RN.unsqueeze(2) * w1_RNK.abs()).sum(1) + b1_RK)
        return (hidden_RK * w2_RK.abs()).sum(1, keepdim=True) + b2_R1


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

    @property
    def is_standard(self) -> bool:
        """Whether the hand-written pass computes this model. A subclass may compute anything."""
        parts = [type(layer) for layer in self.sublayers() if type(layer) not in (nn.Linear, nn.LayerList)]
        return parts in ([RecurrentAgent, nn.GRUCell, mixer] for mixer in (Mixer, SumMixer, NoMixer))


def build_model(settings: QMIXSettings, spec: EnvSpec) -> QMIXModel:
    """The standard networks, started as PyTorch would start them: Paddle's own bounds are twice as wide."""
    rng = np.random.default_rng(settings.seed)
    agent = own_model(settings, spec, needs=("hidden_size",))
    if agent is None:
        agent = RecurrentAgent(input_size(spec), settings.rnn_hidden_dim, spec.n_actions, rng)
    if settings.mixer != "qmix":
        return QMIXModel(agent, SumMixer() if settings.mixer == "vdn" else NoMixer())
    hidden_sizes = (settings.hypernet_embed_dim,) * (settings.hypernet_layers - 1)
    return QMIXModel(
        agent, Mixer(spec.n_agents, spec.state_size, settings.mixing_embed_dim, hidden_sizes, rng)
    )
