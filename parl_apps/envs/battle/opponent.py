"""How the game's own units choose whom to attack or heal."""

from parl_apps.envs.battle.combat import can_target
from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.movement import gap_between
from parl_apps.envs.battle.units import HEAL, NOBODY
from parl_apps.envs.contract import Array

SCAN_EXTRA = 0.5
HEAL_SCAN = 6.0
HEAL_LOWEST = 0
HEALER = 200.0
HEALER_WHEN = 0
THREAT = 0.0
BY_CENTRE = 0.0
FOE_MODE = 1
FOE_TIME = 32
FOE_BONUS = 200
FOE_FAR = 200
FOE_SCAN = 0.0
KEEP_NEAR = 10.0
KEEP_FAR = 0.0
IN_RANGE = 100.0
KEEP_SLOP = 0.0
MELEE_SCAN = 0.0


@inner
def choose_target(units: Array, index: int, n_allies: int) -> None:
    unit = units[index]
    current = unit.target
    if unit.hunts and current != NOBODY:
        return
    best = 1e9
    for other_index in range(n_allies):
        other = units[other_index]
        if can_target(unit, other):
            gap = gap_between(unit, other)
            foe = False
            if FOE_MODE == 1:
                foe = other.target == index
            elif FOE_MODE == 2:
                foe = other.victim == index and other.since_fired < FOE_TIME
            elif FOE_MODE == 3:
                foe = other.target == index and other.engaged != 0
            if (
                gap > unit.scan + SCAN_EXTRA + FOE_SCAN * foe + MELEE_SCAN * (unit.range < 1)
                and other_index != current
            ):
                continue
            near = gap <= unit.range + KEEP_SLOP * (other_index == current)
            rank = gap + BY_CENTRE * other.radius - IN_RANGE * near
            if foe:
                rank -= FOE_BONUS if near else FOE_FAR
            if other_index == current:
                rank -= KEEP_NEAR if near else KEEP_FAR
            if other.weapon == HEAL:
                if HEALER_WHEN == 0 or (
                    other.target != NOBODY and (HEALER_WHEN == 1 or units[other.target].target == index)
                ):
                    rank -= HEALER
            elif not can_target(other, unit):
                rank += THREAT
            if rank < best:
                best, unit.target = rank, other_index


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
