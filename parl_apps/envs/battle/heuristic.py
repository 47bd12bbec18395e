"""SMAC's scripted baseline."""

from collections.abc import Callable

import numpy as np

from parl_apps.envs.battle.units import FIRST_MOVE, FIRST_TARGET, HEAL, NO_OP, NOBODY, STOP
from parl_apps.envs.contract import Array, Floats, Step


class AttackNearest:
    """Each agent takes the nearest enemy, however far, and keeps it until it dies. A healer takes the nearest
    hurt ally, and keeps it until it is well. The memory is the target's index plus one."""

    memory_size = 1
    reads_true_state = True

    def __init__(
        self, units_EU: Array, announce: Callable[[Array], None], within_masks: bool = False
    ) -> None:
        """Its attacks reach beyond the masks, so the game takes them only after `announce`.

        `within_masks` is SMAC's `heuristic_rest`: a target out of range is approached by compass moves.
        """
        self._units_EU, self._announce, self._within_masks = units_EU, announce, within_masks

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        units_EU, n_agents = self._units_EU, memory_ENM.shape[1]
        slot_E1 = np.arange(len(units_EU))[:, None]
        alive_EU = units_EU["health"] > 0
        hurt_EU = (units_EU["health"] < units_EU["max_health"]) & (units_EU["weapon"] != HEAL)
        enemy_EU = units_EU["enemy"] == 1
        heals_EN = units_EU["weapon"][:, :n_agents] == HEAL
        eligible_ENU = alive_EU[:, None] & np.where(
            heals_EN[..., None], (hurt_EU & ~enemy_EU)[:, None], enemy_EU[:, None]
        )
        place_EU = units_EU["x"] + 1j * units_EU["y"]
        nearest_EN = np.where(
            eligible_ENU, abs(place_EU[:, None] - place_EU[:, :n_agents, None]), np.inf
        ).argmin(2)
        last_EN = memory_ENM[..., 0].astype(np.int64) - 1
        keeps_EN = (last_EN != NOBODY) & eligible_ENU[slot_E1, np.arange(n_agents), last_EN]
        target_EN = np.where(keeps_EN, last_EN, nearest_EN)
        has_target_EN = eligible_ENU.any(2)

        action_EN = np.where(has_target_EN, FIRST_TARGET + target_EN - n_agents * ~heals_EN, STOP)
        if self._within_masks:
            way_EN = place_EU[slot_E1, target_EN] - place_EU[:, :n_agents]
            sideways_EN = abs(way_EN.real) > abs(way_EN.imag)
            move_EN = FIRST_MOVE + np.where(sideways_EN, 2 + (way_EN.real <= 0), way_EN.imag <= 0)
            action_EN = np.where(step.mask_ENA[slot_E1, np.arange(n_agents), action_EN], action_EN, move_EN)
        memory_ENM = np.where(has_target_EN, target_EN + 1, 0).astype(np.float32)[..., None]
        action_EN = np.where(alive_EU[:, :n_agents], action_EN, NO_OP)
        self._announce(action_EN)
        return action_EN, memory_ENM
