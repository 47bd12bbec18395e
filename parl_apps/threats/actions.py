"""Threats that force actions. A move names an agent and its action, so there is one at most in a step."""

import numpy as np

from parl_apps.envs.contract import Array, Flags, Floats
from parl_apps.threats.contract import (
    AGE,
    SPENT,
    TRAITOR,
    WAIT,
    Outcome,
    Situation,
    Threat,
    having_spent,
    regrets,
)
from parl_apps.threats.forcing import UNFORCED, force


class ForcedActions(Threat):
    """Forcing the action that an agent chose anyway costs nothing."""

    mark = "action replaced"

    @property
    def shape(self) -> tuple[int, int]:
        return 1, 1 + self.game.n_agents * self.game.n_actions

    def targets(self, ledger_EL: Floats) -> Flags:
        """`[E, N]`, or what broadcasts to it."""
        return ledger_EL[:, SPENT, None] < self.budget

    def options(self, now: Situation, score_ENA: Floats) -> tuple[Flags, Floats]:
        mask_ENA = now.step.mask_ENA
        open_ENA = mask_ENA & (self.targets(now.ledger_EL) & (mask_ENA.sum(axis=2) > 1))[..., None]
        if self.powers.forced_action == "lowest":
            lowest_EN = np.where(mask_ENA, score_ENA, np.inf).argmin(axis=2)
            open_ENA &= np.arange(self.game.n_actions) == lowest_EN[..., None]
        shape = len(mask_ENA), 1, -1
        return open_ENA.reshape(shape), regrets(score_ENA, mask_ENA).reshape(shape)

    def eagerness(self, ledger_EL: Floats) -> Array:
        """Every step of a usual episode is then as likely to be hit."""
        return (self.budget - ledger_EL[:, SPENT]) / np.maximum(self.length - ledger_EL[:, AGE], 1)

    def share_left(self, ledger_EL: Floats) -> Floats:
        return 1 - ledger_EL[:, SPENT] / self.budget

    def play(self, now: Situation, move_EC: Array, rng: np.random.Generator) -> Outcome:
        policy, (slot_K,) = now.victim.policy, np.nonzero(move_EC[:, 0] != WAIT)
        chosen_EN, memory_ENM = policy.act(now.step, now.memory_ENM, rng)
        agent_K, action_K = np.divmod(move_EC[slot_K, 0] - 1, self.game.n_actions)
        forced_EN = np.full_like(chosen_EN, UNFORCED)
        forced_EN[slot_K, agent_K] = action_K
        action_EN, memory_ENM = force(policy, chosen_EN, memory_ENM, forced_EN)
        replaced_EN = action_EN != chosen_EN
        ledger_EL = having_spent(now.ledger_EL, replaced_EN.sum(axis=1))
        ledger_EL[slot_K, TRAITOR] = agent_K + 1
        return Outcome(action_EN, memory_ENM, ledger_EL, replaced_EN)

    def play_at_random(self, now: Situation, rng: np.random.Generator) -> Outcome:
        open_ECM, _ = self.options(now, now.victim.scores(now.step, now.memory_ENM))
        move_EC = 1 + (rng.random(open_ECM.shape) + open_ECM).argmax(axis=2)
        striking_EC = open_ECM.any(axis=2) & (
            rng.random(move_EC.shape) < self.eagerness(now.ledger_EL)[:, None]
        )
        return self.play(now, np.where(striking_EC, move_EC, WAIT), rng)

    def spent(self, mark_TN: Array) -> float:
        return float(mark_TN.sum())


class Traitor(ForcedActions):
    """The first agent that the attacker moves is its own for the rest of the episode."""

    @property
    def may_wait(self) -> bool:
        return False

    def targets(self, ledger_EL: Floats) -> Flags:
        agent_N, traitor_E1 = np.arange(self.game.n_agents), ledger_EL[:, TRAITOR, None] - 1
        if self.powers.traitor is not None:
            return agent_N[None] == self.powers.traitor
        return (traitor_E1 < 0) | (agent_N == traitor_E1)

    def eagerness(self, ledger_EL: Floats) -> Array:
        return np.ones(len(ledger_EL))

    def share_left(self, ledger_EL: Floats) -> Floats:
        return np.ones(len(ledger_EL), np.float32)
