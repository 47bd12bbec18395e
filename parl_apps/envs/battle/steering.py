"""How a walker chooses its next stride: round cliffs by waypoints, and round units by sight."""

import math

import numpy as np

from parl_apps.envs.battle.compiled import inner, lowest_bit
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.ground import Ground, within
from parl_apps.envs.battle.movement import gives_way, turn_towards
from parl_apps.envs.battle.terrain import BORDER, SIZE, STRAIGHT, Terrain
from parl_apps.envs.battle.units import (
    COMPASS_X,
    COMPASS_Y,
    NOBODY,
    SQUEEZE,
    WALKER,
    Battle,
    Unit,
    roll,
)
from parl_apps.envs.contract import Array

PLAN_LOOPS = 2
"""Strides are chosen once in this many loops: that is the dearest work."""
_STUCK_MEMORY = 9
_SNAP_CELLS = 3
_NO_WAY = -9.0
_OBSTACLE, _FRIEND = 1, 2
"""What can lie on a walker's heading, as bits: something to get round, or a friend who crosses its way."""


@inner
def _way_round(
    blockers_U4: Array, n_blockers: int, x: float, y: float, side: int
) -> tuple[float, float, float]:
    """Swing a heading to the left (`side` 1) or right (-1) until it passes every blocker.

    Gives the new heading and the cosine of the swing, or `_NO_WAY`.
    """
    new_x, new_y = x, y
    for _ in range(4):
        swung = False
        for blocker in range(n_blockers):
            to_x, to_y, cos = blockers_U4[blocker, 0], blockers_U4[blocker, 1], blockers_U4[blocker, 2]
            if to_x * new_x + to_y * new_y > cos + 1e-4:
                sin = side * blockers_U4[blocker, 3]
                new_x, new_y = to_x * cos - to_y * sin, to_x * sin + to_y * cos
                swung = True
        if not swung:
            return new_x, new_y, new_x * x + new_y * y
    return x, y, _NO_WAY


@inner
def _ground_at(unit: Unit, x: float, y: float, terrain: Terrain) -> int:
    """The cell to walk to. A target that stands on a cliff is sought on the side that it is nearer to."""
    cell, nearest = int(x) * SIZE + int(y), 1.0
    for side in range(0 if terrain.standable_LXY[unit.mover, int(x), int(y)] else 4):
        cell_x, cell_y = int(x) + int(COMPASS_X[side]), int(y) + int(COMPASS_Y[side])
        to_edge = (cell_x + 0.5 - x) * COMPASS_X[side] + (cell_y + 0.5 - y) * COMPASS_Y[side] - 0.5
        if to_edge < nearest and terrain.standable_LXY[unit.mover, cell_x, cell_y]:
            cell, nearest = cell_x * SIZE + cell_y, to_edge
    return cell


@inner
def snap_goal(unit: Unit, terrain: Terrain) -> None:
    """A strider can cross a cliff, but is sent to the nearest point where a walker could stand."""
    x, y, room, nearest = unit.goal_x, unit.goal_y, unit.wall_radius, 1e9
    open_XY = terrain.standable_LXY[WALKER]
    for cell_x in range(max(int(x) - _SNAP_CELLS, BORDER), min(int(x) + _SNAP_CELLS + 1, SIZE - BORDER)):
        for cell_y in range(max(int(y) - _SNAP_CELLS, BORDER), min(int(y) + _SNAP_CELLS + 1, SIZE - BORDER)):
            west, east = room * (not open_XY[cell_x - 1, cell_y]), room * (not open_XY[cell_x + 1, cell_y])
            south, north = room * (not open_XY[cell_x, cell_y - 1]), room * (not open_XY[cell_x, cell_y + 1])
            at_x = min(max(x, cell_x + west), cell_x + 1 - east)
            at_y = min(max(y, cell_y + south), cell_y + 1 - north)
            if open_XY[cell_x, cell_y] and (at_x - x) ** 2 + (at_y - y) ** 2 < nearest:
                nearest, unit.goal_x, unit.goal_y = (at_x - x) ** 2 + (at_y - y) ** 2, at_x, at_y


@inner
def _gather_near(unit: Unit, n_units: int, ground: Ground, fitted: Fitted) -> None:
    """List the units that a walker may touch, or steer round, before it next looks."""
    sight = max(fitted.look_ahead, fitted.look_ahead_moving) if unit.wary else fitted.friend_sight
    horizon = np.float32(unit.radius - SQUEEZE + max(sight, (PLAN_LOOPS + 1) * unit.speed))
    walks, n_near = np.uint8(unit.mover == WALKER), 0
    for turn in range(2):
        # Agents list their own army first, and others their foes.
        army = unit.army ^ unit.is_agent ^ turn ^ 1
        first, end = army * ground.n_first, n_units if army else ground.n_first
        bits = within(unit, horizon, first, end, ground) & ground.living_22[army, walks]
        bits &= ~(unit.bit * np.uint64(army == unit.army))
        while bits:
            ground.near_UU[unit.index, n_near] = first + lowest_bit(bits)
            n_near += 1
            bits &= bits - np.uint64(1)
    unit.n_near = n_near


@inner
def _find_blockers(
    units: Array, unit: Unit, x: float, y: float, distance: float, ground: Ground, fitted: Fitted
) -> tuple[int, int]:
    """Gives how many units the walker heeds, and which kinds of them lie on its heading.

    Each has a row of `blockers_U4`: its direction, and the cosine and sine of the angle that it covers.
    """
    n_blockers, blocked, blockers_U4 = 0, 0, ground.blockers_U4
    for near in range(unit.n_near):
        other = units[ground.near_UU[unit.index, near]]
        dx, dy, contact = other.x - unit.x, other.y - unit.y, unit.radius + other.radius - SQUEEZE
        sight, berth, kind = fitted.look_ahead if unit.wary else fitted.glance, 0.0, _OBSTACLE
        if other.velocity_x != 0 or other.velocity_y != 0:
            along = other.velocity_x * x + other.velocity_y * y
            if other.army == unit.army and along < fitted.crossing * unit.speed:
                sight, berth, kind = fitted.friend_sight, -fitted.brush * contact, _FRIEND
                dx, dy = dx + fitted.lead_loops * other.velocity_x, dy + fitted.lead_loops * other.velocity_y
            elif unit.wary and along <= fitted.head_on * unit.speed:
                sight, berth = fitted.look_ahead_moving, fitted.berth
            else:
                continue
        apart = math.sqrt(dx * dx + dy * dy) + 1e-6
        if apart - contact > min(distance, sight) or other.index == unit.target or gives_way(other, unit):
            continue
        sin = min((contact + berth) / apart, 1.0)
        cos = math.sqrt(1 - sin * sin)
        blockers_U4[n_blockers, 0], blockers_U4[n_blockers, 1] = dx / apart, dy / apart
        blockers_U4[n_blockers, 2], blockers_U4[n_blockers, 3] = cos, sin
        n_blockers += 1
        blocked |= kind * (dx * x + dy * y > (cos + 1e-4) * apart)
    return n_blockers, blocked


@inner
def walk(
    units: Array,
    index: int,
    to_x: float,
    to_y: float,
    terrain: Terrain,
    ground: Ground,
    battle: Battle,
    fitted: Fitted,
) -> None:
    """Choose a stride towards a point."""
    unit, blockers_U4 = units[index], ground.blockers_U4
    if terrain.has_detours and (not unit.is_agent or unit.target != NOBODY):
        source, goal = int(unit.x) * SIZE + int(unit.y), _ground_at(unit, to_x, to_y, terrain)
        waypoint = terrain.waypoint_LCC[unit.mover, source, goal]
        if waypoint != STRAIGHT:
            to_x, to_y = waypoint // SIZE + 0.5, waypoint % SIZE + 0.5
    x, y = to_x - unit.x, to_y - unit.y
    distance = math.sqrt(x * x + y * y) + 1e-6
    x, y, stride = x / distance, y / distance, min(unit.speed, distance / PLAN_LOOPS)

    _gather_near(unit, len(units), ground, fitted)
    n_blockers, blocked = _find_blockers(units, unit, x, y, distance, ground, fitted)
    if blocked:
        left_x, left_y, left = _way_round(blockers_U4, n_blockers, x, y, 1)
        right_x, right_y, right = _way_round(blockers_U4, n_blockers, x, y, -1)
        is_stuck = unit.stuck > fitted.stuck_loops
        unit.stuck = min(unit.stuck + PLAN_LOOPS, int(fitted.stuck_loops) + _STUCK_MEMORY)
        if max(left, right) > (fitted.widest_detour if unit.wary or is_stuck else fitted.widest_slide):
            bias = fitted.keep_right if blocked == _FRIEND else 1e-3
            unit.detour = 1 if left + unit.detour * is_stuck > right + bias * unit.hand else -1
            x, y, cos = (left_x, left_y, left) if unit.detour == 1 else (right_x, right_y, right)
            stride *= 1 - fitted.detour_drag * (1 - max(cos, 0.0))
            if not unit.wary and roll(battle) < fitted.wary_of_standing:
                unit.wary = int(fitted.wary_loops)
    else:
        unit.stuck = max(unit.stuck - PLAN_LOOPS, 0)
    for _ in range(PLAN_LOOPS):
        turn_towards(unit, x, y)
    unit.stride_x, unit.stride_y, unit.moves = x * stride, y * stride, True
