"""The mixers of QMIX's rivals. `K` counts heads."""

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.dense import MLP
from parl_apps.nets.heads import Heads, gated_sum
from parl_apps.nets.losses import chosen
from parl_apps.nets.returns import best_actions
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.qmix.settings import QMIXSettings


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
        return Heads(settings.qplex_heads, (n_inputs, *hidden_sizes, n_outputs), rng)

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
        scale_RN = self.scale(state_RS).abs() + 1e-10
        best_RN = chosen(q_RNA.detach(), best_actions(q_RNA, mask_RNA))
        # A time limit's last row holds no action, so what stands there may be unavailable.
        advantage_RN = scale_RN.detach() * (q_RN.detach() - best_RN).clip(max=0)
        team_q_R1 = (scale_RN * q_RN - advantage_RN).sum(1, keepdim=True) + self.shift(state_RS)
        # The weights are most of the work, and count only in the `L` rows where some advantage is not zero.
        if not len(row_L := advantage_RN.sum(1).nonzero().flatten()):
            return team_q_R1
        state_LS, action_LN, advantage_LN = (x.gather(row_L) for x in (state_RS, action_RN, advantage_RN))
        joint = paddle.concat(
            [state_LS, paddle.nn.functional.one_hot(action_LN, q_RNA.shape[2]).flatten(1)], axis=1
        )
        key_LK = self._positive(self.keys(state_LS))
        weight_LN = gated_sum(key_LK, self.by_agent(state_LS), self.by_action(joint))
        return team_q_R1.index_add(row_L, 0, (weight_LN * advantage_LN).sum(1, keepdim=True))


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
