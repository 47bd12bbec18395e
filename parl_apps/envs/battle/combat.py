"""Weapons, damage, healing and regeneration."""

import numpy as np

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.movement import Unit, gap_between
from parl_apps.envs.battle.units import (
    BEAMS,
    BLADES,
    BURST,
    GROUND,
    HEAL,
    LOOPS_PER_SECOND,
    MISSILE,
    NOBODY,
)
from parl_apps.envs.contract import Array

SHIELD_REGEN = 2 / LOOPS_PER_SECOND
HEAL_RATE = 9 / LOOPS_PER_SECOND
BURST_RADIUS = 2.2
BEAM_HALF_LENGTH = 1.25
_SHIELD_DELAY = 10 * LOOPS_PER_SECOND
_ENERGY_REGEN = 0.5625 / LOOPS_PER_SECOND
_MAX_ENERGY = 200
_HEALTH_PER_ENERGY = 3
_MIN_DAMAGE = 0.5
MISSILE_SPEED = 1.17
BEAM_RADIUS = 0.15
BEAM_DELAY = 7
BEAM_LOOPS = 3
BEAM_END = 12
BEAM_TRACKS = 1
BLADE_REACH = 2.0
SECOND_BLADE_DELAY = 5
CALL_RADIUS = 4.0
CALL_PERIOD = 32
BURST_EDGE = 1.0
CALL_SWITCH = 0
HIT_SWITCH = 0
HIT_FOE = 1
HIT_SCAN = 2
HIT_WIND = 0


@inner
def uniform(stream: Array) -> float:
    """The next number in [0, 1) of a SplitMix64 stream, whose state is `stream[0]`."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inner
def can_target(unit: Unit, other: Unit) -> bool:
    if unit.weapon == HEAL:
        return other.biological != 0 and 0 < other.health < other.max_health
    return other.health > 0 and (unit.hits_planes & other.plane) != 0


@inner
def _call_for_help(units: Array, victim: Unit, attacker_index: int) -> None:
    """The victim and its friends nearby turn on the attacker, unless they have a target already."""
    attacker = units[attacker_index]
    calls = victim.since_call >= CALL_PERIOD
    if calls:
        victim.since_call = 0
    for index in range(len(units)):
        friend = units[index]
        if friend.enemy and friend.weapon != HEAL and can_target(friend, attacker) and not friend.hunts:
            apart = gap_between(friend, victim) + friend.radius + victim.radius
            own = apart < 0.01
            if own:
                attacker.victim, attacker.since_fired = index, 0
            if not own and not (calls and apart <= CALL_RADIUS + friend.radius):
                continue
            mode = HIT_SWITCH if own else CALL_SWITCH
            free = friend.target == NOBODY
            if not free and mode > 0:
                old = units[friend.target]
                reach = gap_between(friend, attacker) <= friend.range
                held = gap_between(friend, old) <= friend.range
                foe = (
                    old.target == index
                    if HIT_FOE == 1
                    else (old.victim == index and old.since_fired < HIT_FOE)
                )
                if mode == 1:
                    free = not held and gap_between(friend, attacker) < gap_between(friend, old)
                elif mode == 2:
                    free = reach and not (foe and held)
                elif mode == 3:
                    free = (reach and not (foe and held)) or (not held and not foe)
                elif mode == 4:
                    free = not foe
                elif mode == 5:
                    free = not held
            if free:
                if friend.target != attacker_index and HIT_WIND > 0:
                    friend.winding = 0
                friend.target = attacker_index
            if HIT_SCAN > (0 if own else 1):
                friend.scan_in = 0


@inner
def _hit(units: Array, attacker_index: int, victim: Unit) -> None:
    """Shields take the damage first; armour counts only against what gets through."""
    if victim.health <= 0:
        return
    attacker = units[attacker_index]
    damage = attacker.damage + attacker.light_bonus * victim.light + attacker.armoured_bonus * victim.armoured
    absorbed = min(damage, victim.shield)
    victim.shield -= absorbed
    if damage > absorbed:
        victim.health = max(victim.health - max(damage - absorbed - victim.armour, _MIN_DAMAGE), 0.0)
    victim.since_hit = 0
    if victim.enemy:
        _call_for_help(units, victim, attacker_index)
    if victim.health <= 0 and victim.weapon == BURST:
        victim.impact_in = 1


@inner
def _burst(units: Array, index: int) -> None:
    unit = units[index]
    unit.shot_at = index
    for other in units:
        reach = gap_between(unit, other) + unit.radius + (1 - BURST_EDGE) * other.radius
        if other.enemy != unit.enemy and other.plane & GROUND and reach <= BURST_RADIUS:
            _hit(units, index, other)


@inner
def _sweep(units: Array, index: int, age: int) -> None:
    unit = units[index]
    target = units[unit.impact_target]
    if age <= BEAM_LOOPS:
        if BEAM_TRACKS > 0:
            unit.beam_x, unit.beam_y = target.x, target.y
    if age == int(BEAM_LOOPS) or age == int(BEAM_DELAY):
        bit = 1
        for other_index in range(len(units)):
            other = units[other_index]
            if other.enemy == unit.enemy:
                continue
            if age == int(BEAM_LOOPS):
                dx, dy = other.x - unit.beam_x, other.y - unit.beam_y
                along = min(max(dx * unit.beam_dx + dy * unit.beam_dy, -BEAM_HALF_LENGTH), BEAM_HALF_LENGTH)
                near = (dx - along * unit.beam_dx) ** 2 + (dy - along * unit.beam_dy) ** 2 <= (
                    BEAM_RADIUS + other.radius
                ) ** 2
                if near and other.plane & GROUND and other_index != unit.impact_target:
                    unit.scorched |= bit
            if age == int(BEAM_DELAY) and unit.scorched & bit:
                _hit(units, index, other)
                _hit(units, index, other)
            bit <<= 1
    if age == int(BEAM_END):
        _hit(units, index, target)
        _hit(units, index, target)


@inner
def land(units: Array, index: int) -> None:
    """One loop of the damage that a unit has under way. The unit may have died since."""
    unit = units[index]
    unit.impact_in -= 1
    if unit.weapon == BEAMS:
        _sweep(units, index, int(BEAM_END) - unit.impact_in)
    elif unit.impact_in == 0:
        if unit.weapon == BURST:
            _burst(units, index)
        elif unit.weapon != BLADES or (
            unit.health > 0 and gap_between(unit, units[unit.impact_target]) <= BLADE_REACH
        ):
            _hit(units, index, units[unit.impact_target])


@inner
def fire(units: Array, index: int, stream: Array) -> None:
    unit = units[index]
    target = units[unit.target]
    # The game lengthens each period by -1 to 2 loops.
    unit.cooldown += unit.period + 3 * uniform(stream) - 1
    unit.recovering = unit.backswing
    unit.impact_target = unit.shot_at = unit.target
    if unit.weapon == MISSILE:
        unit.impact_in = 1 + int(max(gap_between(unit, target), 0.0) / MISSILE_SPEED)
    elif unit.weapon == BEAMS:
        unit.beam_x, unit.beam_y = target.x, target.y
        unit.beam_dx, unit.beam_dy = -unit.facing_y, unit.facing_x
        unit.impact_in, unit.scorched = int(BEAM_END), 0
    elif unit.weapon == BURST:
        unit.health, unit.impact_in = 0, 1
    else:
        if unit.weapon == BLADES:
            unit.impact_in = int(SECOND_BLADE_DELAY)
        _hit(units, index, target)


@inner
def heal(unit: Unit, patient: Unit) -> None:
    amount = min(HEAL_RATE, patient.max_health - patient.health, unit.energy * _HEALTH_PER_ENERGY)
    patient.health += amount
    unit.energy = max(unit.energy - amount / _HEALTH_PER_ENERGY, 0.0)
    unit.shot_at = unit.target


@inner
def regenerate(unit: Unit, loops: int) -> None:
    unit.health = min(unit.health + unit.health_regen * loops, unit.max_health)
    unit.energy = min(unit.energy + _ENERGY_REGEN * loops, _MAX_ENERGY)
    charging = min(max(unit.since_hit - _SHIELD_DELAY, 0), loops)
    unit.shield = min(unit.shield + SHIELD_REGEN * charging, unit.max_shield)
