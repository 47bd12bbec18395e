"""How the game's own units choose whom to attack or heal."""

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.movement import gap_between
from parl_apps.envs.battle.units import HEAL, LOCKS_ON, LOOPS_PER_SECOND, NOBODY, Battle, can_target, roll
from parl_apps.envs.contract import Array

_CALL_RADIUS = 4
_CALL_PERIOD = 2 * LOOPS_PER_SECOND
_HEAL_SCAN = 6
# Fitted to the recorded battles: the loops between two looks round.
_IDLE_SCAN_LOOPS = 7
_IDLE_SCAN_SPREAD = 6
_BUSY_SCAN_LOOPS = 4
# Each claim to be the target outweighs all those after it, and any difference in distance.
_IS_HEALER, _ATTACKS_ME, _IN_RANGE, _IS_KEPT = 800, 400, 200, 100


@inner
def call_for_help(units: Array, victim_index: int, attacker_index: int) -> None:
    """The victim and its friends nearby look round at once; those with no target take the attacker."""
    victim, attacker = units[victim_index], units[attacker_index]
    calls = victim.since_call >= _CALL_PERIOD
    if calls:
        victim.since_call = 0
    for index in range(0 if calls else victim_index, len(units) if calls else victim_index + 1):
        friend = units[index]
        hears = friend.enemy and gap_between(friend, victim) + victim.radius <= _CALL_RADIUS
        if hears and friend.weapon != HEAL and can_target(friend, attacker):
            friend.scan_in = 0
            if friend.target == NOBODY:
                friend.target = attacker_index


@inner
def _choose_target(units: Array, index: int, n_allies: int) -> None:
    unit = units[index]
    current, best = unit.target, 1e9
    for other_index in range(n_allies):
        other = units[other_index]
        dx, dy, sight = other.x - unit.x, other.y - unit.y, unit.scan + unit.radius + other.radius
        noticed = (dx * dx + dy * dy <= sight * sight) | (other_index == current)
        if not (noticed or unit.hunts) or not can_target(unit, other):
            continue
        rank = gap = gap_between(unit, other)
        if unit.hunts == LOCKS_ON:
            rank -= _IS_KEPT * (other_index == current)
        elif noticed:
            rank -= _IS_HEALER * (other.weapon == HEAL) + _ATTACKS_ME * (other.target == index)
            if gap <= unit.range:
                rank -= _IN_RANGE + _IS_KEPT * (other_index == current)
        if rank < best:
            best, unit.target = rank, other_index


@inner
def _choose_patient(units: Array, index: int, n_allies: int) -> None:
    """Stay with a patient until it is well. With nobody hurt, march on, or stay with friends who hunt."""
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
        rank = gap - _IN_RANGE * hurt
        if (hurt or unit.hunts) and rank < best:
            best, unit.target = rank, other_index


@inner
def think(units: Array, index: int, n_allies: int, battle: Battle) -> None:
    """One loop of an enemy's mind. It looks round now and then, and before an attack, but not during one."""
    unit = units[index]
    unit.scan_in -= 1
    unit.since_call += 1
    busy = unit.target != NOBODY
    if unit.winding or (busy and unit.recovering > 0):
        return
    if unit.scan_in > 0 and not (unit.engaged and unit.cooldown <= 0):
        return
    unit.scan_in = _BUSY_SCAN_LOOPS if busy else _IDLE_SCAN_LOOPS + int(_IDLE_SCAN_SPREAD * roll(battle))
    if unit.weapon == HEAL:
        _choose_patient(units, index, n_allies)
    else:
        _choose_target(units, index, n_allies)
