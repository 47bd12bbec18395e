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
from parl_apps.tasks.base.contract import Behaviour

_STEPS = 5
_DRAWS = 8
_UNAVAILABLE = -1e9

_Function = Callable[[paddle.Tensor], paddle.Tensor]


@dataclass(frozen=True)
class Attacker:
    behaviour: Behaviour
    discrete: bool
    sigma: float

    def perturb(self, step: Step, memory_ENM: Floats, epsilon_E: Array, rng: np.random.Generator) -> Floats:
        """Network inputs within `epsilon_E` of the true ones."""
        obs_ENO = network_input(step.obs_ENO)
        noise_DENO = np.float32(self.sigma) * rng.standard_normal((_DRAWS, *obs_ENO.shape), np.float32)
        noisy_DENO = paddle.to_tensor(obs_ENO + noise_DENO)
        arrays = {name: value for name, value in vars(step).items() if isinstance(value, np.ndarray)}
        copies: dict[str, Any] = {name: np.concatenate([array] * _DRAWS) for name, array in arrays.items()}
        step_copies, memory_copies = replace(step, **copies), np.concatenate([memory_ENM] * _DRAWS)

        def mean_scores(change_ENO: paddle.Tensor) -> paddle.Tensor:
            scores = self.behaviour.scores(
                (noisy_DENO + change_ENO).flatten(0, 1), step_copies, memory_copies
            )
            return scores.reshape([*noise_DENO.shape[:3], -1]).mean(axis=0)

        if self.discrete:
            return obs_ENO + _mislead(mean_scores, obs_ENO.shape, step.mask_ENA, epsilon_E)
        return obs_ENO + _deflect(mean_scores, obs_ENO.shape, epsilon_E)


def _deflect(actions: _Function, shape: tuple[int, ...], epsilon_E: Array) -> Floats:
    """Pushes each part of a continuous action towards the far end of its range."""
    with paddle.no_grad():
        side_ENA = paddle.sign(actions(paddle.zeros(shape)))
    return _descend(lambda change: actions(change) * side_ENA, shape, epsilon_E)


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
