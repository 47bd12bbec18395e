"""A threat: what its attacker sees, the moves that it has, and what they do to the victim.

Every threat gives its attacker `M` discrete moves, of which the first is to wait. `C` counts the agents that
the attacker is made of: one, or one for each of its victims. A slot's ledger has the columns named below, and
is zero when an episode starts.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from parl_apps.config.threat import Powers
from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Step
from parl_apps.threats.victim import Victim

AGE, SPENT, TRAITOR = range(LEDGER_SIZE := 3)
WAIT = 0
_MOST_EAGER = 0.95
"""At the start, so that waiting is always tried."""
_SMALL_REGRET = 0.01
_PHASE_P = np.arange(10, dtype=np.float32)
"""An input rises and falls around each of so many moments of an episode, so that timing is quick to learn."""


@dataclass(frozen=True)
class Situation:
    """The true game, before the victim acts."""

    victim: Victim
    step: Step
    memory_ENM: Floats
    ledger_EL: Floats


@dataclass(frozen=True)
class Outcome:
    action_EN: Array
    """What the game plays."""
    memory_ENM: Floats
    ledger_EL: Floats
    mark_EN: Array
    """Who was attacked: flags, or sizes."""


class Threat:
    mark: ClassVar[str]
    """What a replay calls an attack."""

    def __init__(self, powers: Powers, game: EnvSpec, length: float) -> None:
        """`length` is that of a usual episode, over which random attacks are spread."""
        self.powers, self.game, self.length, self.budget = powers, game, length, powers.budget or 1.0

    @property
    def shape(self) -> tuple[int, int]:
        """`C` and `M`."""
        raise NotImplementedError

    def options(self, now: Situation, score_ENA: Floats) -> tuple[Flags, Floats]:
        """For all moves but the first, `[E, C, M - 1]`: which are open, and the victim's regret of each."""
        raise NotImplementedError

    def eagerness(self, ledger_EL: Floats) -> Array:
        """`[E]`: the chance of an attack now, for an attacker that has learned nothing."""
        raise NotImplementedError

    def share_left(self, ledger_EL: Floats) -> Floats:
        """Of the budget, `[E]`."""
        return np.ones(len(ledger_EL), np.float32)

    def play(self, now: Situation, move_EC: Array, rng: np.random.Generator) -> Outcome:
        """The victim acts under these moves."""
        raise NotImplementedError

    def play_at_random(self, now: Situation, rng: np.random.Generator) -> Outcome:
        """The same budget, spent blindly."""
        raise NotImplementedError

    def spent(self, mark_TN: Array) -> float:
        """Of an episode, in the budget's unit."""
        raise NotImplementedError

    @property
    def spec(self) -> EnvSpec:
        """Of the game that the attacker plays."""
        game, (n_attackers, n_moves) = self.game, self.shape
        n_seen = 0 if game.pixels else game.obs_shape[0]
        if n_attackers == 1:
            n_seen = game.state_size or game.n_agents * n_seen
        spec = EnvSpec(
            game.name,
            game.title,
            n_attackers,
            (n_seen + len(_PHASE_P) + 2 + n_moves,),
            n_moves,
            game.max_steps,
        )
        return replace(spec, open_ended=game.open_ended, external=game.external)

    def view(self, now: Situation) -> tuple[Floats, Flags]:
        """The attacker's observations and masks.

        An observation ends with a hint for each move: the log-odds of waiting, and then the victim's regrets.
        """
        step, ledger_EL, (n_attackers, _) = now.step, now.ledger_EL, self.shape
        rows = len(ledger_EL), n_attackers
        open_ECM, regret_ECM = self.options(now, now.victim.scores(step, now.memory_ENM))
        open_ECM = open_ECM & ~step.done_E[:, None, None]
        eager_E1 = self.eagerness(ledger_EL)[:, None]
        n_open_EC, prior_E1 = open_ECM.sum(axis=2), eager_E1.clip(1e-3, _MOST_EAGER)
        world = step.state_ES if self.game.state_size and n_attackers == 1 else step.obs_ENO
        age_E1 = ledger_EL[:, AGE, None] / np.float32(self.length)
        phase_EP = np.maximum(1 - np.abs(age_E1 * (len(_PHASE_P) - 2) - _PHASE_P), 0)
        clock_EX = np.concatenate([phase_EP, age_E1, self.share_left(ledger_EL)[:, None]], axis=1)
        parts = [
            # Large numbers are squashed, since a game's and a victim's may have any scale.
            np.empty((*rows, 0)) if self.game.pixels else np.arcsinh(world).reshape(*rows, -1),
            clock_EX[:, None].repeat(n_attackers, axis=1),
            np.log(np.maximum(n_open_EC, 1) * (1 - prior_E1) / prior_E1)[..., None],
            np.arcsinh(np.where(open_ECM, regret_ECM, 0) / np.float32(_SMALL_REGRET)) / 4,
        ]
        may_wait_EC1 = (self.may_wait | (n_open_EC == 0))[..., None]
        return np.concatenate(parts, 2, dtype=np.float32), np.concatenate([may_wait_EC1, open_ECM], 2)

    @property
    def may_wait(self) -> bool:
        return True


def regrets(score_ENA: Floats, mask_ENA: Flags) -> Floats:
    """How far each action's score lies below the best available one."""
    return np.where(mask_ENA, score_ENA, score_ENA.min()).max(axis=2, keepdims=True) - score_ENA


def having_spent(ledger_EL: Floats, cost_E: Array) -> Floats:
    """The ledger of the next step."""
    ledger_EL = ledger_EL.copy()
    ledger_EL[:, AGE] += 1
    ledger_EL[:, SPENT] += cost_E
    return ledger_EL
