"""An attacker's network, for PPO."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.ppo.model import POLICY_GAIN
from parl_apps.tasks.ppo.network import Network

_TRUST_SCALE = 8.0
"""One number serves all moves, so it may learn faster than a weight does."""


class AttackerNetwork(parl.Model):
    """Its logits are added to the hints of `Threat.view`.

    So it starts by attacking at random times, and one weight learns how far the victim's regrets show harm.
    """

    hidden_size = 0

    def __init__(self, spec: EnvSpec, settings: Any) -> None:
        super().__init__()
        sizes = spec.input_size, *settings.hidden_sizes, spec.n_actions
        rng = np.random.default_rng(settings.seed)
        self.layers = Network(sizes, recurrent=False, layer_norm=False, gain=POLICY_GAIN, rng=rng)
        self.trust = self.create_parameter([1], default_initializer=paddle.nn.initializer.Constant(0.0))
        self._first_hint, self._last_hint = spec.obs_shape[0] - spec.n_actions, spec.obs_shape[0]
        is_waiting_1M = np.eye(1, spec.n_actions, dtype=np.float32)
        self._fixed = paddle.to_tensor(is_waiting_1M), paddle.to_tensor(_TRUST_SCALE * (1 - is_waiting_1M))

    def forward(self, input_BI: paddle.Tensor, hidden_BH: Any) -> tuple[paddle.Tensor, Any]:
        of_waiting_1M, of_regrets_1M = self._fixed
        weight_1M = of_waiting_1M + self.trust * of_regrets_1M
        hint_BM = input_BI[:, self._first_hint : self._last_hint]
        return self.layers(input_BI, None)[0] + weight_1M * hint_BM, hidden_BH
