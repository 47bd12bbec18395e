"""The actor and its critics. Actions run from -1 to 1 here; the agent maps them to the game's bounds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.dense import MLP
from parl_apps.nets.grouped import Grouped
from parl_apps.nets.weights import draw_weights
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.plugins import own_layer
from parl_apps.tasks.ddpg.settings import DDPGSettings

LAST_LAYER_BOUND = 3e-3
"""First actions and values are near zero (Lillicrap et al. 2016)."""


Groups = Sequence[Sequence[int]]


def _layers(
    sizes: Sequence[int], rng: np.random.Generator, groups: Groups, n_after: int = 0
) -> paddle.nn.Layer:
    if len(groups) > 1:
        return Grouped([_layers(sizes, rng, ()) for _ in groups], groups, n_after)
    layers = MLP(sizes, rng=rng)
    draw_weights(layers.last, LAST_LAYER_BOUND, rng)
    return layers


class Actor(parl.Model):
    def __init__(self, sizes: Sequence[int], rng: np.random.Generator, groups: Groups = ()) -> None:
        super().__init__()
        self.layers = _layers(sizes, rng, groups)

    def before_tanh(self, obs_BO: paddle.Tensor) -> paddle.Tensor:
        return self.layers(obs_BO)

    def forward(self, obs_BO: paddle.Tensor) -> paddle.Tensor:
        return paddle.tanh(self.before_tanh(obs_BO))


class Critic(parl.Model):
    """`K` separate networks over observation and action side by side: one for DDPG, two for TD3."""

    def __init__(
        self, sizes: Sequence[int], n_networks: int, rng: np.random.Generator, groups: Groups, n_actions: int
    ) -> None:
        super().__init__()
        self.networks = paddle.nn.LayerList(
            [_layers(sizes, rng, groups, n_actions) for _ in range(n_networks)]
        )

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
        groups: Groups = (),
        n_shared: int = 0,
    ) -> None:
        """A central critic reads `n_shared` values ahead of the observation."""
        super().__init__()
        self.actor_model = Actor([obs_size, *hidden_sizes, n_actions], rng, groups)
        sizes = [n_shared + obs_size + n_actions, *hidden_sizes, 1]
        self.critic_model = Critic(sizes, n_critics, rng, groups, n_actions)

    def policy(self, obs_BO: paddle.Tensor) -> paddle.Tensor:
        return self.actor_model(obs_BO)

    def value(self, obs_BO: paddle.Tensor, action_BA: paddle.Tensor) -> paddle.Tensor:
        return self.critic_model(obs_BO, action_BA)

    def get_actor_params(self) -> list[paddle.Tensor]:
        return self.actor_model.parameters()

    def get_critic_params(self) -> list[paddle.Tensor]:
        return self.critic_model.parameters()


def build_model(settings: DDPGSettings, spec: EnvSpec, *, with_critic: bool = True) -> parl.Model:
    inputs = settings.inputs(spec)
    seen = replace(inputs.for_network, obs_shape=(inputs.size,))
    own = own_layer("model", settings, seen, needs=("actor_model", "critic_model", "policy", "value"))
    if own is not None:
        return own
    rng, n_critics = np.random.default_rng(settings.seed), settings.n_critics * with_critic
    n_shared = spec.n_agents * (inputs.n_obs + spec.n_actions) * (settings.critic == "central")
    options: dict[str, Any] = {"n_critics": n_critics, "groups": spec.groups, "n_shared": n_shared}
    return ActorCritic(inputs.size, spec.n_actions, settings.hidden_sizes, rng=rng, **options)
