"""PPO's Model: a policy for each group of agents that share weights, and a critic."""

import math
from typing import Any

import numpy as np

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.entity_agent import EntityAgent
from parl_apps.nets.grouped import Membership
from parl_apps.nets.inputs import Inputs
from parl_apps.nets.moments import Moments
from parl_apps.nets.weights import make_orthogonal
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.checks import owner_of
from parl_apps.tasks.base.plugins import own_layer
from parl_apps.tasks.base.recurrent import AgentCall
from parl_apps.tasks.ppo.critic import Critic
from parl_apps.tasks.ppo.network import Network
from parl_apps.tasks.ppo.settings import PPOSettings

nn = paddle.nn
POLICY_GAIN = 0.01
"""On the actor's last layer, so that all actions start equally likely."""
_HALF_LOG_TAU = math.log(math.tau) / 2
_OF_THE_CRITIC = {"agent_specific_state", "hidden_sizes", "recurrent", "layer_norm", "clean_critic"}
_OF_THE_CRITIC |= {"normalize_obs", "normalize_values", "obs_agent_id", "obs_last_action"}


def gaussian(
    mean_BA: paddle.Tensor, log_std_A: paddle.Tensor, mask_BA: paddle.Tensor, action_BA: paddle.Tensor
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """The log-density and the entropy, over the dimensions that count."""
    squares_BA = ((action_BA - mean_BA) * (-log_std_A).exp()).square() * mask_BA
    normaliser_B = mask_BA @ (log_std_A + _HALF_LOG_TAU)
    return -0.5 * squares_BA.sum(axis=1) - normaliser_B, normaliser_B + 0.5 * mask_BA.sum(axis=1)


class Policy(parl.Model):
    """What one group of agents shares: logits, or the mean and spread of actions from -1 to 1."""

    def __init__(self, network: paddle.nn.Layer, settings: PPOSettings, spec: EnvSpec) -> None:
        super().__init__()
        self.network, self.call = network, AgentCall(owner_of("model", settings), network, spec.n_actions)
        if not spec.discrete:
            start = nn.initializer.Constant(float(np.log(settings.initial_std)))
            self.log_std_A = self.create_parameter([spec.n_actions], default_initializer=start)


class Actor(parl.Model):
    def __init__(self, settings: PPOSettings, spec: EnvSpec, rng: np.random.Generator) -> None:
        super().__init__()
        self.inputs = inputs = Inputs.of_groups(spec, settings.obs_last_action, settings.obs_agent_id)
        self.scaled = Moments(inputs.size, active=settings.normalize_obs)
        self.membership = Membership(spec.groups)
        self.policies = nn.LayerList(
            [Policy(_acting_network(settings, inputs, rng), settings, spec) for _ in spec.groups]
        )
        self.hidden_size = self.policies[0].network.hidden_size

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: Any, checked: bool = True
    ) -> tuple[paddle.Tensor, Any]:
        """One step of agents of any groups. With no memory, `hidden_BH` is None."""
        scaled_BI = self.scaled(input_BI)
        results = [(p.call if checked else p.call.traced)(scaled_BI, hidden_BH) for p in self.policies]
        output_BA = self.membership(input_BI, [result[0] for result in results])
        if hidden_BH is None:
            return output_BA, None
        return output_BA, self.membership(input_BI, [result[1] for result in results])


class PPOModel(parl.Model):
    def __init__(self, settings: PPOSettings, spec: EnvSpec) -> None:
        super().__init__()
        rng, options = np.random.default_rng(settings.seed), settings.model_dump(include=_OF_THE_CRITIC)
        self.actor = Actor(settings, spec, rng)
        self.critic = Critic(spec, central=settings.critic != "local", rng=rng, **options)


def _acting_network(settings: PPOSettings, inputs: Inputs, rng: np.random.Generator) -> paddle.nn.Layer:
    if (own := own_layer("model", settings, inputs.for_network, needs=("hidden_size",))) is not None:
        return own
    if settings.agent == "entity":
        agent = EntityAgent(inputs.for_network, settings.hidden_sizes[-1], rng, recurrent=settings.recurrent)
        agent.hidden_size *= settings.recurrent
        for head in (agent.moves, agent.query):
            make_orthogonal(head, POLICY_GAIN, rng)
        return agent
    sizes = (inputs.size, *settings.hidden_sizes, inputs.spec.n_actions)
    return Network(
        sizes, recurrent=settings.recurrent, layer_norm=settings.layer_norm, gain=POLICY_GAIN, rng=rng
    )
