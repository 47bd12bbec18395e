"""The actor and its critics. Actions run from -1 to 1 here; the agent maps them to the game's bounds."""

from collections.abc import Sequence

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.fused.mlp import draw_weights, linear_layers, through_layers
from parl_apps.runtime.backend import paddle, parl

LAST_LAYER_BOUND = 3e-3
"""First actions and values are near zero (Lillicrap et al. 2016)."""


def _layers(sizes: Sequence[int], rng: np.random.Generator) -> paddle.nn.LayerList:
    layers = linear_layers(sizes, rng)
    draw_weights(layers[-1], LAST_LAYER_BOUND, rng)
    return layers


class Actor(parl.Model):
    def __init__(self, sizes: Sequence[int], rng: np.random.Generator) -> None:
        super().__init__()
        self.layers = _layers(sizes, rng)

    def before_tanh(self, obs_BO: paddle.Tensor) -> paddle.Tensor:
        return through_layers(self.layers, obs_BO)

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
        return paddle.concat([through_layers(layers, joined) for layers in self.networks], axis=1)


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


class BoundedActor(paddle.nn.Layer):
    """An actor whose actions are the game's own, for use where there is no agent to map them."""

    def __init__(self, actor: paddle.nn.Layer, low_A: Floats, high_A: Floats) -> None:
        super().__init__()
        self.actor = actor
        self.register_buffer("low_A", paddle.to_tensor(low_A))
        self.register_buffer("range_A", paddle.to_tensor(high_A - low_A))

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.low_A + self.range_A * (self.actor(obs).clip(-1.0, 1.0) + 1) / 2
