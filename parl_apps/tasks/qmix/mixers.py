"""The mixers of QMIX's rivals. `K` counts heads."""

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.dense import MLP
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.qmix.settings import QMIXSettings


class _Heads(paddle.nn.Layer):
    """A network for each head. Their outputs lie side by side."""

    def __init__(self, n_heads: int, sizes: tuple[int, ...], rng: np.random.Generator) -> None:
        super().__init__()
        self.heads = paddle.nn.LayerList([MLP(sizes, rng=rng) for _ in range(n_heads)])

    def forward(self, input_RI: paddle.Tensor) -> paddle.Tensor:
        return paddle.concat([head(input_RI) for head in self.heads], axis=1)


class DuplexMixer(parl.Model):
    """QPLEX (Wang et al., 2021): the sum of the agents' best values, plus their advantages under positive
    weights. Those depend on the joint action, so it can hold any values whose best is the agents' own."""

    def __init__(self, spec: EnvSpec, settings: QMIXSettings, rng: np.random.Generator) -> None:
        super().__init__()
        n_state, n_agents = spec.state_size, spec.n_agents
        hidden_sizes = (settings.hypernet_embed_dim,) * (settings.hypernet_layers - 1)
        self.scale = MLP((n_state, *hidden_sizes, n_agents), rng=rng)
        self.shift = MLP((n_state, *hidden_sizes, 1), rng=rng)  # the agents' shifts count only as their sum
        self.keys = self._heads(n_state, 1, settings, rng)
        self.by_agent = self._heads(n_state, n_agents, settings, rng)
        self.by_action = self._heads(n_state + n_agents * spec.n_actions, n_agents, settings, rng)

    def _heads(
        self, n_inputs: int, n_outputs: int, settings: QMIXSettings, rng: np.random.Generator
    ) -> paddle.nn.Layer:
        hidden_sizes = (settings.hypernet_embed_dim,) * (settings.qplex_layers - 1)
        if not hidden_sizes:  # then one wide layer is the same, and quicker
            return MLP((n_inputs, settings.qplex_heads * n_outputs), rng=rng)
        return _Heads(settings.qplex_heads, (n_inputs, *hidden_sizes, n_outputs), rng)

    def _positive(self, key_RK: paddle.Tensor) -> paddle.Tensor:
        return key_RK.abs() + 1e-10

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
        key_R1K = self._positive(self.keys(state_RS)).unsqueeze(1)
        weight_RN = paddle.bmm(key_R1K, gate_RKN.reshape([len(q_RN), -1, q_RN.shape[1]])).squeeze(1)
        return (scale_RN * q_RN + (weight_RN - 1) * advantage_RN).sum(1, keepdim=True) + self.shift(state_RS)


class ExponentialDuplexMixer(DuplexMixer):
    """Our variant. Leaving a poor joint action takes large weights, and exponential keys reach them sooner.
    Its heads share their hidden layer."""

    def _heads(
        self, n_inputs: int, n_outputs: int, settings: QMIXSettings, rng: np.random.Generator
    ) -> paddle.nn.Layer:
        hidden_sizes = (settings.hypernet_embed_dim,) * (settings.hypernet_layers - 1)
        return MLP((n_inputs, *hidden_sizes, settings.qplex_heads * n_outputs), rng=rng)

    def _positive(self, key_RK: paddle.Tensor) -> paddle.Tensor:
        return key_RK.clip(max=8).exp()


class SumMixer(parl.Model):
    """VDN: the team's value is the sum of the agents'."""

    def forward(self, q_RN: paddle.Tensor, state_RS: paddle.Tensor) -> paddle.Tensor:
        return q_RN.sum(1, keepdim=True)


class NoMixer(parl.Model):
    """IQL: each agent learns the team's return on its own."""

    def forward(self, q_RN: paddle.Tensor, state_RS: paddle.Tensor) -> paddle.Tensor:
        return q_RN
