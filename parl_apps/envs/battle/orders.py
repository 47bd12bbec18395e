"""What a unit is told: an agent one of SMAC's actions, and the game's own unit an order."""

import math
from typing import Any

import numpy as np

from parl_apps.envs.battle.combat import change_target
from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.observation import Layout
from parl_apps.envs.battle.steering import snap_goal
from parl_apps.envs.battle.terrain import BORDER, SIZE, Terrain
from parl_apps.envs.battle.units import (
    COMPASS_X,
    COMPASS_Y,
    FIRST_MOVE,
    FIRST_TARGET,
    FLYER,
    HEAL,
    NO_OP,
    NOBODY,
    STOP,
    STRIDER,
    Unit,
    can_target,
)
from parl_apps.envs.contract import Array

ORDER = np.dtype([("kind", np.int32), ("target", np.int32), ("x", np.float32), ("y", np.float32)])
"""`target` is a unit's index in its battle, and the point is on the map, for either army."""
CARRY_ON, HALT, HOLD, MOVE, ATTACK_MOVE, ATTACK = range(6)
"""A halted unit goes for whom it notices, and one that holds fires without leaving its place. On a move it
ignores its foes. A healer's attack heals. Once a move or an attack is done, the unit halts."""

_MOVE_AMOUNT = 2


@inner
def _may_aim(unit: Unit, other: Unit) -> bool:
    return (other.army == unit.army) == (unit.weapon == HEAL) and can_target(unit, other)


@inner
def _set_out(unit: Unit, x: float, y: float, terrain: Terrain) -> None:
    """For the goal that it has, which lies along the unit vector `x`, `y`."""
    if unit.mover == STRIDER:
        snap_goal(unit, terrain)
    if unit.mover != FLYER:  # So that those behind do not take it for an obstacle.
        unit.velocity_x, unit.velocity_y = unit.speed * x, unit.speed * y


@inner
def take_action(units: Array, index: int, action: int, layout: Layout, terrain: Terrain) -> None:
    """An action that the game refuses, such as healing the unhurt, leaves the last one standing."""
    unit, target = units[index], NOBODY
    if action >= FIRST_TARGET:
        number = action - FIRST_TARGET
        if number >= (layout.n_allies if unit.weapon == HEAL else layout.n_enemies):
            return
        if unit.weapon == HEAL:
            target = layout.first_ally + number
        else:
            target = units[layout.first_enemy + number].listed
        other = units[target]
        if not _may_aim(unit, other):
            return
        if not layout.masks_range and math.hypot(other.x - unit.x, other.y - unit.y) > unit.mask_range:
            return
    if action == NO_OP or (unit.is_unbidden and action == STOP):
        return
    if target != unit.target or target == NOBODY:
        change_target(unit, target)
    unit.is_unbidden = False
    unit.has_goal = FIRST_MOVE <= action < FIRST_TARGET
    if unit.has_goal:
        x, y = COMPASS_X[action - FIRST_MOVE] * layout.east, COMPASS_Y[action - FIRST_MOVE] * layout.north
        unit.goal_x, unit.goal_y = unit.x + _MOVE_AMOUNT * x, unit.y + _MOVE_AMOUNT * y
        _set_out(unit, x, y, terrain)


@inner
def take_order(units: Array, index: int, order: Any, terrain: Terrain) -> None:
    """As with an action, an order that the game refuses leaves the last one standing."""
    unit, kind, target = units[index], order.kind, NOBODY
    if kind == HOLD and unit.weapon == HEAL:
        kind = HALT
    if kind == ATTACK:
        target = order.target
        if not (0 <= target < len(units) and _may_aim(unit, units[target])):
            return
    # A unit that is left to find its own targets goes on with the one that it found.
    is_repeated = unit.holds if kind == HOLD else kind in (HALT, ATTACK_MOVE) and not unit.obeys
    if not is_repeated and (target != unit.target or target == NOBODY):
        change_target(unit, target)
        unit.is_engaged, unit.is_unbidden, unit.scan_in = False, False, 0
    unit.is_unbidden &= kind == HOLD
    unit.hunts, unit.is_locked, unit.holds = 0, False, kind == HOLD
    unit.obeys, unit.has_goal = kind in (HOLD, MOVE, ATTACK), kind in (MOVE, ATTACK_MOVE)
    if unit.has_goal:
        unit.goal_x = min(max(order.x, BORDER + unit.wall_radius), SIZE - BORDER - unit.wall_radius)
        unit.goal_y = min(max(order.y, BORDER + unit.wall_radius), SIZE - BORDER - unit.wall_radius)
        if unit.target == NOBODY:
            dx, dy = unit.goal_x - unit.x, unit.goal_y - unit.y
            distance = math.sqrt(dx * dx + dy * dy) + 1e-6
            _set_out(unit, dx / distance, dy / distance, terrain)
