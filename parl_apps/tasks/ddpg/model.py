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
from parl_apps.tasks.base.checks import check_signature, owner_of, shaped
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

    def forward(self, obs_BO: paddle.Tensor, with_raw: bool = False) -> Any:
        raw_BA = self.layers(obs_BO)
        action_BA = paddle.tanh(raw_BA)
        return (action_BA, raw_BA) if with_raw else action_BA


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
        values = [layers(joined) for layers in self.networks]
        return values[0] if len(values) == 1 else paddle.concat(values, axis=1)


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


def policy_and_raw(model: parl.Model, obs_BO: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
    """The actions, and what they were before tanh. A user's own model does not tell that."""
    if isinstance(model, ActorCritic):
        return model.actor_model(obs_BO, with_raw=True)
    return model.policy(obs_BO), paddle.zeros([1, 1])


class CriticCall:
    """A model's `value`, given what its critic is meant to see, and checked."""

    def __init__(self, model: parl.Model, settings: DDPGSettings, spec: EnvSpec) -> None:
        self._model, self._settings, self._spec, self._owner = (
            model,
            settings,
            spec,
            owner_of("model", settings),
        )
        check_signature(self._owner, "value", model.value, "obs", "action")

    def __call__(
        self, obs_BO: paddle.Tensor, action_BA: paddle.Tensor, others_BA: paddle.Tensor | None = None
    ) -> paddle.Tensor:
        """`[B, K]`, also from a model that returns a pair of columns, as those written for PARL's TD3 do.

        A central critic takes the teammates' actions from `others_BA`, if that is given.
        """
        if self._settings.critic == "central":
            obs_BO = self._central_view(obs_BO, action_BA if others_BA is None else others_BA)
        q_BK = self._model.value(obs_BO, action_BA)
        q_BK = paddle.concat(list(q_BK), axis=-1) if isinstance(q_BK, tuple | list) else q_BK
        return shaped(self._owner, "value", q_BK, "[batch, critics]", len(obs_BO), self._settings.n_critics)

    def _central_view(self, obs_BO: paddle.Tensor, action_BA: paddle.Tensor) -> paddle.Tensor:
        """Every agent's observation, the others' actions, and then the agent's own observation."""
        n_agents, n_obs, n_actions = self._spec.n_agents, self._spec.obs_shape[0], self._spec.n_actions
        all_obs = obs_BO[:, :n_obs].reshape([-1, 1, n_agents * n_obs]).tile([1, n_agents, 1])
        others = action_BA.reshape([-1, 1, n_agents, n_actions]) * (1 - paddle.eye(n_agents)).unsqueeze(2)
        return paddle.concat([all_obs.flatten(0, 1), others.reshape([len(obs_BO), -1]), obs_BO], axis=1)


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
