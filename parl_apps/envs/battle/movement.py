"""How strides are taken: along walls, through the air, and through a crowd."""

import math

import numpy as np

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.ground import Ground, put
from parl_apps.envs.battle.terrain import BORDER, SIZE, Terrain
from parl_apps.envs.battle.units import LOOPS_PER_SECOND, NOBODY, SQUEEZE, Battle, Unit, roll
from parl_apps.envs.contract import Array

_FLYER_ACCELERATION = 2.3125 / LOOPS_PER_SECOND**2
_MAX_SHIFT = 0.31
"""Less than the distance that a moving unit keeps from a wall, so that no move jumps one."""
_WEDGE = 0.03
"""How far a walker may sink into standing units as it squeezes between them."""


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
def gives_way(other: Unit, unit: Unit) -> bool:
    is_idle = (other.target == NOBODY) & (other.has_goal | other.holds == 0)
    return (other.army == unit.army) & is_idle & (other.speed > 0)


@inner
def _shift(unit: Unit, dx: float, dy: float, terrain: Terrain, ground: Ground) -> None:
    """Move a little, sliding along walls."""
    clearance = unit.wall_radius - SQUEEZE
    if dx * dx + dy * dy > _MAX_SHIFT**2:
        scale = _MAX_SHIFT / math.sqrt(dx * dx + dy * dy)
        dx, dy = dx * scale, dy * scale
    x, y = unit.x + dx, unit.y + dy
    cell = np.uint64(int(x) * SIZE + int(y))
    if terrain.clear_C[cell]:
        unit.x, unit.y = x, y
        put(unit, ground)
        return
    first_wall_C = terrain.first_wall_LC[unit.mover]
    for wall in range(first_wall_C[cell], first_wall_C[cell + np.uint64(1)]):
        away_x, away_y = x - terrain.walls_W4[wall, 0], y - terrain.walls_W4[wall, 1]
        wall_x, wall_y = terrain.walls_W4[wall, 2], terrain.walls_W4[wall, 3]
        along = min(max((away_x * wall_x + away_y * wall_y) / (wall_x * wall_x + wall_y * wall_y), 0.0), 1.0)
        away_x, away_y = away_x - along * wall_x, away_y - along * wall_y
        distance = math.sqrt(away_x * away_x + away_y * away_y)
        if 0 < distance < clearance:
            # Open ground is on a wall's left. A unit can be created behind one, in a nook's cut corner.
            is_behind = 0 < along < 1 and wall_x * away_y < wall_y * away_x
            scale = (-clearance if is_behind else clearance) / distance - 1
            x, y = x + away_x * scale, y + away_y * scale
    unit.x = min(max(x, BORDER + clearance), SIZE - BORDER - clearance)
    unit.y = min(max(y, BORDER + clearance), SIZE - BORDER - clearance)
    put(unit, ground)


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
def _overlap(dx: float, dy: float, contact: float) -> float:
    """As a share of the offset between two units."""
    return contact / (np.sqrt(dx * dx + dy * dy) + np.float32(1e-6)) - np.float32(1)


@inner
def _jostle(
    units: Array,
    unit: Unit,
    x: float,
    y: float,
    terrain: Terrain,
    battle: Battle,
    ground: Ground,
    fitted: Fitted,
) -> tuple[float, float, bool]:
    """Where a stride to a point ends, once it has pushed others and been pushed, and whether it met any."""
    touched = False
    for near in range(unit.n_near):
        other = units[ground.near_UU[unit.index, near]]
        foresight = fitted.friend_foresight if other.army == unit.army else fitted.foe_foresight
        ahead = np.float32(foresight * other.is_yet_to_move)
        dx, dy = x - other.x - ahead * other.stride_x, y - other.y - ahead * other.stride_y
        contact = unit.radius + other.radius - np.float32(SQUEEZE)
        if dx * dx + dy * dy >= contact * contact or other.health <= 0:
            continue
        touched, overlap = True, _overlap(dx, dy, contact)
        own_share, others_share, aside, alarm = 1.0, 0.0, 0.0, 0.0
        if gives_way(other, unit):
            own_share, others_share = 1 - fitted.idle_yield, fitted.idle_yield
            is_on_left = unit.stride_y * dx - unit.stride_x * dy > -1e-4 * unit.hand
            aside = fitted.sidestep if is_on_left else -fitted.sidestep
        elif other.moves:
            if other.army == unit.army:
                own_share, others_share = fitted.firmness, fitted.shove
            along = other.stride_x * unit.stride_x + other.stride_y * unit.stride_y
            alarm = fitted.wary_of_walking * (along < fitted.bump * unit.speed**2)
        else:
            alarm = fitted.wary_of_standing
            goal_is_taken = (unit.goal_x - other.x) ** 2 + (unit.goal_y - other.y) ** 2 < contact**2
            if goal_is_taken and unit.target == NOBODY:
                unit.has_goal = False
        if alarm and not unit.wary and dx * unit.stride_x + dy * unit.stride_y < 0 and roll(battle) < alarm:
            unit.wary = int(fitted.wary_loops)
        if others_share:
            push_x, push_y = dy * aside - dx * others_share, -dx * aside - dy * others_share
            _shift(other, push_x * overlap, push_y * overlap, terrain, ground)
        back = np.float32(overlap * own_share)
        x, y = x + dx * back, y + dy * back
    return x, y, touched


@inner
def _keep_out(units: Array, unit: Unit, x: float, y: float, ground: Ground) -> tuple[float, float]:
    """A unit that stands and fights is a wall. Whoever one push cannot free from them stays where it was."""
    for is_last in (False, True):
        pushed = False
        for near in range(unit.n_near):
            other = units[ground.near_UU[unit.index, near]]
            dx, dy, contact = x - other.x, y - other.y, unit.radius + other.radius - np.float32(SQUEEZE)
            clear = dx * dx + dy * dy >= (contact - (_WEDGE if is_last else 1e-3)) ** 2
            if other.moves or clear or other.health <= 0 or gives_way(other, unit):
                continue
            pushed = True
            if not is_last:
                overlap = _overlap(dx, dy, contact)
                x, y = x + dx * overlap, y + dy * overlap
            elif dx * dx + dy * dy < (unit.x - other.x) ** 2 + (unit.y - other.y) ** 2:
                x, y = unit.x, unit.y
        if not pushed:
            break
    return x, y


@inner
def move_all(
    units: Array, n_moving: int, terrain: Terrain, battle: Battle, ground: Ground, fitted: Fitted
) -> None:
    """Take one loop's strides, in the order of play."""
    for turn in range(n_moving):
        unit = units[ground.moving_U[turn]]
        x, y, unit.is_yet_to_move = unit.x + unit.stride_x, unit.y + unit.stride_y, False
        x, y, touched = _jostle(units, unit, x, y, terrain, battle, ground, fitted)
        if touched:
            length = np.sqrt((x - unit.x) ** 2 + (y - unit.y) ** 2)
            if length > unit.speed:
                x = unit.x + (x - unit.x) * unit.speed / length
                y = unit.y + (y - unit.y) * unit.speed / length
            x, y = _keep_out(units, unit, x, y, ground)
        _shift(unit, np.float64(x - unit.x), np.float64(y - unit.y), terrain, ground)
