"""An attack that has one L2 budget for a whole episode, and spends it at the steps that matter.

Like the proofs' attacker, it knows the weights, sigma and the policy's memory, but not the noise to come.
`D` counts its own noise draws, and `X` is a slot's observations as one vector.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from parl_apps.certify.tactics import NO_LURE, Tactic
from parl_apps.envs.contract import Array, Floats, Policy, Step, network_input
from parl_apps.nets.autograd import gradient_by
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.contract import Behaviour

_DRAWS = 4


@dataclass(frozen=True)
class Aim:
    """For each slot: the size of one change, and any agent to lure, with its action."""

    size_E: Array
    agent_E: Array
    action_E: Array


@dataclass(frozen=True)
class Scout:
    """Finds each slot's most harmful direction, and its cues."""

    behaviour: Behaviour
    discrete: bool
    sigma: float

    def look(
        self, step: Step, memory_ENM: Floats, slot_K: Array, aim: Aim, rng: np.random.Generator
    ) -> tuple[Array, dict[str, Array]]:
        """For the `K` chosen slots."""
        rows = np.tile(slot_K, _DRAWS)
        copies = step.of_slots(rows)
        noise = np.float32(self.sigma) * rng.standard_normal(copies.obs_ENO.shape, np.float32)
        noisy = paddle.to_tensor(network_input(copies.obs_ENO) + noise, stop_gradient=False)
        scores = self.behaviour.scores(noisy, copies, memory_ENM[rows])
        score_DKNA = scores.numpy().astype(np.float64).reshape(_DRAWS, len(slot_K), *scores.shape[1:])
        if self.discrete:
            mask_KNA, reach_K = step.mask_ENA[slot_K], np.maximum(1, aim.size_E[slot_K] / self.sigma)
            slope_DKNA, lead_K = _regret_slope(score_DKNA, mask_KNA, reach_K[:, None, None])
            luring_K = aim.agent_E[slot_K] != NO_LURE
            lure_KNA = _lure_slope(
                score_DKNA.mean(axis=0), mask_KNA, aim.agent_E[slot_K], aim.action_E[slot_K]
            )
            slope_DKNA[:, luring_K] = lure_KNA[luring_K]
        else:  # Towards the far end of each action's range.
            slope_DKNA = np.broadcast_to(-np.sign(score_DKNA.mean(axis=0)), score_DKNA.shape)
            lead_K = np.abs(score_DKNA.mean(axis=0)).sum(axis=(1, 2))
        scale_K = np.abs(slope_DKNA).max(axis=(0, 2, 3)) + 1e-300
        slope = paddle.to_tensor(
            (slope_DKNA / scale_K[:, None, None]).astype(np.float32).reshape(scores.shape)
        )
        gradient = gradient_by(noisy, (scores * slope).sum())
        gradient_KX = gradient.reshape(_DRAWS, len(slot_K), -1).mean(axis=0, dtype=np.float64)
        norm_K = np.linalg.norm(gradient_KX, axis=1)
        return gradient_KX / (norm_K[:, None] + 1e-300), {"gain": norm_K * scale_K, "lead": lead_K}


def _regret_slope(score_DKNA: Array, mask_KNA: Array, reach_K11: Array) -> tuple[Array, Array]:
    """How the expected loss of score grows with each score, and how far the best action leads the mean.

    The choice is taken as a softmax that is as wide as a change of so many sigmas can move the scores.
    """
    available_KN1 = np.maximum(mask_KNA.sum(axis=2, keepdims=True), 1)
    score_DKNA = np.where(mask_KNA, score_DKNA, 0)
    score_DKNA = (score_DKNA - score_DKNA.sum(axis=3, keepdims=True) / available_KN1) * mask_KNA
    mean_KNA = score_DKNA.mean(axis=0)
    lead_KN1 = mean_KNA.max(axis=2, keepdims=True)
    width_KN1 = reach_K11 * np.sqrt(score_DKNA.var(axis=0).sum(axis=2, keepdims=True) / available_KN1) + 1e-12
    chance_DKNA = np.exp(np.maximum((score_DKNA - score_DKNA.max(axis=3, keepdims=True)) / width_KN1, -30))
    chance_DKNA *= mask_KNA
    chance_DKNA /= chance_DKNA.sum(axis=3, keepdims=True) + 1e-300
    expected_DKN1 = (chance_DKNA * mean_KNA).sum(axis=3, keepdims=True)
    return chance_DKNA * (expected_DKN1 - mean_KNA) / width_KN1, lead_KN1.sum(axis=(1, 2))


def _lure_slope(score_KNA: Array, mask_KNA: Array, agent_K: Array, action_K: Array) -> Array:
    """For one agent: up with the lure's score, and down with the best of the others."""
    slope_KNA, row_K = np.zeros_like(score_KNA), np.arange(len(agent_K))
    lure_KA = np.arange(score_KNA.shape[2]) == action_K[:, None]
    rival_K = np.where(mask_KNA[row_K, agent_K] & ~lure_KA, score_KNA[row_K, agent_K], -np.inf).argmax(axis=1)
    slope_KNA[row_K, agent_K, action_K] += 1
    slope_KNA[row_K, agent_K, rival_K] -= 1
    return slope_KNA


class Spender:
    """A policy under the attack, with a tactic for each slot.

    Two more floats of memory count an episode's steps and strikes, so they are 0 in a new one.
    """

    def __init__(self, policy: Policy, scout: Scout, tactics: Sequence[Tactic], budget: float) -> None:
        self._policy, self._scout, self.memory_size = policy, scout, policy.memory_size + 2
        self._of = {name: np.array([vars(tactic)[name] for tactic in tactics]) for name in vars(tactics[0])}
        self._aim = Aim(budget / np.sqrt(self._of["steps"]), self._of["agent"], self._of["action"])
        self._direction_EX: Array | None = None

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        of, obs_ENO = self._of, network_input(step.obs_ENO)
        own_ENM, counts_EN2 = memory_ENM[..., :-2].copy(), memory_ENM[..., -2:].copy()
        age_E, strikes_E = counts_EN2[:, 0].T
        if self._direction_EX is None:
            self._direction_EX = np.zeros((len(obs_ENO), obs_ENO[0].size))
        striking_E = (age_E >= of["first_step"]) & (strikes_E < of["steps"]) & ~step.done_E
        aiming_E, aimless_E = striking_E & ~(of["held"] & (strikes_E > 0)), of["cue"] == "random"
        noise_KX = rng.standard_normal(self._direction_EX[aiming_E & aimless_E].shape)
        self._direction_EX[aiming_E & aimless_E] = noise_KX / np.linalg.norm(noise_KX, axis=1, keepdims=True)
        if len(slot_K := np.flatnonzero(aiming_E & ~aimless_E)):
            self._direction_EX[slot_K], cues = self._scout.look(step, own_ENM, slot_K, self._aim, rng)
            cue_K = np.where(of["cue"][slot_K] == "gain", cues["gain"], cues["lead"])
            striking_E[slot_K] = cue_K >= of["threshold"][slot_K]
        change_ENO = ((self._aim.size_E * striking_E)[:, None] * self._direction_EX).reshape(obs_ENO.shape)
        counts_EN2[..., 0] += 1
        counts_EN2[striking_E, :, 1] += 1
        attacked = replace(step, obs_ENO=obs_ENO + change_ENO.astype(np.float32))
        action_EN, own_ENM = self._policy.act(attacked, own_ENM, rng)
        return action_EN, np.concatenate([own_ENM, counts_EN2], axis=2)


class Survey:
    """Plays one unattacked episode in each slot, and keeps each step's cues."""

    def __init__(self, policy: Policy, scout: Scout, n_envs: int) -> None:
        self._policy, self._scout, self.memory_size = policy, scout, policy.memory_size
        self._aim = Aim(np.zeros(n_envs), np.full(n_envs, NO_LURE), np.zeros(n_envs, int))
        self.cues: dict[str, list[Array]] = {"gain": [], "lead": []}

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        slot_K = np.flatnonzero(~step.done_E)
        for name, cue_K in self._scout.look(step, memory_ENM, slot_K, self._aim, rng)[1].items():
            self.cues[name].append(np.full(len(memory_ENM), -np.inf))
            self.cues[name][-1][slot_K] = cue_K
        return self._policy.act(step, memory_ENM, rng)
