"""An L2 PGD attack on observations. It knows the weights and sigma, but not the noise the policy will draw.

`D` counts the attacker's own noise draws. A team's budget is shared by all its agents' observations.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from parl_apps.envs.contract import Array, Floats, Policy, Step, network_input
from parl_apps.runtime.backend import paddle
from parl_apps.runtime.watchdog import tick

_STEPS = 5
_DRAWS = 8
_UNAVAILABLE = -1e9

_Function = Callable[[paddle.Tensor], paddle.Tensor]


@dataclass(frozen=True)
class Attacker:
    task: str
    agent: Any
    sigma: float

    def perturb(self, step: Step, memory_ENM: Floats, epsilon_E: Array, rng: np.random.Generator) -> Floats:
        """Network inputs within `epsilon_E` of the true ones."""
        obs_ENO = network_input(step.obs_ENO)
        noise_DENO = np.float32(self.sigma) * rng.standard_normal((_DRAWS, *obs_ENO.shape), np.float32)
        noisy_DENO = paddle.to_tensor(obs_ENO + noise_DENO)
        values = self._values(step, memory_ENM)

        def mean_values(change_ENO: paddle.Tensor) -> paddle.Tensor:
            value_BA = values((noisy_DENO + change_ENO).flatten(0, 2))
            return value_BA.reshape([*noise_DENO.shape[:3], -1]).mean(axis=0)

        if self.task == "ddpg":
            return obs_ENO + _descend(mean_values, obs_ENO.shape, epsilon_E)
        return obs_ENO + _mislead(mean_values, obs_ENO.shape, step.mask_ENA, epsilon_E)

    def _values(self, step: Step, memory_ENM: Floats) -> _Function:
        """From `D * E * N` attacked observations to Q values; for DDPG, to the value of what it does."""
        model = self.agent.acting_model
        if self.task == "dqn":
            return model

        def for_each_draw(array: Array) -> paddle.Tensor:
            return paddle.to_tensor(np.tile(array.reshape(-1, array.shape[-1]), (_DRAWS, 1)))

        if self.task == "ddpg":
            true_BO = for_each_draw(step.obs_ENO)

            def value(obs_BO: paddle.Tensor) -> paddle.Tensor:
                critics = self.agent.alg.model.value(true_BO, model(obs_BO))
                return critics[0] if isinstance(critics, tuple | list) else critics

            return value
        input_BI = self.agent.inputs(
            step.obs_ENO, memory_ENM[..., -1].astype(int) - 1, step.mask_ENA.shape[2]
        )
        rest_BI = for_each_draw(input_BI[:, step.obs_ENO.shape[2] :])
        hidden_BH = for_each_draw(memory_ENM[..., :-1])
        return lambda obs_BO: model(paddle.concat([obs_BO, rest_BI], axis=1), hidden_BH)[0]


def _descend(loss: _Function, shape: tuple[int, ...], epsilon_E: Array) -> Floats:
    """The change that lowers the summed loss, by normalised steps projected onto each slot's ball."""

    def norms(array: Array) -> Array:
        return np.sqrt(np.square(array).sum(axis=tuple(range(1, len(shape))), keepdims=True)) + 1e-30

    radius = np.reshape(epsilon_E, (-1,) + (1,) * (len(shape) - 1))
    change = np.zeros(shape)
    for _ in range(_STEPS):
        tick()
        tensor = paddle.to_tensor(change.astype(np.float32), stop_gradient=False)
        gradient = paddle.grad(loss(tensor).sum(), tensor)[0].numpy().astype(np.float64)
        change -= 2.5 * radius / _STEPS * gradient / norms(gradient)
        change *= np.minimum(1, radius / norms(change))
    return change.astype(np.float32)


def _mislead(q_values: _Function, shape: tuple[int, ...], mask_ENA: Array, epsilon_E: Array) -> Floats:
    """Aims at the second-best action and at the worst, and keeps whichever change costs the policy more."""

    def available_q(change: Array) -> Array:
        with paddle.no_grad():
            return np.where(mask_ENA, q_values(paddle.to_tensor(change)).numpy(), _UNAVAILABLE)

    q_ENA = available_q(np.zeros(shape, np.float32))
    ranked_ENA = np.argsort(-q_ENA, axis=2, kind="stable")
    last_EN1 = np.maximum(mask_ENA.sum(axis=2, keepdims=True) - 1, 0)
    one_hot = np.eye(q_ENA.shape[2], dtype=np.float32)

    def aim_at(rank_EN1: Array) -> tuple[Floats, Array]:
        target_EN = np.take_along_axis(ranked_ENA, rank_EN1, axis=2)[..., 0]
        margin_ENA = paddle.to_tensor(one_hot[ranked_ENA[..., 0]] - one_hot[target_EN])
        change = _descend(lambda change: q_values(change) * margin_ENA, shape, epsilon_E)
        chosen_EN1 = available_q(change).argmax(axis=2, keepdims=True)
        return change, np.take_along_axis(q_ENA, chosen_EN1, axis=2).sum(axis=(1, 2))

    change, value_E = aim_at(np.minimum(last_EN1, 1))
    if last_EN1.max() > 1:
        bolder, bolder_value_E = aim_at(last_EN1)
        change[bolder_value_E < value_E] = bolder[bolder_value_E < value_E]
    return change


@dataclass(frozen=True)
class AttackedPolicy:
    policy: Policy
    attacker: Attacker
    epsilon_E: Array

    @property
    def memory_size(self) -> int:
        return self.policy.memory_size

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        obs_ENO = self.attacker.perturb(step, memory_ENM, self.epsilon_E, rng)
        return self.policy.act(replace(step, obs_ENO=obs_ENO), memory_ENM, rng)
