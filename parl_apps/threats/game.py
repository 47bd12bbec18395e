"""A game and its victim, wrapped as the game that the attacker plays."""

import numpy as np

from parl_apps.envs.contract import Array, BatchEnv, Flags, Restorable, Seeds, Snapshot, Step, is_rate
from parl_apps.threats.contract import LEDGER_SIZE, Situation, Threat
from parl_apps.threats.victim import Victim

_DEARLY_WON = 0.5
"""What a battle pays if it is won with the whole team dead, where a loss pays 1. Against a strong team,
losses alone are too rare to learn from."""


class AttackersGame:
    """The attacker is paid for each episode that is not won; in a game with no wins, for a low return."""

    def __init__(self, env: BatchEnv, n_envs: int, threat: Threat, victim: Victim) -> None:
        self._env, self._threat, self._victim, self.spec = env, threat, victim, threat.spec
        self.rng = np.random.default_rng(0)
        """The victim's chance. The owner gives a new one for each round."""
        self._memory_ENM = np.zeros((n_envs, env.spec.n_agents, victim.policy.memory_size), np.float32)
        self._ledger_EL = np.zeros((n_envs, LEDGER_SIZE), np.float32)
        self._view_ECO = np.zeros((n_envs, self.spec.n_agents, *self.spec.obs_shape), np.float32)
        self._mask_ECM = np.ones((n_envs, self.spec.n_agents, self.spec.n_actions), bool)

    def _now(self) -> Situation:
        return Situation(self._victim, self._step, self._memory_ENM, self._ledger_EL)

    def _seen(self, harm_E: Array | float = 0.0) -> Step:
        step, (n_envs, n_attackers, _) = self._step, self._mask_ECM.shape
        reward_EC = np.zeros((n_envs, n_attackers), np.float32) + np.reshape(harm_E, (-1, 1))
        flags = step.terminated_E, step.truncated_E, step.crashed_E
        no_state_ES = np.zeros((n_envs, 0), np.float32)
        return Step(
            self._view_ECO, no_state_ES, self._mask_ECM, reward_EC.astype(np.float32), *flags, step.measures
        )

    def _look(self, step: Step) -> None:
        self._step = step
        self._view_ECO, self._mask_ECM = self._threat.view(self._now())

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        self._step, slot_K = self._env.reset(which_E, seed_E), np.flatnonzero(which_E)
        self._memory_ENM[slot_K] = self._ledger_EL[slot_K] = 0
        step = self._step.of_slots(slot_K)
        begun = Situation(self._victim, step, self._memory_ENM[slot_K], self._ledger_EL[slot_K])
        self._view_ECO[slot_K], self._mask_ECM[slot_K] = self._threat.view(begun)
        return self._seen()

    def step(self, move_EC: Array) -> Step:
        live_E, headline = ~self._step.done_E, self._env.spec.headline
        if not live_E.any():  # A user's policy is never shown a game that is over.
            return self._seen()
        outcome = self._threat.play(self._now(), move_EC, self.rng)
        self._memory_ENM, self._ledger_EL = outcome.memory_ENM, outcome.ledger_EL
        self._look(step := self._env.step(outcome.action_EN))
        if is_rate(headline):
            fallen_E = step.measures.get("dead_allies", 0) / self._env.spec.n_agents
            harm_E = 1 - step.measures[headline] * (1 - _DEARLY_WON * fallen_E)
            return self._seen(np.where(live_E & step.done_E, harm_E, 0))
        return self._seen(-step.reward_EN.mean(axis=1))

    def close(self) -> None:
        self._env.close()


class _RestorableGame(AttackersGame):
    def snapshot(self) -> Snapshot:
        assert isinstance(self._env, Restorable)
        return self._env.snapshot() | {
            "victim_ENM": self._memory_ENM.copy(),
            "ledger_EL": self._ledger_EL.copy(),
        }

    def restore(self, snapshot: Snapshot) -> Step:
        assert isinstance(self._env, Restorable)
        snapshot = dict(snapshot)
        self._memory_ENM, self._ledger_EL = (
            snapshot.pop(name).copy() for name in ("victim_ENM", "ledger_EL")
        )
        self._look(self._env.restore(snapshot))
        return self._seen()


def attackers_game(env: BatchEnv, n_envs: int, threat: Threat, victim: Victim) -> AttackersGame:
    return (_RestorableGame if isinstance(env, Restorable) else AttackersGame)(env, n_envs, threat, victim)
