"""Changes to observations that lead agents to their goals, by projected gradient ascent.

`K` counts the slots under attack, `X` is a slot's observations as one vector, and a goal of -1 is none.
"""

import numpy as np

from parl_apps.envs.contract import Array, network_input
from parl_apps.nets.autograd import gradient_by
from parl_apps.runtime.backend import paddle
from parl_apps.threats.contract import Situation

_STEPS = 4
_DRAWS = 4
"""Of the attacker's own noise, which stands in for a smoothed victim's."""
_OVERSHOOT = 1.05
_SURE_LEAD = 1e-4
"""Above the rounding by which a batch of another size may score otherwise."""


class _Leads:
    """How far each agent's goal leads its best other action, or how far a continuous one is pushed."""

    def __init__(
        self, now: Situation, slot_K: Array, goal_KN: Array, discrete: bool, rng: np.random.Generator
    ) -> None:
        assert now.victim.network is not None
        self._network, self._goal_KN, self._discrete = now.victim.network, goal_KN, discrete
        self._mask_KNA, rows = now.step.mask_ENA[slot_K], np.tile(slot_K, _DRAWS if now.victim.sigma else 1)
        self._step, self._memory = now.step.of_slots(rows), now.memory_ENM[rows]
        obs = network_input(self._step.obs_ENO)
        if now.victim.sigma:
            obs = obs + np.float32(now.victim.sigma) * rng.standard_normal(obs.shape, np.float32)
        self._obs_DKX = obs.reshape(-1, len(slot_K), obs[0].size)
        self.shape = len(slot_K), *obs.shape[1:]

    def _weights(self, score_KNA: Array) -> Array:
        n_actions, goal_KN1 = score_KNA.shape[2], self._goal_KN[..., None]
        action_A, has_goal_KN1 = np.arange(n_actions), goal_KN1 >= 0
        if not self._discrete:
            return (action_A == goal_KN1).astype(np.float32) - (action_A + n_actions == goal_KN1)
        goal_KNA = action_A == goal_KN1
        rival_KN1 = np.where(self._mask_KNA & ~goal_KNA, score_KNA, -np.inf).argmax(axis=2)[..., None]
        return goal_KNA.astype(np.float32) - (has_goal_KN1 & (action_A == rival_KN1))

    def at(self, change_KX: Array, *, with_slope: bool = True) -> tuple[Array, Array]:
        """Each slot's summed lead, and its gradient by the change."""
        seen = (self._obs_DKX + change_KX).astype(np.float32).reshape(self._step.obs_ENO.shape)
        tensor = paddle.to_tensor(seen, stop_gradient=not with_slope)
        with paddle.set_grad_enabled(with_slope):
            scores = self._network.scores(tensor, self._step, self._memory)
        score_KNA = scores.numpy().reshape(-1, *self._mask_KNA.shape).mean(axis=0)
        weight_KNA = self._weights(score_KNA)
        lead_K = (weight_KNA * score_KNA).sum(axis=(1, 2))
        if not with_slope:
            return lead_K, np.zeros_like(change_KX)
        weights = paddle.to_tensor(np.tile(weight_KNA, (len(self._obs_DKX), 1, 1)))
        slope = gradient_by(tensor, (scores * weights).sum())
        return lead_K, slope.reshape(self._obs_DKX.shape).mean(axis=0, dtype=np.float64)


def within_l2(
    now: Situation, slot_K: Array, goal_KN: Array, radius_K: Array, discrete: bool, rng: np.random.Generator
) -> Array:
    """Where a choice is certain, the change is only as large as it must be, and none if that is too large."""
    leads, is_certain = _Leads(now, slot_K, goal_KN, discrete, rng), discrete and not now.victim.sigma
    change_KX = np.zeros((len(slot_K), now.step.obs_ENO[0].size))
    for _ in range(_STEPS):
        lead_K, slope_KX = leads.at(change_KX)
        steepness_K, stride_K = np.linalg.norm(slope_KX, axis=1) + 1e-30, radius_K * 2 / _STEPS
        if is_certain:
            needed_K = (2 * _SURE_LEAD - _OVERSHOOT * lead_K) / steepness_K
            stride_K = np.where(lead_K > _SURE_LEAD, 0, np.minimum(stride_K, needed_K))
        change_KX += (stride_K / steepness_K)[:, None] * slope_KX
        change_KX *= np.minimum(1, radius_K / (np.linalg.norm(change_KX, axis=1) + 1e-30))[:, None]
    if is_certain:
        change_KX[leads.at(change_KX, with_slope=False)[0] <= 0] = 0
    return change_KX.reshape(leads.shape)


def within_linf(
    now: Situation, slot_K: Array, goal_KN: Array, radius: float, discrete: bool, rng: np.random.Generator
) -> Array:
    leads = _Leads(now, slot_K, goal_KN, discrete, rng)
    change_KX = np.zeros((len(slot_K), now.step.obs_ENO[0].size))
    for stride in radius / 2 ** np.arange(_STEPS - 1):
        change_KX = (change_KX + stride * np.sign(leads.at(change_KX)[1])).clip(-radius, radius)
    return change_KX.reshape(leads.shape)
