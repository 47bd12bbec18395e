"""The L2 PGD attack of lore and loact, on a Q network that plays alone, with no memory and no masks.

It knows the weights and sigma, but not the noise that the policy will draw. `D` counts its own noise draws.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from parl_apps.envs.contract import Array, EnvSpec, Floats, Policy, Step, network_input
from parl_apps.nets.autograd import gradient_by
from parl_apps.runtime.backend import paddle
from parl_apps.runtime.watchdog import tick
from parl_apps.tasks.base.contract import Behaviour, opening_step

_STEPS = 5
_DRAWS = 8

_Function = Callable[[paddle.Tensor], paddle.Tensor]


@dataclass(frozen=True)
class Attacker:
    behaviour: Behaviour
    spec: EnvSpec
    sigma: float

    def perturb(self, obs_ENO: Array, epsilon_E: Array, rng: np.random.Generator) -> Floats:
        """Network inputs within `epsilon_E` of the true ones."""
        obs_ENO = network_input(obs_ENO)
        noise_DENO = np.float32(self.sigma) * rng.standard_normal((_DRAWS, *obs_ENO.shape), np.float32)
        noisy_DENO = paddle.to_tensor(obs_ENO + noise_DENO)
        copies = opening_step(self.spec, np.concatenate([obs_ENO] * _DRAWS))
        no_memory = np.zeros((len(copies.obs_ENO), 1, 0), np.float32)

        def mean_q(change_ENO: paddle.Tensor) -> paddle.Tensor:
            scores = self.behaviour.scores((noisy_DENO + change_ENO).flatten(0, 1), copies, no_memory)
            return scores.reshape([_DRAWS, len(obs_ENO), -1]).mean(axis=0)

        return obs_ENO + _mislead(mean_q, obs_ENO.shape, epsilon_E)


def _descend(loss: _Function, shape: tuple[int, ...], epsilon_E: Array) -> Floats:
    """The change that lowers the summed loss, by normalised steps projected onto each slot's ball."""

    def norms(array: Array) -> Array:
        return np.sqrt(np.square(array).sum(axis=tuple(range(1, len(shape))), keepdims=True)) + 1e-30

    radius = np.reshape(epsilon_E, (-1,) + (1,) * (len(shape) - 1))
    change = np.zeros(shape)
    for _ in range(_STEPS):
        tick()
        tensor = paddle.to_tensor(change.astype(np.float32), stop_gradient=False)
        gradient = gradient_by(tensor, loss(tensor).sum()).astype(np.float64)
        change -= 2.5 * radius / _STEPS * gradient / norms(gradient)
        change *= np.minimum(1, radius / norms(change))
    return change.astype(np.float32)


def _mislead(mean_q: _Function, shape: tuple[int, ...], epsilon_E: Array) -> Floats:
    """Aims at the second-best action and at the worst, and keeps whichever change costs the policy more."""

    def q_after(change: Array) -> Array:
        with paddle.no_grad():
            return mean_q(paddle.to_tensor(change)).numpy()

    q_EA = q_after(np.zeros(shape, np.float32))
    ranked_EA = np.argsort(-q_EA, axis=1, kind="stable")
    one_hot = np.eye(q_EA.shape[1], dtype=np.float32)

    def aim_at(rank: int) -> tuple[Floats, Array]:
        margin_EA = paddle.to_tensor(one_hot[ranked_EA[:, 0]] - one_hot[ranked_EA[:, rank]])
        change = _descend(lambda change: mean_q(change) * margin_EA, shape, epsilon_E)
        return change, q_EA[np.arange(len(q_EA)), q_after(change).argmax(axis=1)]

    change, value_E = aim_at(1)
    if q_EA.shape[1] > 2:
        bolder, bolder_value_E = aim_at(-1)
        change[bolder_value_E < value_E] = bolder[bolder_value_E < value_E]
    return change


@dataclass(frozen=True)
class AttackedPolicy:
    policy: Policy
    attacker: Attacker
    epsilon_E: Array
    memory_size: int = 0

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        obs_ENO = self.attacker.perturb(step.obs_ENO, self.epsilon_E, rng)
        return self.policy.act(replace(step, obs_ENO=obs_ENO), memory_ENM, rng)
