"""How the game's own units choose whom to attack or heal."""

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.movement import gap_between
from parl_apps.envs.battle.units import (
    BEAMS,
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
# Each claim to be the target outweighs all those after it, and any difference in distance.
_IS_THREAT, _IN_RANGE, _IS_DUEL = 400, 200, 100


@inner
def call_for_help(units: Array, victim_index: int, attacker_index: int, fitted: Fitted) -> None:
    """The victim and its friends nearby note the attacker, and go for it if they have no target."""
    victim, attacker = units[victim_index], units[attacker_index]
    calls = victim.since_call >= _CALL_PERIOD
    if calls:
        victim.since_call = 0
    for index in range(0 if calls else victim_index, len(units) if calls else victim_index + 1):
        friend = units[index]
        hears = friend.enemy and gap_between(friend, victim) <= fitted.call_radius
        if hears and friend.weapon != HEAL and can_target(friend, attacker):
            friend.grudges |= 1 << attacker_index
            if friend.target == NOBODY:
                friend.target, friend.is_locked = attacker_index, False


@inner
def _remoteness(units: Array, unit: Unit, other: Unit) -> float:
    """A turret with beams turns to whoever is nearest its last target."""
    is_aimed = unit.weapon == BEAMS and unit.impact_target != NOBODY
    return gap_between(units[unit.impact_target] if is_aimed else unit, other)


@inner
def _choose_target(units: Array, index: int, n_allies: int, battle: Battle, fitted: Fitted) -> None:
    """Among the allies that it sees or remembers. A hunter that has none takes the nearest, however far."""
    unit = units[index]
    current, best, remembered = unit.target, 1e9, unit.grudges | unit.old_grudges
    if current != NOBODY and unit.is_locked:
        return
    for other_index in range(n_allies):
        other = units[other_index]
        dx, dy, sight = other.x - unit.x, other.y - unit.y, unit.scan + unit.radius + other.radius
        noticed = (dx * dx + dy * dy <= sight * sight) | (other_index == current)
        noticed |= remembered & (1 << other_index) != 0
        if not (noticed or unit.hunts) or not can_target(unit, other):
            continue
        rank = _remoteness(units, unit, other)
        if noticed:
            in_range, attacks_it = gap_between(unit, other) <= unit.range, other.target == index
            rank += fitted.blur * roll(battle)
            rank -= _IS_THREAT * (attacks_it or other.weapon == HEAL) + _IN_RANGE * in_range
            if other_index == current:
                rank += -_IS_DUEL if attacks_it and in_range else fitted.restlessness
        if rank < best:
            best, unit.target = rank, other_index
            unit.is_locked = unit.hunts == LOCKS_ON and current == NOBODY and not noticed


@inner
def _choose_patient(units: Array, index: int, n_allies: int) -> None:
    """Take the worst hurt, and stay until it is well. With nobody hurt, keep up with a friend who fights."""
    unit = units[index]
    if unit.target != NOBODY and can_target(unit, units[unit.target]):
        return
    best, unit.target = 1e9, NOBODY
    for other_index in range(n_allies, len(units)):
        other = units[other_index]
        gap = gap_between(unit, other)
        if other.health <= 0 or other.weapon == HEAL or (gap > _HEAL_SCAN and not unit.hunts):
            continue
        hurt = can_target(unit, other)
        rank = gap + 50 * other.health / other.max_health - _IN_RANGE * hurt
        if (hurt or other.target != NOBODY) and rank < best:
            best, unit.target = rank, other_index


@inner
def think(units: Array, index: int, n_allies: int, battle: Battle, fitted: Fitted) -> None:
    """One loop of an enemy's mind. It looks round now and then, but not in the middle of an attack."""
    unit = units[index]
    unit.scan_in -= 1
    unit.since_call += 1
    unit.since_forgetting += 1
    if unit.since_forgetting >= fitted.grudge_loops:
        unit.old_grudges, unit.grudges, unit.since_forgetting = unit.grudges, 0, 0
    if unit.scan_in > 0 or unit.winding or (unit.recovering > 0 and unit.target != NOBODY):
        return
    unit.scan_in = int(fitted.scan_loops + fitted.scan_spread * roll(battle))
    if unit.weapon == HEAL:
        _choose_patient(units, index, n_allies)
    else:
        _choose_target(units, index, n_allies, battle, fitted)


@inner
def fire_at_will(units: Array, index: int, n_allies: int, battle: Battle, fitted: Fitted) -> None:
    """An idle agent whose weapon needs no order goes back to its last target, or in time finds another."""
    unit = units[index]
    looks, best = roll(battle) < fitted.idle_look, 1e9
    for other_index in range(n_allies, len(units)):
        other = units[other_index]
        if (looks or other_index == unit.impact_target) and can_target(unit, other):
            rank = _remoteness(units, unit, other)
            if gap_between(unit, other) <= unit.range and rank < best:
                best, unit.target, unit.is_unbidden = rank, other_index, True
