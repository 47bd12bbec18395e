"""The mixers of QMIX's rivals. `K` counts heads."""

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.dense import MLP
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.qmix.settings import QMIXSettings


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
