"""The battle in play, laid out so that sixteen units can be compared at once. It is scratch space."""

from typing import Any

import numpy as np

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.units import WALKER, Unit
from parl_apps.envs.contract import Array
from parl_apps.envs.smacv2_names import MAX_UNITS_PER_SIDE
from parl_apps.runtime.lanes import WIDTH, if_above, load, nonzero_bits

_MOST = 2 * MAX_UNITS_PER_SIDE
GROUND = np.dtype(
    [
        # Copies of the units' places and radii.
        ("disc_3U", np.float32, (3, _MOST + WIDTH)),
        # For each army, a bit for each living unit: of those that do not walk, and of those that do.
        ("living_22", np.uint64, (2, 2)),
        ("n_first", np.int64),
        # The units that act in this step, and those that move in this loop, in the order of play.
        ("acting_U", np.uint8, _MOST),
        ("moving_U", np.uint8, _MOST),
        # For each walker, the `n_near` units that it may meet. Every step begins by listing them anew.
        ("near_UU", np.uint8, (_MOST, _MOST)),
        # What a walker heeds: each one's direction, and the cosine and sine of the angle that it covers.
        ("blockers_U4", np.float64, (_MOST, 4)),
    ],
    align=True,
)
Ground = Any
"""One `GROUND` record."""


@inner
def lay_out(units: Array, ground: Ground) -> int:
    """Returns how many units act: the living, and the dead whose blows are yet to land."""
    n_acting, ground.n_first = 0, units[0].first_foe
    for army in range(2):
        ground.living_22[army, 0] = ground.living_22[army, 1] = 0
    for unit in units:
        put(unit, ground)
        ground.disc_3U[2, unit.index] = unit.radius
        ground.living_22[unit.army, np.uint8(unit.mover == WALKER)] |= unit.bit * np.uint64(unit.health > 0)
        ground.acting_U[n_acting], actor = unit.turn_of, units[unit.turn_of]
        n_acting += (actor.health > 0) | (actor.impact_in != 0)
    return n_acting


@inner
def put(unit: Unit, ground: Ground) -> None:
    """Call when it has moved."""
    ground.disc_3U[0, unit.index], ground.disc_3U[1, unit.index] = unit.x, unit.y


@inner
def bury(unit: Unit, ground: Ground) -> None:
    """Call when it has died."""
    ground.living_22[unit.army, np.uint8(unit.mover == WALKER)] &= ~unit.bit


@inner
def within(unit: Unit, reach: float, first: int, end: int, ground: Ground) -> np.uint64:
    """A bit for each unit from `first` whose edge is nearer than `reach` to this one's centre.

    The bits of the units past `end` mean nothing.
    """
    bits, disc_3U = np.uint64(0), ground.disc_3U
    for at in range(first, end, WIDTH):
        dx, dy = load(disc_3U, 0, at, WIDTH) - unit.x, load(disc_3U, 1, at, WIDTH) - unit.y
        limit = load(disc_3U, 2, at, WIDTH) + reach
        is_near = if_above(limit * limit, dy * dy + dx * dx, np.float32(1), np.float32(0))
        bits |= np.uint64(nonzero_bits(is_near)) << np.uint64(at - first)
    return bits
