"""How units that are created at one point find room, as they do in the game."""

import math

import numpy as np

from parl_apps.envs.battle.compiled import entry, inner
from parl_apps.envs.battle.terrain import SIZE
from parl_apps.envs.battle.units import NOBODY, SQUEEZE, WALKER, Unit
from parl_apps.envs.contract import Array
from parl_apps.errors import UserError

_QUADRANT = sorted(((x, -y) for x in range(35) for y in range(1, 35)), key=lambda spot: math.hypot(*spot))
_SPOTS_P2 = np.array(
    [(0, 0), *(spot for x, y in _QUADRANT for spot in ((x, y), (-y, x), (-x, -y), (y, -x)))], np.float64
)
"""Where a new unit tries to stand, in its own radii from the point it was created at."""
_N_NUDGED, _MOST_NUDGES = 9, 2
"""From the first few spots, a unit is nudged away from those that it overlaps."""
_WALL_SQUEEZE = 2 * SQUEEZE
_TIGHT_PACKING = 0.75
"""A crowd with no room is spread as if its radii were this share of what they are."""


@inner
def _overlapped(units: Array, index: int, x: float, y: float, order_U: Array) -> int:
    """The first in `order_U` of the earlier units that one would overlap at a point."""
    unit = units[index]
    for earlier in order_U:
        other = units[earlier]
        collides = earlier < index and (unit.mover == WALKER) == (other.mover == WALKER)
        if collides and (x - other.x) ** 2 + (y - other.y) ** 2 < (unit.radius + other.radius - SQUEEZE) ** 2:
            return earlier
    return NOBODY


@inner
def _has_ground(unit: Unit, x: float, y: float, standable_LXY: Array) -> bool:
    room = unit.wall_radius - _WALL_SQUEEZE
    for corner_x in (x - room, x + room):
        for corner_y in (y - room, y + room):
            inside = 0 <= corner_x < SIZE and 0 <= corner_y < SIZE
            if not (inside and standable_LXY[unit.mover, int(corner_x), int(corner_y)]):
                return False
    return True


@entry
def _spread(units: Array, standable_LXY: Array, spots_P2: Array, order_UU: Array) -> int:
    """Move each unit in turn to the first spot that is free, or from which nudges free it within its radius.

    Each takes its nudges in its own `order_UU`. Returns the index of one that found no room, or `NOBODY`.
    """
    for index in range(len(units)):
        unit = units[index]
        for spot in range(len(spots_P2)):
            spot_x = unit.x + spots_P2[spot, 0] * unit.radius
            spot_y = unit.y + spots_P2[spot, 1] * unit.radius
            x, y = spot_x, spot_y
            in_way = _overlapped(units, index, x, y, order_UU[index])
            for _ in range(_MOST_NUDGES if spot < _N_NUDGED else 0):
                if in_way != NOBODY:
                    other = units[in_way]
                    contact = unit.radius + other.radius - SQUEEZE + 0.001
                    scale = contact / (math.hypot(x - other.x, y - other.y) + 1e-9)
                    x, y = other.x + (x - other.x) * scale, other.y + (y - other.y) * scale
                    in_way = _overlapped(units, index, x, y, order_UU[index])
            fits = in_way == NOBODY and math.hypot(x - spot_x, y - spot_y) <= unit.radius
            if fits and _has_ground(unit, x, y, standable_LXY):
                unit.x, unit.y = x, y
                break
        else:
            return index
    return NOBODY


def spread_out(units: Array, point_U2: Array, terrain_1: Array, rng: np.random.Generator) -> None:
    """Set each unit's place. Units need only a place, their radii and their way of moving."""
    radius_U, order_UU = units["radius"].copy(), rng.random((len(units), len(units))).argsort()
    for share in (1, _TIGHT_PACKING):
        units["x"], units["y"] = point_U2.T
        units["radius"] = share * radius_U
        crowded = _spread(units, terrain_1["standable_LXY"][0], _SPOTS_P2, order_UU)
        if crowded == NOBODY:
            return
    x, y = point_U2[crowded]
    raise UserError(f"there is no room for all the units at [{x:g}, {y:g}]; use fewer, or more ground")
