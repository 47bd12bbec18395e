"""How the game's own units choose whom to attack or heal."""

from parl_apps.envs.battle.combat import can_target
from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.movement import gap_between
from parl_apps.envs.battle.units import HEAL, NOBODY
from parl_apps.envs.contract import Array

SCAN_EXTRA = 0.25
HEAL_SCAN = 6.0
HEALER_FIRST = 0.0
KEEP_SLOP = 0.0
SWITCH_MARGIN = 0.0
GIVE_UP = 99.0
HEAL_LOWEST = 0
THREAT = 0.0
BY_CENTRE = 0.0


@inner
def choose_target(units: Array, index: int, n_allies: int) -> None:
    """Keep a target that is in range; otherwise take the nearest in scanning range, if there is one."""
    unit = units[index]
    best = unit.scan + SCAN_EXTRA
    keep = False
    if unit.target != NOBODY:
        gap = gap_between(unit, units[unit.target])
        if gap <= unit.range + KEEP_SLOP:
            if HEALER_FIRST < 2 or units[unit.target].weapon == HEAL:
                return
            keep = True
        if gap > unit.scan + GIVE_UP:
            unit.target = NOBODY
        else:
            best = min(best, gap - SWITCH_MARGIN)
    limit = unit.scan + SCAN_EXTRA
    for other_index in range(n_allies):
        other = units[other_index]
        if can_target(unit, other):
            gap = gap_between(unit, other)
            if gap > limit:
                continue
            if other.weapon == HEAL and HEALER_FIRST != 0:
                gap -= 20 if HEALER_FIRST > 0 else -3
            elif keep:
                continue
            if THREAT != 0 and not can_target(other, unit):
                gap += THREAT
            gap += BY_CENTRE * (other.radius - 0.5)
            if gap < best:
                best, unit.target = gap, other_index


@inner
def choose_patient(units: Array, index: int, n_allies: int) -> None:
    """Stay with a patient until it is well. With nobody hurt nearby, stay near a friend who is fighting."""
    unit = units[index]
    if unit.target != NOBODY and can_target(unit, units[unit.target]):
        return
    best, unit.target = 1e9, NOBODY
    for other_index in range(n_allies, len(units)):
        other = units[other_index]
        gap = gap_between(unit, other)
        if other.health <= 0 or other.weapon == HEAL or gap > HEAL_SCAN:
            continue
        if not can_target(unit, other):
            if other.target == NOBODY:
                continue
            gap += 100
        elif HEAL_LOWEST > 0:
            gap = other.health / other.max_health
        if gap < best:
            best, unit.target = gap, other_index
