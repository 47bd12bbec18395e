"""SMAC's scripted baseline."""

import numpy as np

from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.units import FIRST_MOVE, FIRST_TARGET, HEAL, NO_OP, NOBODY, STOP
from parl_apps.envs.contract import Array, Floats, Step


class AttackNearest:
    """Each agent takes the nearest enemy, however far, and keeps it until it dies. A healer takes the nearest
    hurt ally, and keeps it until it is well. The memory is the target's place, allies first, plus one."""

    memory_size = 1
    reads_true_state = True

    def __init__(self, battles: Battles, army: int = 0, within_masks: bool = False) -> None:
        """Its attacks reach beyond the masks, so it announces them to the game.

        `within_masks` is SMAC's `heuristic_rest`: a target out of range is approached by compass moves.
        """
        self._battles, self._army, self._within_masks = battles, army, within_masks

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        layout, index_EU = self._battles.layouts[self._army], self._battles.in_view(self._army)
        n_agents, slot_E1 = layout.n_allies, np.arange(len(index_EU))[:, None]
        x_EU, y_EU, health_EU, max_health_EU, weapon_EU, range_EU = (
            self._battles.units_EU[name][slot_E1, index_EU]
            for name in ("x", "y", "health", "max_health", "weapon", "mask_range")
        )
        alive_EU, enemy_U = health_EU > 0, np.arange(index_EU.shape[1]) >= n_agents
        hurt_EU = (health_EU < max_health_EU) & (weapon_EU != HEAL)
        heals_EN = weapon_EU[:, :n_agents] == HEAL
        eligible_ENU = alive_EU[:, None] & np.where(
            heals_EN[..., None], (hurt_EU & ~enemy_U)[:, None], enemy_U
        )
        place_EU = layout.east * x_EU + 1j * layout.north * y_EU
        nearest_EN = np.where(
            eligible_ENU, abs(place_EU[:, None] - place_EU[:, :n_agents, None]), np.inf
        ).argmin(2)
        last_EN = memory_ENM[..., 0].astype(np.int64) - 1
        keeps_EN = (last_EN != NOBODY) & eligible_ENU[slot_E1, np.arange(n_agents), last_EN]
        target_EN = np.where(keeps_EN, last_EN, nearest_EN)
        has_target_EN = eligible_ENU.any(2)

        action_EN = np.where(has_target_EN, FIRST_TARGET + target_EN - n_agents * ~heals_EN, STOP)
        if self._within_masks or not layout.masks_range:
            way_EN = place_EU[slot_E1, target_EN] - place_EU[:, :n_agents]
            sideways_EN = abs(way_EN.real) > abs(way_EN.imag)
            move_EN = FIRST_MOVE + np.where(sideways_EN, 2 + (way_EN.real <= 0), way_EN.imag <= 0)
            is_taken_EN = step.mask_ENA[slot_E1, np.arange(n_agents), action_EN]
            if not layout.masks_range:  # The game then ignores an attack that is out of range.
                is_taken_EN &= ~has_target_EN | (abs(way_EN) <= range_EU[:, :n_agents])
            action_EN = np.where(is_taken_EN, action_EN, move_EN)
        memory_ENM = np.where(has_target_EN, target_EN + 1, 0).astype(np.float32)[..., None]
        action_EN = np.where(alive_EU[:, :n_agents], action_EN, NO_OP)
        self._battles.announce(self._army, action_EN)
        return action_EN, memory_ENM
