"""A battle of SMAClite's as SMAC would show and judge it. Nothing here imports SMAClite.

Its vectors have SMAC's layout, but it numbers units in order of creation and gives both armies the same type
bits. `N` counts agents, `M` enemies, `U` either, and `B` type bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from parl_apps.envs.battle.units import FIRST_TARGET
from parl_apps.envs.contract import Array

HEALER = "medivac"
_N_MOVES = 4


class Placed(NamedTuple):
    """A unit at the start of a battle."""

    kind: str
    x: float
    y: float


def agent_order(agents: Sequence[Placed]) -> list[int]:
    """SMAC numbers agents by type, then x, then y, and its maps' types are in the order of their names."""
    return sorted(range(len(agents)), key=agents.__getitem__)


def enemy_order(enemies: Sequence[Placed], listed: Sequence[Placed]) -> list[int]:
    """For each of `listed`, the enemy of its type that stands for it, with the least distance over all."""
    if sorted(unit.kind for unit in enemies) != sorted(unit.kind for unit in listed):
        raise ValueError("the two games give this map different enemies")
    cost_MM = [
        [(a.x - b.x) ** 2 + (a.y - b.y) ** 2 if a.kind == b.kind else np.inf for b in enemies] for a in listed
    ]
    return linear_sum_assignment(cost_MM)[1].tolist()


def has_won(agents: Sequence[str], enemies: Sequence[str]) -> bool | None:
    """From the types of the living; None while the battle goes on.

    SMAClite wants the medivac killed too, and calls it a win if both armies die.
    """
    if set(agents) <= {HEALER}:
        return False
    return True if set(enemies) <= {HEALER} else None


def _rearranged(rows_UF: Array, order_U: Sequence[int], bit_B: Sequence[int]) -> Array:
    first_bit = rows_UF.shape[1] - len(bit_B)
    return rows_UF[list(order_U)][:, [*range(first_bit), *(first_bit + bit for bit in bit_B)]]


@dataclass(frozen=True)
class View:
    """Each list holds SMAClite's numbers, in SMAC's order."""

    agent_N: Sequence[int]
    enemy_M: Sequence[int]
    ally_bit_B: Sequence[int]
    enemy_bit_B: Sequence[int]
    heals_N: Sequence[bool]
    enemy_row: int
    """How many numbers an observation has for one enemy."""
    ally_row: int

    def _actions(self, agent: int, n_actions: int) -> list[int]:
        """SMAClite's number for each of that agent's actions. A healer's targets are agents."""
        targets = self.agent_N if self.heals_N[agent] else self.enemy_M
        aimed = [FIRST_TARGET + target for target in targets]
        return [*range(FIRST_TARGET), *aimed, *range(FIRST_TARGET + len(aimed), n_actions)]

    def masks(self, mask_NA: Array) -> Array:
        n_actions = mask_NA.shape[1]
        return np.array(
            [mask_NA[its, self._actions(n, n_actions)] for n, its in enumerate(self.agent_N)], bool
        )

    def observations(self, obs_NO: Array, mask_NA: Array) -> Array:
        n_enemies, n_others = len(self.enemy_M), len(self.agent_N) - 1
        ends = np.cumsum([_N_MOVES, n_enemies * self.enemy_row, n_others * self.ally_row])
        shown = []
        for its, mask_A in zip(self.agent_N, self.masks(mask_NA), strict=True):
            moves, enemies, allies, own = np.split(obs_NO[its], ends)
            enemies = _rearranged(enemies.reshape(n_enemies, self.enemy_row), self.enemy_M, self.enemy_bit_B)
            # A row that is seen opens with the mask of its action, which for a healer is aimed at an agent.
            enemies[:, 0] = mask_A[FIRST_TARGET:][:n_enemies] & enemies.any(axis=1)
            others = [other - (other > its) for other in self.agent_N if other != its]
            allies = _rearranged(allies.reshape(n_others, self.ally_row), others, self.ally_bit_B)
            own = _rearranged(own[None], [0], self.ally_bit_B)
            shown.append(np.concatenate([moves, enemies, allies, own], axis=None))
        return np.array(shown)

    def orders(self, action_N: Array) -> list[int]:
        """The team's actions as SMAClite takes them."""
        orders = {its: self._actions(n, 0)[action_N[n]] for n, its in enumerate(self.agent_N)}
        return [orders[its] for its in sorted(orders)]
