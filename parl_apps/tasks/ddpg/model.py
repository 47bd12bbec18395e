"""The actor and its critics. Actions run from -1 to 1 here; the agent maps them to the game's bounds."""

from collections.abc import Sequence

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.dense import MLP
from parl_apps.nets.weights import draw_weights
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.building import own_layer
from parl_apps.tasks.ddpg.settings import DDPGSettings

LAST_LAYER_BOUND = 3e-3
"""First actions and values are near zero (Lillicrap et al. 2016)."""


def _layers(sizes: Sequence[int], rng: np.random.Generator) -> MLP:
    layers = MLP(sizes, rng=rng)
    draw_weights(layers.last, LAST_LAYER_BOUND, rng)
    return layers


class Actor(parl.Model):
    def __init__(self, sizes: Sequence[int], rng: np.random.Generator) -> None:
        super().__init__()
        self.layers = _layers(sizes, rng)

    def before_tanh(self, obs_BO: paddle.Tensor) -> paddle.Tensor:
        return self.layers(obs_BO)

    def forward(self, obs_BO: paddle.Tensor) -> paddle.Tensor:
        return paddle.tanh(self.before_tanh(obs_BO))


class Critic(parl.Model):
    """`K` separate networks over observation and action side by side: one for DDPG, two for TD3."""

    def __init__(self, sizes: Sequence[int], n_networks: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.networks = paddle.nn.LayerList([_layers(sizes, rng) for _ in range(n_networks)])

    def forward(self, obs_BO: paddle.Tensor, action_BA: paddle.Tensor) -> paddle.Tensor:
        """Values, `[B, K]`."""
        joined = paddle.concat([obs_BO, action_BA], axis=1)
        return paddle.concat([layers(joined) for layers in self.networks], axis=1)


class ActorCritic(parl.Model):
    """Laid out as the model of PARL's DDPG example."""

    def __init__(
        self,
        obs_size: int,
        n_actions: int,
        hidden_sizes: Sequence[int],
        *,
        n_critics: int,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        self.actor_model = Actor([obs_size, *hidden_sizes, n_actions], rng)
        self.critic_model = Critic([obs_size + n_actions, *hidden_sizes, 1], n_critics, rng)

    def policy(self, obs_BO: paddle.Tensor) -> paddle.Tensor:
        return self.actor_model(obs_BO)

    def value(self, obs_BO: paddle.Tensor, action_BA: paddle.Tensor) -> paddle.Tensor:
        return self.critic_model(obs_BO, action_BA)

    def get_actor_params(self) -> list[paddle.Tensor]:
        return self.actor_model.parameters()

    def get_critic_params(self) -> list[paddle.Tensor]:
        return self.critic_model.parameters()


def build_model(settings: DDPGSettings, spec: EnvSpec, *, with_critic: bool = True) -> parl.Model:
    own = own_layer("model", settings, spec, needs=("actor_model", "critic_model", "policy", "value"))
    if own is not None:
        return own
    rng, n_critics = np.random.default_rng(settings.seed), settings.n_critics * with_critic
    return ActorCritic(spec.obs_shape[0], spec.n_actions, settings.hidden_sizes, n_critics=n_critics, rng=rng)
