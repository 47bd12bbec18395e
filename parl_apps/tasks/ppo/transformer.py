"""The network of MAT (Wen et al., 2022). A team is a sequence, and an agent one row of it."""

from typing import Any

import numpy as np

from parl_apps.envs.contract import EnvSpec, Floats
from parl_apps.nets.dense import Linear
from parl_apps.nets.layer_norm import LayerNorm
from parl_apps.nets.messages import attention
from parl_apps.nets.moments import Moments
from parl_apps.nets.tensors import as_tensor
from parl_apps.nets.weights import make_orthogonal
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.ppo.model import POLICY_GAIN, log_std_parameter
from parl_apps.tasks.ppo.settings import PPOSettings

nn = paddle.nn


def _linear(n_inputs: int, n_outputs: int, rng: np.random.Generator, gain: float = POLICY_GAIN) -> Linear:
    make_orthogonal(layer := Linear(n_inputs, n_outputs, rng=rng), gain, rng)
    return layer


def _activated(n_inputs: int, width: int, rng: np.random.Generator) -> list[paddle.nn.Layer]:
    return [_linear(n_inputs, width, rng, 2**0.5), nn.GELU()]


def _head(width: int, n_outputs: int, rng: np.random.Generator) -> paddle.nn.Layer:
    return nn.Sequential(*_activated(width, width, rng), LayerNorm(width), _linear(width, n_outputs, rng))


class _Attend(paddle.nn.Layer):
    """Adds to the asking rows what they find in the others, and normalises."""

    def __init__(self, width: int, heads: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (_linear(width, width, rng) for _ in range(4))
        self.norm, self._heads = LayerNorm(width), heads

    def forward(
        self, asking_BH: paddle.Tensor, x_BH: paddle.Tensor, hears_BN: paddle.Tensor
    ) -> paddle.Tensor:
        found_BH = attention(self.query(asking_BH), self.key(x_BH), self.value(x_BH), hears_BN, self._heads)
        return self.norm(asking_BH + self.out(found_BH))


class _Block(paddle.nn.Layer):
    """In the decoder it attends twice, the second time with the encoder's codes asking."""

    def __init__(self, width: int, heads: int, rng: np.random.Generator, *, decodes: bool) -> None:
        super().__init__()
        self.first = _Attend(width, heads, rng)
        self.second = _Attend(width, heads, rng) if decodes else None
        self.dense = nn.Sequential(*_activated(width, width, rng), _linear(width, width, rng))
        self.norm = LayerNorm(width)

    def forward(self, x_BH: paddle.Tensor, hears_BN: paddle.Tensor, code_BH: Any = None) -> paddle.Tensor:
        x_BH = self.first(x_BH, x_BH, hears_BN)
        if self.second is not None:
            x_BH = self.second(code_BH, x_BH, hears_BN)
        return self.norm(x_BH + self.dense(x_BH))


class Transformer(parl.Model):
    hidden_size = 0

    def __init__(self, settings: PPOSettings, spec: EnvSpec, rng: np.random.Generator) -> None:
        super().__init__()
        self.inputs = inputs = settings.inputs(spec)
        self.scaled = Moments(inputs.size, active=settings.normalize_obs)
        width = settings.hidden_sizes[-1]
        # A lone number has no spread, and normalising would erase it.
        first = [LayerNorm(inputs.size)] * (inputs.size > 2)
        self.observed = nn.Sequential(*first, *_activated(inputs.size, width, rng), LayerNorm(width))
        self.acted = nn.Sequential(*_activated(spec.n_actions + 1, width, rng), LayerNorm(width))
        self.encoder, self.decoder = (
            nn.LayerList(
                [_Block(width, settings.mat_heads, rng, decodes=decodes) for _ in range(settings.mat_blocks)]
            )
            for decodes in (False, True)
        )
        self.head = _head(width, spec.n_actions, rng)
        if not spec.discrete:
            self.log_std_A = log_std_parameter(self, settings, spec)

    def log_std_NA(self) -> Floats:
        return np.tile(self.log_std_A.numpy(), (self.inputs.spec.n_agents, 1))

    def encode(self, scaled_BI: paddle.Tensor) -> paddle.Tensor:
        """Each agent's code, made from the whole team's inputs."""
        x_BH, everyone_BN = self.observed(scaled_BI), paddle.ones([len(scaled_BI), self.inputs.spec.n_agents])
        for block in self.encoder:
            x_BH = block(x_BH, everyone_BN)
        return x_BH

    def decode(self, code_BH: paddle.Tensor, action_RNA: Floats) -> paddle.Tensor:
        """Logits or mean actions, each from the codes up to the agent's own and the actions before its own.

        So it may be given only the first few agents of each team. Choices are one-hot.
        """
        n_teams, n, n_actions = action_RNA.shape
        before_RNA = np.zeros((n_teams, n, n_actions + 1), np.float32)
        before_RNA[:, 0, 0], before_RNA[:, 1:, 1:] = 1, action_RNA[:, :-1]
        x_BH = self.acted(as_tensor(before_RNA.reshape(n_teams * n, -1)))
        earlier_BN = as_tensor(np.tile(np.tri(n, dtype=np.float32), (n_teams, 1)))
        for block in self.decoder:
            x_BH = block(x_BH, earlier_BN, code_BH)
        return self.head(x_BH)


class MATModel(parl.Model):
    """The critic is a head on the actor's encoder."""

    def __init__(self, settings: PPOSettings, spec: EnvSpec) -> None:
        super().__init__()
        rng = np.random.default_rng(settings.seed)
        self.actor, self.critic = Transformer(settings, spec, rng), _head(settings.hidden_sizes[-1], 1, rng)
        self.returns = Moments(spec.n_agents, active=settings.normalize_values)
