"""PPO's networks. `I` counts a network's inputs, `U` its outputs, `H` its memory."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec
from parl_apps.nets.dense import MLP, Linear
from parl_apps.nets.entity_agent import EntityAgent
from parl_apps.nets.grouped import Membership
from parl_apps.nets.gru import GRU
from parl_apps.nets.inputs import Inputs
from parl_apps.nets.moments import Moments
from parl_apps.nets.weights import make_orthogonal
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.plugins import own_layer
from parl_apps.tasks.base.recurrent import AgentCall
from parl_apps.tasks.ppo.settings import PPOSettings

nn = paddle.nn
POLICY_GAIN = 0.01
"""On the actor's last layer, so that all actions start equally likely."""


class Network(parl.Model):
    """ReLU layers, a GRU if `hidden_size` is above 0, and a linear head. Actors and critics alike."""

    def __init__(
        self,
        sizes: Sequence[int],
        *,
        recurrent: bool,
        layer_norm: bool,
        gain: float,
        rng: np.random.Generator,
    ) -> None:
        super().__init__()
        *trunk, n_outputs = sizes
        self.hidden_size = trunk[-1] * recurrent
        if layer_norm:
            # A lone number has no spread, and normalising would erase it.
            layers = [nn.LayerNorm(trunk[0])] if trunk[0] > 2 else []
            for n_inputs, width in pairwise(trunk):
                layers += [Linear(n_inputs, width, relu=True), nn.LayerNorm(width)]
            self.trunk = nn.Sequential(*layers)
        else:
            self.trunk = MLP(trunk, relu=True)
        self.rnn = GRU(trunk[-1], trunk[-1]) if recurrent else None
        self.norm = nn.LayerNorm(trunk[-1]) if recurrent and layer_norm else None
        self.head = Linear(trunk[-1], n_outputs)
        for layer, layer_gain in ((self.trunk, 2**0.5), (self.rnn, 1.0), (self.head, gain)):
            if layer is not None:
                make_orthogonal(layer, layer_gain, rng)

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: paddle.Tensor, first_row_T: Array | None = None
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        features = self.trunk(input_BI)
        if self.rnn is not None:
            features = hidden_BH = self.rnn(features, hidden_BH, first_row_T)
        return self.head(features if self.norm is None else self.norm(features)), hidden_BH


class Policy(parl.Model):
    """What one group of agents shares: logits, or the mean and spread of actions from -1 to 1."""

    def __init__(self, network: paddle.nn.Layer, spec: EnvSpec, initial_std: float) -> None:
        super().__init__()
        self.network = network
        if not spec.discrete:
            start = nn.initializer.Constant(float(np.log(initial_std)))
            self.log_std_A = self.create_parameter([spec.n_actions], default_initializer=start)


class Actor(parl.Model):
    def __init__(self, settings: PPOSettings, spec: EnvSpec, rng: np.random.Generator) -> None:
        super().__init__()
        self.inputs = inputs = actor_inputs(settings, spec)
        self.scaled = Moments(inputs.size, active=settings.normalize_obs)
        self.membership = Membership(spec.groups)
        self.policies = nn.LayerList(
            [Policy(_acting_network(settings, spec, rng), spec, settings.initial_std) for _ in spec.groups]
        )
        self.hidden_size = self.policies[0].network.hidden_size
        self.calls = [AgentCall(f"model {settings.model}", p.network, spec.n_actions) for p in self.policies]

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: Any, checked: bool = True
    ) -> tuple[paddle.Tensor, Any]:
        """One step of agents of any groups. With no memory, `hidden_BH` is None."""
        scaled_BI = self.scaled(input_BI)
        results = [(call if checked else call.traced)(scaled_BI, hidden_BH) for call in self.calls]
        output_BA = self.membership(input_BI, [result[0] for result in results])
        if hidden_BH is None:
            return output_BA, None
        return output_BA, self.membership(input_BI, [result[1] for result in results])


class Critic(parl.Model):
    """Either one network that gives all agents' values from the state, or one for each group, which gives
    one agent's from what that agent is shown."""

    def __init__(self, settings: PPOSettings, spec: EnvSpec, rng: np.random.Generator) -> None:
        super().__init__()
        central = settings.critic != "local" and spec.n_agents > 1
        self.n_shared = (spec.state_size or spec.n_agents * spec.obs_shape[0]) * central
        self.per_agent = not central or settings.agent_specific_state or not spec.state_size
        n_inputs = self.n_shared + actor_inputs(settings, spec).size * self.per_agent
        sizes = (n_inputs, *settings.hidden_sizes, 1) if self.per_agent else _team_sizes(settings, spec)
        options = {"recurrent": settings.recurrent and self.per_agent, "layer_norm": settings.layer_norm}
        count = len(spec.groups) if self.per_agent else 1
        self.networks = nn.LayerList([Network(sizes, **options, gain=1.0, rng=rng) for _ in range(count)])
        self.hidden_size = self.networks[0].hidden_size
        self.scaled = Moments(n_inputs, active=settings.normalize_obs)
        self.returns = Moments(spec.n_agents, active=settings.normalize_values)


class PPOModel(parl.Model):
    def __init__(self, settings: PPOSettings, spec: EnvSpec) -> None:
        super().__init__()
        rng = np.random.default_rng(settings.seed)
        self.actor, self.critic = Actor(settings, spec, rng), Critic(settings, spec, rng)


def _team_sizes(settings: PPOSettings, spec: EnvSpec) -> tuple[int, ...]:
    """It runs once a step, not once an agent, so it can afford twice the width and two layers at least."""
    widths = [2 * width for width in settings.hidden_sizes]
    return spec.state_size, *widths, *widths[: len(widths) == 1], spec.n_agents


def actor_inputs(settings: PPOSettings, spec: EnvSpec) -> Inputs:
    has_id = spec.n_agents > 1 and (settings.obs_agent_id or len(spec.groups) > 1)
    return Inputs(spec, last_action=settings.obs_last_action, agent_id=has_id)


def _acting_network(settings: PPOSettings, spec: EnvSpec, rng: np.random.Generator) -> paddle.nn.Layer:
    inputs = actor_inputs(settings, spec)
    if (own := own_layer("model", settings, inputs.for_network, needs=("hidden_size",))) is not None:
        return own
    if settings.agent == "entity":
        agent = EntityAgent(inputs, settings.hidden_sizes[-1], rng, recurrent=settings.recurrent)
        agent.hidden_size *= settings.recurrent
        for head in (agent.moves, agent.query):
            make_orthogonal(head, POLICY_GAIN, rng)
        return agent
    sizes = (inputs.size, *settings.hidden_sizes, spec.n_actions)
    return Network(
        sizes, recurrent=settings.recurrent, layer_norm=settings.layer_norm, gain=POLICY_GAIN, rng=rng
    )
