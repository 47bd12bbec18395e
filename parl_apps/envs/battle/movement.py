"""One game loop of one unit's movement: routes, steering round other units, collisions and walls."""

import math
from typing import Any

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.terrain import BORDER, SIZE, STRAIGHT, Terrain
from parl_apps.envs.battle.units import FLYER, LOOPS_PER_SECOND, NOBODY, SQUEEZE, WALKER
from parl_apps.envs.contract import Array

Unit = Any
"""One `UNIT` record."""

_TURN = math.radians(999.84 / LOOPS_PER_SECOND)
_COS_TURN, _SIN_TURN = math.cos(_TURN), math.sin(_TURN)
_FLYER_ACCELERATION = 2.3125 / LOOPS_PER_SECOND**2
LOOK_AHEAD = 1.0
DETOUR_LOYALTY = 1.0
ONCOMING = 0.0
PUSH_SHARE = 0.5
MOVER_SHARE = 0.5
FOE_SHARE = 0.5
BUSY_SHARE = 0.0
SOFT = 0.4
STEER_PAD = 0.0
INERTIA = 0.0
PULL = 0.0
DETOUR_SLOW = 0.15
TURN_STOP = 0
TURN_SPEED = 0.0
STOP_SHORT = 0
IDLE_BLOCKS = 0
FOE_AHEAD = 9.0
STUCK_LOOPS = 6
STUCK_MEMORY = 4
FOE_SOLID = 0
SIDESTEP = 0.0
COOL_SHARE = 0.1
MAX_DETOUR = -0.5
MOVER_AHEAD = 0.0


@inner
def gap_between(unit: Unit, other: Unit) -> float:
    """From edge to edge."""
    return math.sqrt((other.x - unit.x) ** 2 + (other.y - unit.y) ** 2) - unit.radius - other.radius


@inner
def turn_towards(unit: Unit, x: float, y: float) -> bool:
    """Turn by one loop's worth towards a unit vector; true once the unit faces that way."""
    if unit.facing_x * x + unit.facing_y * y >= _COS_TURN:
        unit.facing_x, unit.facing_y = x, y
        return True
    sin = _SIN_TURN if unit.facing_x * y > unit.facing_y * x else -_SIN_TURN
    old_x, old_y = unit.facing_x, unit.facing_y
    unit.facing_x, unit.facing_y = old_x * _COS_TURN - old_y * sin, old_x * sin + old_y * _COS_TURN
    return False


@inner
def collides(unit: Unit, other: Unit) -> bool:
    return (unit.mover == WALKER) == (other.mover == WALKER)


@inner
def _gives_way(other: Unit, unit: Unit) -> bool:
    """Only a friend with nothing to do can be shoved."""
    return other.enemy == unit.enemy and other.target == NOBODY and not other.has_goal and other.speed > 0


@inner
def shift(unit: Unit, dx: float, dy: float, terrain: Terrain) -> None:
    """Move a little, sliding along walls."""
    clearance = unit.wall_radius - SQUEEZE
    # A move shorter than the clearance cannot jump a wall.
    length_squared = dx * dx + dy * dy
    if length_squared > 0.09:
        scale = 0.3 / math.sqrt(length_squared)
        dx, dy = dx * scale, dy * scale
    x, y = unit.x + dx, unit.y + dy
    cell = int(x) * SIZE + int(y)
    for index in range(terrain.first_wall_LC[unit.mover, cell], terrain.first_wall_LC[unit.mover, cell + 1]):
        wall_x, wall_y = terrain.walls_W4[index, 2], terrain.walls_W4[index, 3]
        away_x, away_y = x - terrain.walls_W4[index, 0], y - terrain.walls_W4[index, 1]
        along = min(max((away_x * wall_x + away_y * wall_y) / (wall_x * wall_x + wall_y * wall_y), 0.0), 1.0)
        away_x, away_y = away_x - along * wall_x, away_y - along * wall_y
        distance = math.sqrt(away_x * away_x + away_y * away_y)
        if 0 < distance < clearance:
            x += away_x * (clearance / distance - 1)
            y += away_y * (clearance / distance - 1)
    unit.x = min(max(x, BORDER + clearance), SIZE - BORDER - clearance)
    unit.y = min(max(y, BORDER + clearance), SIZE - BORDER - clearance)


@inner
def fly(unit: Unit, to_x: float, to_y: float, terrain: Terrain) -> None:
    """Flyers gather speed slowly, and brake so as to stop at the point."""
    dx, dy = to_x - unit.x, to_y - unit.y
    distance = math.sqrt(dx * dx + dy * dy) + 1e-6
    speed = min(unit.speed, math.sqrt(2 * _FLYER_ACCELERATION * distance))
    change_x, change_y = dx / distance * speed - unit.velocity_x, dy / distance * speed - unit.velocity_y
    share = min(1.0, _FLYER_ACCELERATION / (math.sqrt(change_x * change_x + change_y * change_y) + 1e-9))
    unit.velocity_x += change_x * share
    unit.velocity_y += change_y * share
    shift(unit, unit.velocity_x, unit.velocity_y, terrain)


@inner
def _clear_heading(blockers_U4: Array, n_blockers: int, x: float, y: float, side: int) -> tuple[float, float]:
    """Swing a heading to the left (`side` 1) or right (-1) until it passes every blocker."""
    for _ in range(4):
        swung = False
        for k in range(n_blockers):
            to_x, to_y, cos = blockers_U4[k, 0], blockers_U4[k, 1], blockers_U4[k, 2]
            if to_x * x + to_y * y > cos + 1e-4:
                sin = side * blockers_U4[k, 3]
                x, y = to_x * cos - to_y * sin, to_x * sin + to_y * cos
                swung = True
        if not swung:
            return x, y
    return 0.0, 0.0


@inner
def walk(
    units: Array, index: int, to_x: float, to_y: float, terrain: Terrain, near_UU: Array, blockers_U4: Array
) -> None:
    """Take one loop's stride towards a point. The last two arguments are scratch space."""
    unit = units[index]
    if unit.mover == FLYER:
        fly(unit, to_x, to_y, terrain)
        return
    source = int(unit.x) * SIZE + int(unit.y)
    waypoint = terrain.waypoint_LCC[unit.mover, source, int(to_x) * SIZE + int(to_y)]
    if waypoint != STRAIGHT and (unit.enemy or unit.target != NOBODY):
        to_x, to_y = waypoint // SIZE + 0.5, waypoint % SIZE + 0.5
    distance = math.sqrt((to_x - unit.x) ** 2 + (to_y - unit.y) ** 2) + 1e-6
    x, y = (to_x - unit.x) / distance, (to_y - unit.y) / distance

    n_near = n_blockers = 0
    blocked = False
    for other_index in range(len(units)):
        other = units[other_index]
        dx, dy = other.x - unit.x, other.y - unit.y
        contact = unit.radius + other.radius - SQUEEZE
        if dx * dx + dy * dy > (contact + LOOK_AHEAD) ** 2:
            continue
        if other.health <= 0 or other_index == index or not collides(unit, other):
            continue
        apart = math.sqrt(dx * dx + dy * dy) + 1e-6
        if apart < contact + unit.speed + other.speed:
            near_UU[index, n_near] = other_index
            n_near += 1
        if other_index == unit.target or apart - contact > distance - STOP_SHORT * (
            unit.range + unit.radius
        ) * (unit.target != NOBODY):
            continue
        if _gives_way(other, unit) and IDLE_BLOCKS == 0:
            continue
        moving = other.velocity_x != 0 or other.velocity_y != 0
        if other.enemy != unit.enemy and FOE_SOLID > 0:
            moving = False
        if moving and (
            other.velocity_x * x + other.velocity_y * y > ONCOMING * unit.speed
            or apart > contact + MOVER_AHEAD
        ):
            continue
        if other.enemy != unit.enemy and apart > contact + FOE_AHEAD:
            continue
        sin = min((contact + STEER_PAD) / apart, 1.0)
        cos = math.sqrt(1 - sin * sin)
        blockers_U4[n_blockers, 0], blockers_U4[n_blockers, 1] = dx / apart, dy / apart
        blockers_U4[n_blockers, 2], blockers_U4[n_blockers, 3] = cos, sin
        n_blockers += 1
        blocked |= dx * x + dy * y > (cos + 1e-4) * apart

    stride = min(unit.speed, distance)
    if blocked:
        left_x, left_y = _clear_heading(blockers_U4, n_blockers, x, y, 1)
        right_x, right_y = _clear_heading(blockers_U4, n_blockers, x, y, -1)
        left = left_x * x + left_y * y if left_x != 0 or left_y != 0 else -9.0
        right = right_x * x + right_y * y if right_x != 0 or right_y != 0 else -9.0
        if max(left, right) > MAX_DETOUR:
            inertia = INERTIA * ((left_x - right_x) * unit.facing_x + (left_y - right_y) * unit.facing_y)
            unit.stuck = min(unit.stuck + 1, int(STUCK_LOOPS + STUCK_MEMORY))
            loyalty = DETOUR_LOYALTY if unit.stuck > STUCK_LOOPS else 0.0
            unit.detour = 1 if left + inertia + loyalty * unit.detour > right + 1e-3 else -1
            new_x, new_y = (left_x, left_y) if unit.detour == 1 else (right_x, right_y)
            stride *= 1 - DETOUR_SLOW * (1 - max(new_x * x + new_y * y, 0.0))
            x, y = new_x + PULL * x, new_y + PULL * y
            norm = math.sqrt(x * x + y * y) + 1e-6
            x, y = x / norm, y / norm
    else:
        unit.stuck = max(unit.stuck - 1, 0)
    if not turn_towards(unit, x, y) and (TURN_STOP > 1 or (TURN_STOP > 0 and blocked)):
        stride *= TURN_SPEED
    unit.n_near, unit.walking = n_near, True
    unit.push_x, unit.push_y = x * stride, y * stride


@inner
def move_all(units: Array, turn_U: Array, terrain: Terrain, near_UU: Array) -> None:
    for index in range(len(units)):
        unit = units[index]
        if unit.walking:
            unit.velocity_x, unit.velocity_y = unit.push_x, unit.push_y
            shift(unit, unit.velocity_x, unit.velocity_y, terrain)
        elif unit.mover != FLYER:
            unit.velocity_x = unit.velocity_y = 0
    for index in turn_U:
        unit = units[index]
        if not unit.walking:
            continue
        for k in range(unit.n_near):
            other = units[near_UU[index, k]]
            dx, dy = unit.x - other.x, unit.y - other.y
            apart = math.sqrt(dx * dx + dy * dy) + 1e-6
            overlap = (unit.radius + other.radius - SQUEEZE) / apart - 1
            if overlap > 0:
                share = 0.0
                if _gives_way(other, unit):
                    share = PUSH_SHARE
                elif other.walking:
                    share = MOVER_SHARE if other.enemy == unit.enemy else FOE_SHARE
                    overlap *= SOFT if other.enemy == unit.enemy else 1.0
                elif other.enemy == unit.enemy and other.speed > 0:
                    share = BUSY_SHARE + (COOL_SHARE if other.range < 1 else 0.0)
                if SIDESTEP > 0 and _gives_way(other, unit):
                    side = SIDESTEP if unit.velocity_x * dy < unit.velocity_y * dx else -SIDESTEP
                    shift(other, -unit.velocity_y * side, unit.velocity_x * side, terrain)
                if share > 0:
                    shift(other, -dx * overlap * share, -dy * overlap * share, terrain)
                shift(unit, dx * overlap * (1 - share), dy * overlap * (1 - share), terrain)
    for index in range(len(units)):
        units[index].walking = False
