"""PPO's Model: a policy for each group of agents that share weights, and a critic."""

import math
from typing import Any

import numpy as np

from parl_apps.envs.contract import EnvSpec, Floats
from parl_apps.nets.any_map_agent import AnyMapAgent
from parl_apps.nets.entity_agent import EntityAgent
from parl_apps.nets.grouped import Membership
from parl_apps.nets.inputs import Inputs
from parl_apps.nets.moments import Moments
from parl_apps.nets.tensors import as_array, as_tensor
from parl_apps.nets.weights import make_orthogonal
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.checks import owner_of
from parl_apps.tasks.base.plugins import own_layer
from parl_apps.tasks.base.recurrent import AgentCall
from parl_apps.tasks.base.talking import Hearing, Talking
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


def log_std_parameter(layer: paddle.nn.Layer, settings: PPOSettings, spec: EnvSpec) -> paddle.Tensor:
    start = nn.initializer.Constant(float(np.log(settings.initial_std)))
    return layer.create_parameter([spec.n_actions], default_initializer=start)


class Policy(parl.Model):
    """What one group of agents shares: logits, or the mean and spread of actions from -1 to 1."""

    def __init__(self, network: paddle.nn.Layer, settings: PPOSettings, spec: EnvSpec) -> None:
        super().__init__()
        hearing = Hearing(spec, settings.message_range)
        self.network = network
        self.call = AgentCall(owner_of("model", settings), network, spec.n_actions, hearing)
        if not spec.discrete:
            self.log_std_A = log_std_parameter(self, settings, spec)


class Actor(parl.Model):
    def __init__(self, settings: PPOSettings, spec: EnvSpec, rng: np.random.Generator) -> None:
        super().__init__()
        self.inputs = inputs = settings.inputs(spec)
        self.groups = inputs.spec.groups
        self.scaled = Moments(inputs.size, active=settings.normalize_obs)
        self.membership = Membership(self.groups)
        self.policies = nn.LayerList(
            [Policy(_acting_network(settings, inputs, rng), settings, spec) for _ in self.groups]
        )
        self.hidden_size = self.policies[0].network.hidden_size
        self.mixes_rows = bool(settings.model) or settings.messages != "none"
        """If not, a group's network can be spared the other groups' rows."""

    def log_std_NA(self) -> Floats:
        of_agent = {
            n: p.log_std_A.numpy() for p, group in zip(self.policies, self.groups, strict=True) for n in group
        }
        return np.stack([of_agent[n] for n in sorted(of_agent)])

    def forward(
        self, input_BI: paddle.Tensor, hidden_BH: Any, hears_BN: Any = None, checked: bool = True
    ) -> tuple[paddle.Tensor, Any]:
        """One step of whole teams. With no memory, `hidden_BH` is None. Unless `checked`, shapes may be
        unknown, and the rows of a silent network may come in any order."""
        scaled_BI = self.scaled(input_BI)
        if checked and len(self.groups) > 1 and not self.mixes_rows:
            return self._each_on_its_own(scaled_BI, hidden_BH)
        calls = [policy.call if checked else policy.call.traced for policy in self.policies]
        results = [call(scaled_BI, hidden_BH, None, hears_BN) for call in calls]
        outputs, hiddens = [result[0] for result in results], [result[1] for result in results]
        if checked and len(self.groups) > 1 and isinstance(self.policies[0].network, Talking):
            # Each network attended for the whole team, and only its own members' rows were used.
            weights = [as_tensor(each.network.messages.metrics.pop("attention")) for each in self.policies]
            self.metrics = {"attention": as_array(self.membership(input_BI, weights))}
        next_BH = None if hidden_BH is None else self.membership(input_BI, hiddens)
        return self.membership(input_BI, outputs), next_BH

    def _each_on_its_own(self, scaled_BI: paddle.Tensor, hidden_BH: Any) -> tuple[paddle.Tensor, Any]:
        row_EN = np.arange(len(scaled_BI)).reshape(-1, self.inputs.spec.n_agents)
        rows, results = [row_EN[:, group].ravel() for group in self.groups], []
        for policy, row_X in zip(self.policies, map(as_tensor, rows), strict=True):
            own_XH = None if hidden_BH is None else hidden_BH.index_select(row_X)
            results.append(policy.call(scaled_BI.index_select(row_X), own_XH))
        back_B, (outputs, hiddens) = as_tensor(np.argsort(np.concatenate(rows))), zip(*results, strict=True)
        next_BH = None if hidden_BH is None else paddle.concat(hiddens).index_select(back_B)
        return paddle.concat(outputs).index_select(back_B), next_BH


class PPOModel(parl.Model):
    def __init__(self, settings: PPOSettings, spec: EnvSpec) -> None:
        super().__init__()
        rng, options = np.random.default_rng(settings.seed), settings.model_dump(include=_OF_THE_CRITIC)
        self.actor = Actor(settings, spec, rng)
        options["unit_types"] = settings.unit_types(spec)
        self.critic = Critic(spec, central=settings.critic != "local", rng=rng, **options)


def _acting_network(settings: PPOSettings, inputs: Inputs, rng: np.random.Generator) -> paddle.nn.Layer:
    if (own := own_layer("model", settings, inputs.for_network, needs=("hidden_size",))) is not None:
        return own
    width = settings.hidden_sizes[-1]
    if settings.agent != "flat":
        spec, recurrent = inputs.for_network, settings.recurrent
        if settings.agent == "entity":
            network = EntityAgent(spec, width, rng, recurrent=recurrent)
        else:
            network = AnyMapAgent(spec, settings.unit_types(spec), width, rng, recurrent=recurrent)
        network.hidden_size *= settings.recurrent
        for head in (network.moves, network.query):
            make_orthogonal(head, POLICY_GAIN, rng)
    else:
        sizes = (inputs.size, *settings.hidden_sizes, inputs.spec.n_actions)
        network = Network(
            sizes, recurrent=settings.recurrent, layer_norm=settings.layer_norm, gain=POLICY_GAIN, rng=rng
        )
    return network if settings.messages == "none" else Talking(network, width, settings, rng)
