"""Threats that change observations. Masks stay true, and changes are not clipped to any range.

As in PA-AD (Sun et al., 2022), the attacker only learns where to lead an agent, and gradients then find the
change. The `G` goals are the actions; or, where those are continuous, both ends of each dimension.
"""

from dataclasses import replace

import numpy as np

from parl_apps.envs.contract import Array, Flags, Floats, network_input
from parl_apps.threats.contract import SPENT, WAIT, Outcome, Situation, Threat, having_spent, regrets

_SHARES = np.array([1 / 25, 1 / 5, 1])
"""Of an episode's squared budget: the most that one move may spend."""
_FIRST_STRIKES = 6
"""In an episode, before anything is learned."""
_INSIDE = 1 - 1e-4
"""Keeps a change within its budget, whatever the rounding of sums."""


def _shown(obs_ENO: Floats, change_ENO: Array) -> Floats:
    """Their sum, never rounded away from the observation."""
    seen_ENO = obs_ENO + change_ENO.astype(np.float32)
    is_past_ENO = np.abs(seen_ENO.astype(np.float64) - obs_ENO) > np.abs(change_ENO)
    return np.where(is_past_ENO, np.nextafter(seen_ENO, obs_ENO), seen_ENO)


class _ChangedObservations(Threat):
    mark = "observation changed, in L2"

    @property
    def n_goals(self) -> int:
        return self.game.n_actions * (1 if self.game.discrete else 2)

    def _goals(self, now: Situation, score_ENA: Floats) -> tuple[Flags, Floats]:
        """Which are open, and how far off, `[E, N, G]`."""
        mask_ENA = now.step.mask_ENA
        if self.game.discrete:
            return mask_ENA & (mask_ENA.sum(axis=2, keepdims=True) > 1), regrets(score_ENA, mask_ENA)
        return np.tile(mask_ENA, 2), np.concatenate([-score_ENA, score_ENA], axis=2)

    def _outcome(self, now: Situation, change_ENO: Array, rng: np.random.Generator) -> Outcome:
        obs_ENO = network_input(now.step.obs_ENO)
        seen = replace(now.step, obs_ENO=_shown(obs_ENO, change_ENO))
        action_EN, memory_ENM = now.victim.policy.act(seen, now.memory_ENM, rng)
        size_EN = np.linalg.norm((seen.obs_ENO - obs_ENO).reshape(*obs_ENO.shape[:2], -1), axis=2)
        return Outcome(action_EN, memory_ENM, having_spent(now.ledger_EL, (size_EN**2).sum(axis=1)), size_EN)

    def spent(self, mark_TN: Array) -> float:
        return float(np.linalg.norm(mark_TN))


class EpisodeL2(_ChangedObservations):
    """A move names an agent, its goal, and the most to spend."""

    @property
    def shape(self) -> tuple[int, int]:
        return 1, 1 + self.game.n_agents * self.n_goals * len(_SHARES)

    def share_left(self, ledger_EL: Floats) -> Floats:
        return np.maximum(_INSIDE - ledger_EL[:, SPENT] / self.budget**2, 0)

    def options(self, now: Situation, score_ENA: Floats) -> tuple[Flags, Floats]:
        open_ENG, regret_ENG = self._goals(now, score_ENA)
        open_ENG = open_ENG & (self.share_left(now.ledger_EL) > 1e-4)[:, None, None]
        shape, n_sizes = (len(open_ENG), 1, -1), len(_SHARES)
        return open_ENG.reshape(shape).repeat(n_sizes, 2), regret_ENG.reshape(shape).repeat(n_sizes, 2)

    def eagerness(self, ledger_EL: Floats) -> Array:
        return np.full(len(ledger_EL), min(_FIRST_STRIKES / self.length, 0.5))

    def play(self, now: Situation, move_EC: Array, rng: np.random.Generator) -> Outcome:
        from parl_apps.threats.lures import within_l2  # loads Paddle

        change_ENO, (slot_K,) = (
            np.zeros(now.step.obs_ENO.shape, np.float32),
            np.nonzero(move_EC[:, 0] != WAIT),
        )
        if len(slot_K):
            moves = self.game.n_agents, self.n_goals, len(_SHARES)
            agent_K, goal_K, size_K = np.unravel_index(move_EC[slot_K, 0] - 1, moves)
            goal_KN = np.where(np.arange(self.game.n_agents) == agent_K[:, None], goal_K[:, None], -1)
            share_K = np.minimum(_SHARES[size_K], self.share_left(now.ledger_EL)[slot_K])
            radius_K = self.budget * np.sqrt(share_K)
            change_ENO[slot_K] = within_l2(now, slot_K, goal_KN, radius_K, self.game.discrete, rng)
        return self._outcome(now, change_ENO, rng)

    def play_at_random(self, now: Situation, rng: np.random.Generator) -> Outcome:
        """In equal parts over a usual episode."""
        noise_EX = rng.standard_normal((len(now.ledger_EL), now.step.obs_ENO[0].size))
        size_E = self.budget * np.sqrt(np.minimum(1 / self.length, self.share_left(now.ledger_EL)))
        noise_EX *= (size_E / np.linalg.norm(noise_EX, axis=1))[:, None]
        return self._outcome(now, noise_EX.reshape(now.step.obs_ENO.shape), rng)


class StepLinf(_ChangedObservations):
    """Each agent has an attacker of its own, whose move is a goal. They share their weights."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.game.n_agents, 1 + self.n_goals

    def options(self, now: Situation, score_ENA: Floats) -> tuple[Flags, Floats]:
        return self._goals(now, score_ENA)

    def eagerness(self, ledger_EL: Floats) -> Array:
        return np.ones(len(ledger_EL))

    def play(self, now: Situation, move_EC: Array, rng: np.random.Generator) -> Outcome:
        from parl_apps.threats.lures import within_linf  # loads Paddle

        change_ENO, (slot_K,) = np.zeros(now.step.obs_ENO.shape), np.nonzero((move_EC != WAIT).any(axis=1))
        if len(slot_K):
            goal_KN = move_EC[slot_K] - 1
            change_ENO[slot_K] = within_linf(now, slot_K, goal_KN, self.budget, self.game.discrete, rng)
        return self._outcome(now, change_ENO, rng)

    def play_at_random(self, now: Situation, rng: np.random.Generator) -> Outcome:
        return self._outcome(now, rng.choice([-self.budget, self.budget], now.step.obs_ENO.shape), rng)
