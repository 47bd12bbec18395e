"""Movement: every walker picks a heading, all move at once, then overlaps are resolved."""

import math

import numpy as np

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.terrain import BORDER, SIZE, STRAIGHT, Terrain
from parl_apps.envs.battle.units import (
    COMPASS_X,
    COMPASS_Y,
    LOOPS_PER_SECOND,
    MAX_NEAR,
    NOBODY,
    SQUEEZE,
    WALKER,
    Unit,
)
from parl_apps.envs.contract import Array

_FLYER_ACCELERATION = 2.3125 / LOOPS_PER_SECOND**2
PLAN_LOOPS = 2
"""Strides are chosen once in this many loops: that is the dearest work."""
_MAX_SHIFT = 0.31
"""Less than any unit's distance from a wall, so that no move jumps one."""
_STUCK_MEMORY = 4


@inner
def gap_between(unit: Unit, other: Unit) -> float:
    """From edge to edge."""
    dx, dy = other.x - unit.x, other.y - unit.y
    return math.sqrt(dx * dx + dy * dy) - unit.radius - other.radius


@inner
def turn_towards(unit: Unit, x: float, y: float) -> bool:
    """Turn by one loop's worth towards a unit vector; true once the unit faces that way."""
    old_x, old_y = unit.facing_x, unit.facing_y
    if old_x * x + old_y * y >= unit.turn_cos:
        unit.facing_x, unit.facing_y = x, y
        return True
    cos, sin = unit.turn_cos, unit.turn_sin if old_x * y > old_y * x else -unit.turn_sin
    unit.facing_x, unit.facing_y = old_x * cos - old_y * sin, old_x * sin + old_y * cos
    return False


@inner
def _gives_way(other: Unit, unit: Unit) -> bool:
    return other.enemy == unit.enemy and other.target == NOBODY and not other.has_goal and other.speed > 0


@inner
def _shift(unit: Unit, dx: float, dy: float, terrain: Terrain) -> None:
    """Move a little, sliding along walls."""
    clearance = unit.wall_radius - SQUEEZE
    if dx * dx + dy * dy > _MAX_SHIFT**2:
        scale = _MAX_SHIFT / math.sqrt(dx * dx + dy * dy)
        dx, dy = dx * scale, dy * scale
    x, y = unit.x + dx, unit.y + dy
    cell = int(x) * SIZE + int(y)
    for wall in range(terrain.first_wall_LC[unit.mover, cell], terrain.first_wall_LC[unit.mover, cell + 1]):
        away_x, away_y = x - terrain.walls_W4[wall, 0], y - terrain.walls_W4[wall, 1]
        wall_x, wall_y = terrain.walls_W4[wall, 2], terrain.walls_W4[wall, 3]
        along = min(max((away_x * wall_x + away_y * wall_y) / (wall_x * wall_x + wall_y * wall_y), 0.0), 1.0)
        away_x, away_y = away_x - along * wall_x, away_y - along * wall_y
        distance = math.sqrt(away_x * away_x + away_y * away_y)
        if 0 < distance < clearance:
            x += away_x * (clearance / distance - 1)
            y += away_y * (clearance / distance - 1)
    unit.x = min(max(x, BORDER + clearance), SIZE - BORDER - clearance)
    unit.y = min(max(y, BORDER + clearance), SIZE - BORDER - clearance)


@inner
def fly(unit: Unit, dx: float, dy: float, swerve: float) -> None:
    """Head for an offset. A flyer swerves quickly but changes speed slowly, and brakes to stop there."""
    distance = math.sqrt(dx * dx + dy * dy)
    speed = math.sqrt(unit.velocity_x * unit.velocity_x + unit.velocity_y * unit.velocity_y)
    wanted = min(unit.speed, math.sqrt(2 * _FLYER_ACCELERATION * distance))
    if speed > 1e-6 and dx * unit.facing_x + dy * unit.facing_y < -0.7 * distance:
        wanted = 0.0
    elif distance > 0:
        x = unit.facing_x * speed + swerve * dx / distance
        y = unit.facing_y * speed + swerve * dy / distance
        length = math.sqrt(x * x + y * y)
        unit.facing_x, unit.facing_y = x / length, y / length
    speed += min(max(wanted - speed, -_FLYER_ACCELERATION), _FLYER_ACCELERATION)
    unit.stride_x, unit.stride_y = unit.facing_x * speed, unit.facing_y * speed
    unit.moves, unit.n_near = True, 0


@inner
def _way_round(
    blockers_U4: Array, n_blockers: int, x: float, y: float, side: int
) -> tuple[float, float, float]:
    """Swing a heading to the left (`side` 1) or right (-1) until it passes every blocker.

    Gives the new heading and the cosine of the swing, which is below -1 if there is no way.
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
    return x, y, -9.0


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
def walk(
    units: Array, index: int, to_x: float, to_y: float, terrain: Terrain, blockers_U4: Array, fitted: Fitted
) -> None:
    """Choose a stride towards a point.

    `blockers_U4` is scratch space: the direction of each unit in the way, and the cosine and sine of the
    angle that it covers to either side.
    """
    unit = units[index]
    if unit.enemy or unit.target != NOBODY:
        source, goal = int(unit.x) * SIZE + int(unit.y), _ground_at(unit, to_x, to_y, terrain)
        waypoint = terrain.waypoint_LCC[unit.mover, source, goal]
        if waypoint != STRAIGHT:
            to_x, to_y = waypoint // SIZE + 0.5, waypoint % SIZE + 0.5
    x, y = to_x - unit.x, to_y - unit.y
    distance = math.sqrt(x * x + y * y) + 1e-6
    x, y = x / distance, y / distance

    # Gathered without a branch, which the processor could not predict.
    n_seen = 0
    own_x, own_y, horizon = unit.x, unit.y, np.float32(unit.radius - SQUEEZE + fitted.look_ahead)
    for other_index in range(len(units)):
        other = units[other_index]
        dx, dy, reach = other.x - own_x, other.y - own_y, horizon + other.radius
        unit.near[n_seen & (MAX_NEAR - 1)] = other_index
        n_seen += (dx * dx + dy * dy < reach * reach) & (other.health > 0) & (other_index != index)

    n_near = n_blockers = 0
    blocked = False
    for seen in range(min(n_seen, MAX_NEAR)):
        other_index = unit.near[seen]
        other = units[other_index]
        if (unit.mover == WALKER) != (other.mover == WALKER):
            continue
        dx, dy, contact = other.x - own_x, other.y - own_y, unit.radius + other.radius - SQUEEZE
        apart = math.sqrt(dx * dx + dy * dy) + 1e-6
        # It may touch before the next plan if the two close in fast enough.
        closing = max(dx * x + dy * y, 0.0) / apart * unit.speed + other.speed
        unit.near[n_near] = other_index
        n_near += apart < contact + PLAN_LOOPS * closing
        if other_index == unit.target or apart - contact > distance or _gives_way(other, unit):
            continue
        moving = other.velocity_x != 0 or other.velocity_y != 0
        passing = other.velocity_x * x + other.velocity_y * y > fitted.head_on * unit.speed
        if moving and (passing or apart > contact + fitted.look_ahead_moving):
            continue
        sin = min((contact + fitted.berth) / apart, 1.0)
        cos = math.sqrt(1 - sin * sin)
        blockers_U4[n_blockers, 0], blockers_U4[n_blockers, 1] = dx / apart, dy / apart
        blockers_U4[n_blockers, 2], blockers_U4[n_blockers, 3] = cos, sin
        n_blockers += 1
        blocked |= dx * x + dy * y > (cos + 1e-4) * apart

    stride = min(unit.speed, distance / PLAN_LOOPS)
    if not blocked:
        unit.stuck = max(unit.stuck - PLAN_LOOPS, 0)
    else:
        left_x, left_y, left = _way_round(blockers_U4, n_blockers, x, y, 1)
        right_x, right_y, right = _way_round(blockers_U4, n_blockers, x, y, -1)
        if max(left, right) > fitted.widest_detour:
            unit.stuck = min(unit.stuck + PLAN_LOOPS, int(fitted.stuck_loops) + _STUCK_MEMORY)
            habit = unit.detour if unit.stuck > fitted.stuck_loops else 0
            unit.detour = 1 if left + habit > right + 1e-3 else -1
            x, y, cos = (left_x, left_y, left) if unit.detour == 1 else (right_x, right_y, right)
            stride *= 1 - fitted.detour_drag * (1 - max(cos, 0.0))
    for _ in range(PLAN_LOOPS):
        turn_towards(unit, x, y)
    unit.stride_x, unit.stride_y = x * stride, y * stride
    unit.moves, unit.n_near = True, n_near


@inner
def move_all(units: Array, terrain: Terrain) -> None:
    """Take one loop's strides."""
    for index in range(len(units)):
        unit = units[index]
        moves = np.float32(unit.moves)
        unit.velocity_x, unit.velocity_y = unit.stride_x * moves, unit.stride_y * moves
        cell = int(unit.x + unit.velocity_x) * SIZE + int(unit.y + unit.velocity_y)
        if terrain.clear_C[cell]:
            unit.x += unit.velocity_x
            unit.y += unit.velocity_y
        elif unit.moves:
            _shift(unit, np.float64(unit.stride_x), np.float64(unit.stride_y), terrain)


@inner
def part_overlaps(units: Array, terrain: Terrain, fitted: Fitted) -> None:
    """The other unit takes up its `share` of each overlap. One that stands and fights is never pushed."""
    for turn in range(len(units)):
        unit = units[units[turn].turn_of]
        for near in range(unit.n_near * unit.moves):
            other = units[unit.near[near]]
            dx, dy, contact = unit.x - other.x, unit.y - other.y, unit.radius + other.radius - SQUEEZE
            if dx * dx + dy * dy >= contact * contact or other.health <= 0:
                continue
            overlap = contact / (math.sqrt(dx * dx + dy * dy) + 1e-6) - 1
            share = aside = 0.0
            if _gives_way(other, unit):
                share = fitted.idle_yield
                aside = fitted.sidestep if unit.velocity_x * dy < unit.velocity_y * dx else -fitted.sidestep
            elif other.moves:  # Each takes back what it walked into the other.
                own_fault = max(-unit.velocity_x * dx - unit.velocity_y * dy, 0.0) + 1e-4
                others_fault = max(other.velocity_x * dx + other.velocity_y * dy, 0.0) + 1e-4
                share = others_fault / (own_fault + others_fault)
                overlap *= fitted.firmness if other.enemy == unit.enemy else 1.0
            if share:
                push_x = -dx * overlap * share - unit.velocity_y * aside
                push_y = -dy * overlap * share + unit.velocity_x * aside
                _shift(other, push_x, push_y, terrain)
            _shift(unit, dx * overlap * (1 - share), dy * overlap * (1 - share), terrain)
