"""How the game's own units choose whom to attack or heal."""

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.movement import gap_between
from parl_apps.envs.battle.units import HEAL, LOCKS_ON, LOOPS_PER_SECOND, NOBODY, Battle, can_target, roll
from parl_apps.envs.contract import Array

_CALL_PERIOD = 2 * LOOPS_PER_SECOND
_HEAL_SCAN = 6
# Each claim to be the target outweighs all those after it, and any difference in distance.
_IS_HEALER, _ATTACKS_ME, _IN_RANGE, _IS_KEPT = 800, 400, 200, 100


@inner
def call_for_help(units: Array, victim_index: int, attacker_index: int, fitted: Fitted) -> None:
    """The victim and its friends nearby note the attacker and look round at once."""
    victim, attacker = units[victim_index], units[attacker_index]
    calls = victim.since_call >= _CALL_PERIOD
    if calls:
        victim.since_call = 0
    for index in range(0 if calls else victim_index, len(units) if calls else victim_index + 1):
        friend = units[index]
        hears = friend.enemy and gap_between(friend, victim) <= fitted.call_radius
        if hears and friend.weapon != HEAL and can_target(friend, attacker):
            friend.scan_in = 0
            friend.grudges |= 1 << attacker_index


@inner
def _choose_target(units: Array, index: int, n_allies: int, fitted: Fitted) -> None:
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
        rank = gap = gap_between(unit, other)
        if noticed:
            rank -= _IS_HEALER * (other.weapon == HEAL) + _ATTACKS_ME * (other.target == index)
            rank -= fitted.loyalty * (other_index == current)
            if gap <= unit.range:
                rank -= _IN_RANGE + _IS_KEPT * (other_index == current)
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
    """One loop of an enemy's mind. It looks round now and then, but not while it winds up an attack."""
    unit = units[index]
    unit.scan_in -= 1
    unit.since_call += 1
    unit.since_forgetting += 1
    if unit.since_forgetting >= fitted.grudge_loops:
        unit.old_grudges, unit.grudges, unit.since_forgetting = unit.grudges, 0, 0
    if unit.scan_in > 0 or unit.winding:
        return
    unit.scan_in = int(fitted.scan_loops + fitted.scan_spread * roll(battle))
    if unit.weapon == HEAL:
        _choose_patient(units, index, n_allies)
    else:
        _choose_target(units, index, n_allies, fitted)


@inner
def fire_at_will(units: Array, index: int, n_allies: int) -> None:
    """An idle agent whose weapon needs no order takes the nearest enemy in range."""
    unit = units[index]
    nearest = unit.range
    for other_index in range(n_allies, len(units)):
        other = units[other_index]
        if can_target(unit, other) and gap_between(unit, other) <= nearest:
            nearest, unit.target, unit.is_unbidden = gap_between(unit, other), other_index, True
