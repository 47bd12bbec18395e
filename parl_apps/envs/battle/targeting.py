"""How the game's own units choose whom to attack or heal."""

import numpy as np

from parl_apps.envs.battle.compiled import inner, lowest_bit
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.ground import Ground, within
from parl_apps.envs.battle.movement import gap_between
from parl_apps.envs.battle.units import (
    BEAMS,
    BURST,
    DRAWS_LOTS,
    HEAL,
    LOCKS_ON,
    LOOPS_PER_SECOND,
    NOBODY,
    Battle,
    Unit,
    can_target,
    roll,
)
from parl_apps.envs.contract import Array

_CALL_PERIOD = 2 * LOOPS_PER_SECOND
_HEAL_SCAN = 6
_MELEE_RANGE = 1
_SPARE = 0.001
"""Keeps a quick first choice of foes from missing one by rounding."""
# Each claim to be the target outweighs all those after it, and any difference in distance.
_IS_THREAT, _IN_RANGE, _IS_ENGAGED = 400, 200, 100


@inner
def call_for_help(units: Array, victim_index: int, attacker_index: int, fitted: Fitted) -> None:
    """The victim and its friends nearby note the attacker, and go for it if they have no target."""
    victim, attacker = units[victim_index], units[attacker_index]
    calls = victim.since_call >= _CALL_PERIOD
    if calls:
        victim.since_call = 0
    for index in range(0 if calls else victim_index, len(units) if calls else victim_index + 1):
        friend = units[index]
        hears = friend.army == victim.army and gap_between(friend, victim) <= fitted.call_radius
        if hears and friend.weapon != HEAL and can_target(friend, attacker):
            friend.grudges |= attacker.bit
            if friend.target == NOBODY and friend.hunts != DRAWS_LOTS and not friend.obeys:
                friend.target, friend.is_locked = attacker_index, False


@inner
def _remoteness(units: Array, unit: Unit, other: Unit) -> float:
    """A turret with beams turns to whoever is nearest its last target."""
    is_aimed = unit.weapon == BEAMS and unit.impact_target != NOBODY
    return gap_between(units[unit.impact_target] if is_aimed else unit, other)


@inner
def _choose_target(units: Array, index: int, ground: Ground, fitted: Fitted) -> None:
    """Among the foes that it sees or remembers. A hunter that has none takes the nearest, however far.

    A foe is a threat while it attacks this unit, and always if it heals or its weapon splashes. Between equal
    claims the unit takes the nearest. But it keeps to a target that it has fired on, unless that is a healer,
    and a melee unit keeps to the one that it chases until its way is blocked.
    """
    unit = units[index]
    current, best, remembered = unit.target, 1e9, unit.grudges | unit.old_grudges
    scan = unit.scan + fitted.vigilance * (unit.impact_target != NOBODY)
    foes = ground.living_22[unit.army ^ 1, 0] | ground.living_22[unit.army ^ 1, 1]
    if not unit.hunts:
        near = within(unit, np.float32(scan + unit.radius + _SPARE), unit.first_foe, unit.after_foes, ground)
        foes &= near | remembered | units[current].bit * np.uint64(current != NOBODY)
    while foes:
        other_index = np.uint8(unit.first_foe + np.uint8(lowest_bit(foes)))
        other, foes = units[other_index], foes & foes - np.uint64(1)
        dx, dy, sight = other.x - unit.x, other.y - unit.y, scan + unit.radius + other.radius
        noticed = (
            (dx * dx + dy * dy <= sight * sight) | (other_index == current) | (remembered & other.bit != 0)
        )
        if not (noticed or unit.hunts) or not can_target(unit, other):
            continue
        rank = _remoteness(units, unit, other)
        if noticed:
            heals, in_range = other.weapon == HEAL, gap_between(unit, other) <= unit.range
            is_threat = other.target == index or other.weapon in (BEAMS, BURST, HEAL)
            rank -= _IS_THREAT * is_threat + _IN_RANGE * in_range
            if other_index == current and unit.range < _MELEE_RANGE and not in_range:
                rank += fitted.impatience if unit.stuck else -_IS_ENGAGED
            elif other_index == current and unit.is_engaged and not heals:
                rank -= _IS_ENGAGED
        if rank < best:
            best, unit.target = rank, other_index
            unit.is_locked = unit.hunts == LOCKS_ON and current == NOBODY and not noticed
    if unit.target != current:
        unit.is_engaged, unit.winding = False, 0


@inner
def _draw_target(units: Array, unit: Unit, battle: Battle) -> None:
    """Any foe that it can hit, each as likely as the next."""
    n_seen = 0
    for other_index in range(unit.first_foe, unit.after_foes):
        if can_target(unit, units[other_index]):
            n_seen += 1
            if roll(battle) * n_seen < 1:
                unit.target, unit.is_locked = other_index, True


@inner
def _choose_patient(units: Array, index: int) -> None:
    """Take the worst hurt, and stay until it is well. With nobody hurt, follow the nearest friend."""
    unit = units[index]
    if unit.target != NOBODY and can_target(unit, units[unit.target]):
        return
    best, unit.target = 1e9, NOBODY
    for other_index in range(len(units)):
        other = units[other_index]
        if other.army != unit.army:
            continue
        gap = gap_between(unit, other)
        if other.health <= 0 or other.weapon == HEAL or (gap > _HEAL_SCAN and not unit.hunts):
            continue
        rank = gap + 50 * other.health / other.max_health - _IN_RANGE * can_target(unit, other)
        if rank < best:
            best, unit.target = rank, other_index


@inner
def think(units: Array, index: int, battle: Battle, ground: Ground, fitted: Fitted) -> None:
    """One loop of a unit's own mind. It looks round now and then, even as it winds up, and when its target
    gets away."""
    unit = units[index]
    unit.scan_in -= 1
    unit.since_forgetting += 1
    if unit.since_forgetting >= fitted.grudge_loops:
        unit.old_grudges, unit.grudges, unit.since_forgetting = unit.grudges, 0, 0
    if unit.is_engaged and gap_between(unit, units[unit.target]) > unit.range:
        unit.is_engaged, unit.scan_in = False, 0
    was_idle = unit.target == NOBODY
    if unit.scan_in > 0 or (unit.is_locked and not was_idle):
        return
    unit.scan_in = int(fitted.scan_loops + fitted.scan_spread * roll(battle))
    if unit.weapon == HEAL:
        _choose_patient(units, index)
    elif unit.hunts == DRAWS_LOTS:
        _draw_target(units, unit, battle)
    else:
        _choose_target(units, index, ground, fitted)
    if was_idle and unit.target != NOBODY:  # Its weapon is ready from the next loop.
        unit.cooldown = max(unit.cooldown, 1)


@inner
def fire_at_will(units: Array, index: int, battle: Battle, fitted: Fitted) -> None:
    """An idle agent whose weapon needs no order goes back to its last target, or in time finds another.
    A unit that holds its place finds one at once."""
    unit = units[index]
    looks, best = unit.holds or roll(battle) < fitted.idle_look, 1e9
    for other_index in range(unit.first_foe, unit.after_foes):
        other = units[other_index]
        if (looks or other_index == unit.impact_target) and can_target(unit, other):
            rank = _remoteness(units, unit, other)
            if gap_between(unit, other) <= unit.range and rank < best:
                best, unit.target, unit.is_unbidden = rank, other_index, True
