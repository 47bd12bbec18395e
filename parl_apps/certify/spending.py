"""An attack that has one L2 budget for a whole episode, and spends it at the steps that matter.

Like the proofs' attacker, it knows the weights, sigma and the policy's memory, but not the noise to come.
`D` counts its own noise draws, and `X` is a slot's observations as one vector.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from parl_apps.envs.contract import Array, Floats, Policy, Step, network_input
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.contract import Behaviour

Cue = Literal["gain", "lead", "start", "random"]
_DRAWS = 4
_PLANS: tuple[tuple[Cue, float, bool], ...] = (
    *(("gain", steps, False) for steps in (8, 1, 3, math.inf)),
    *(("gain", steps, True) for steps in (3, 8, 24)),
    *(("lead", steps, False) for steps in (3, 24)),
    ("lead", 8, True),
    ("start", 3, False),
    *(("start", steps, True) for steps in (8, 24)),
)
"""A tactic's cue, steps and holding. The first serves where episodes are too slow to choose by."""
_CUES = {
    "gain": "where a change costs the policy most",
    "lead": "where the policy's choice leads by most",
    "start": "from the episode's start",
}


@dataclass(frozen=True)
class Tactic:
    cue: Cue
    steps: int
    """The budget is shared equally by so many."""
    held: bool = False
    """They follow one another, and all push the same way."""
    threshold: float = -math.inf
    """The least cue to strike at."""

    def __str__(self) -> str:
        steps = "One change" if self.steps == 1 else f"{self.steps} changes"
        return f"{f'One change, held for {self.steps} steps,' if self.held else steps} {_CUES[self.cue]}"


@dataclass(frozen=True)
class Scout:
    """Finds each slot's most harmful direction, and its cues."""

    behaviour: Behaviour
    discrete: bool
    sigma: float

    def look(
        self, step: Step, memory_ENM: Floats, slot_K: Array, size: float, rng: np.random.Generator
    ) -> tuple[Array, dict[str, Array]]:
        """For the `K` chosen slots, and a change of that size."""
        rows = np.tile(slot_K, _DRAWS)
        arrays: dict[str, Any] = {n: a[rows] for n, a in vars(step).items() if isinstance(a, np.ndarray)}
        copies = replace(step, **arrays)
        noise = np.float32(self.sigma) * rng.standard_normal(copies.obs_ENO.shape, np.float32)
        noisy = paddle.to_tensor(network_input(copies.obs_ENO) + noise, stop_gradient=False)
        scores = self.behaviour.scores(noisy, copies, memory_ENM[rows])
        score_DKNA = scores.numpy().astype(np.float64).reshape(_DRAWS, len(slot_K), *scores.shape[1:])
        if self.discrete:
            slope_DKNA, lead_K = _regret_slope(score_DKNA, step.mask_ENA[slot_K], max(1, size / self.sigma))
        else:  # Towards the far end of each action's range.
            slope_DKNA = np.broadcast_to(-np.sign(score_DKNA.mean(axis=0)), score_DKNA.shape)
            lead_K = np.abs(score_DKNA.mean(axis=0)).sum(axis=(1, 2))
        scale_K = np.abs(slope_DKNA).max(axis=(0, 2, 3)) + 1e-300
        slope = paddle.to_tensor(
            (slope_DKNA / scale_K[:, None, None]).astype(np.float32).reshape(scores.shape)
        )
        (gradient,) = paddle.grad((scores * slope).sum(), noisy)
        gradient_KX = gradient.numpy().reshape(_DRAWS, len(slot_K), -1).mean(axis=0, dtype=np.float64)
        norm_K = np.linalg.norm(gradient_KX, axis=1)
        return gradient_KX / (norm_K[:, None] + 1e-300), {"gain": norm_K * scale_K, "lead": lead_K}


def _regret_slope(score_DKNA: Array, mask_KNA: Array, reach: float) -> tuple[Array, Array]:
    """How the expected loss of score grows with each score, and how far the best action leads the mean.

    The choice is taken as a softmax that is as wide as a change of `reach` sigmas can move the scores.
    """
    available_KN1 = np.maximum(mask_KNA.sum(axis=2, keepdims=True), 1)
    score_DKNA = np.where(mask_KNA, score_DKNA, 0)
    score_DKNA = (score_DKNA - score_DKNA.sum(axis=3, keepdims=True) / available_KN1) * mask_KNA
    mean_KNA = score_DKNA.mean(axis=0)
    lead_KN1 = mean_KNA.max(axis=2, keepdims=True)
    width_KN1 = reach * np.sqrt(score_DKNA.var(axis=0).sum(axis=2, keepdims=True) / available_KN1) + 1e-12
    chance_DKNA = np.exp(np.maximum((score_DKNA - score_DKNA.max(axis=3, keepdims=True)) / width_KN1, -30))
    chance_DKNA *= mask_KNA
    chance_DKNA /= chance_DKNA.sum(axis=3, keepdims=True) + 1e-300
    expected_DKN1 = (chance_DKNA * mean_KNA).sum(axis=3, keepdims=True)
    return chance_DKNA * (expected_DKN1 - mean_KNA) / width_KN1, lead_KN1.sum(axis=(1, 2))


class Spender:
    """A policy under the attack. One more float of memory counts the strikes, so it is 0 in a new episode."""

    def __init__(self, policy: Policy, scout: Scout, tactic: Tactic, budget: float) -> None:
        self._policy, self._scout, self._tactic = policy, scout, tactic
        self._size = budget / math.sqrt(tactic.steps)
        self._direction_EX: Array | None = None
        self.memory_size = policy.memory_size + 1

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        tactic, obs_ENO = self._tactic, network_input(step.obs_ENO)
        own_ENM, strikes_EN1 = memory_ENM[..., :-1].copy(), memory_ENM[..., -1:].copy()
        if self._direction_EX is None:
            self._direction_EX = np.zeros((len(obs_ENO), obs_ENO[0].size))
        striking_E = (strikes_EN1[:, 0, 0] < tactic.steps) & ~step.done_E
        slot_K = np.flatnonzero(striking_E & ~(tactic.held & (strikes_EN1[:, 0, 0] > 0)))
        if tactic.cue == "random":
            noise_KX = rng.standard_normal(self._direction_EX[slot_K].shape)
            self._direction_EX[slot_K] = noise_KX / np.linalg.norm(noise_KX, axis=1, keepdims=True)
        elif len(slot_K):
            self._direction_EX[slot_K], cues = self._scout.look(step, own_ENM, slot_K, self._size, rng)
            striking_E[slot_K] = cues.get(tactic.cue, 0.0) >= tactic.threshold
        change_ENO = (self._size * striking_E[:, None] * self._direction_EX).reshape(obs_ENO.shape)
        strikes_EN1[striking_E] += 1
        attacked = replace(step, obs_ENO=obs_ENO + change_ENO.astype(np.float32))
        action_EN, own_ENM = self._policy.act(attacked, own_ENM, rng)
        return action_EN, np.concatenate([own_ENM, strikes_EN1], axis=2)


class Survey:
    """Plays one unattacked episode in each slot, and keeps its cues."""

    def __init__(self, policy: Policy, scout: Scout) -> None:
        self._policy, self._scout = policy, scout
        self._cues: dict[str, list[Array]] = {"gain": [], "lead": []}
        self.memory_size = policy.memory_size

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        slot_K = np.flatnonzero(~step.done_E)
        for name, cue_K in self._scout.look(step, memory_ENM, slot_K, 0.0, rng)[1].items():
            self._cues[name].append(np.full(len(memory_ENM), -np.inf))
            self._cues[name][-1][slot_K] = cue_K
        return self._policy.act(step, memory_ENM, rng)

    def tactics(self) -> list[Tactic]:
        """First the one for random changes, then those of `_PLANS`.

        Each threshold is one that most episodes reach often enough to spend the whole budget.
        """
        ranked = {name: -np.sort(-np.array(cue_TE), axis=0) for name, cue_TE in self._cues.items()}
        length = math.ceil(np.isfinite(ranked["gain"]).sum(axis=0).mean())

        def tactic(cue: Cue, steps: int, held: bool) -> Tactic:
            if cue not in ranked:
                return Tactic(cue, steps, held)
            # A held change needs one cue only, but early enough to be seen through.
            cue_E = ranked[cue][min(3 if held else steps, length) - 1]
            return Tactic(cue, steps, held, float(np.quantile(cue_E, 0.2, method="lower")))

        fitted = [tactic(cue, int(min(steps, length)), held and length > 1) for cue, steps, held in _PLANS]
        return [Tactic("random", length), *dict.fromkeys(fitted)]
