"""The Q network."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.dense import MLP
from parl_apps.nets.weights import draw_weights
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.plugins import own_layer
from parl_apps.tasks.dqn.settings import DQNSettings

NATURE_CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
"""Filters, kernel size and stride (Mnih et al. 2015)."""


def _duel(n_actions: int, device: str) -> paddle.Tensor:
    """Gives the value plus the advantages less their mean, as one product: Paddle is slow at short rows."""
    centring_AA = np.eye(n_actions) - 1 / n_actions
    return paddle.to_tensor(np.vstack([centring_AA, np.ones(n_actions)]).astype(np.float32), place=device)


_kept_duel = cache(_duel)


class QNetwork(parl.Model):
    """An MLP over vectors, or the Nature CNN and an MLP over `[frames, height, width]` stacks.

    Input is float, as `network_input` scales it. A duelling network's last layer has one more column,
    the state's value, after the actions' advantages.
    """

    def __init__(
        self,
        obs_shape: Sequence[int],
        n_actions: int,
        hidden_sizes: Sequence[int],
        *,
        dueling: bool,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self.dueling, self._n_actions = dueling, n_actions
        self.convs = paddle.nn.LayerList()
        channels, *picture = obs_shape
        for filters, kernel, stride in NATURE_CONVOLUTIONS if picture else ():
            conv = paddle.nn.Conv2D(channels, filters, kernel, stride)
            draw_weights(conv, (channels * kernel**2) ** -0.5, rng)
            self.convs.append(conv)
            channels, picture = filters, [(side - kernel) // stride + 1 for side in picture]
        n_features = channels * int(np.prod(picture))
        self.layers = MLP([n_features, *hidden_sizes, n_actions + dueling], rng=rng)

    def after_convolutions(self, features: paddle.Tensor) -> paddle.Tensor:
        return self.head(self.layers(features.flatten(1) if features.ndim > 2 else features))

    def head(self, last_layer_output: paddle.Tensor) -> paddle.Tensor:
        if not self.dueling:
            return last_layer_output
        # An export must trace the matrix, and so cannot take one that was kept.
        duel = _kept_duel if paddle.in_dynamic_mode() else _duel
        return paddle.matmul(last_layer_output, duel(self._n_actions, paddle.get_device()))

    def forward(self, obs_BO: paddle.Tensor) -> paddle.Tensor:
        features = obs_BO
        for conv in self.convs:
            features = paddle.nn.functional.relu(conv(features))
        return self.after_convolutions(features)


def build_model(settings: DQNSettings, spec: EnvSpec) -> parl.Model:
    if (own := own_layer("model", settings, spec)) is not None:
        return own
    rng = np.random.default_rng(settings.seed)
    return QNetwork(spec.obs_shape, spec.n_actions, settings.hidden_sizes, dueling=settings.dueling, rng=rng)
