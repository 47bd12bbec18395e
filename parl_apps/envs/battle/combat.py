"""Weapons, damage, healing and regeneration. Times are in game loops."""

import math

import numpy as np

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.ground import Ground, bury
from parl_apps.envs.battle.movement import gap_between, turn_towards
from parl_apps.envs.battle.targeting import call_for_help
from parl_apps.envs.battle.units import (
    BEAMS,
    BLADES,
    BURST,
    HEAL,
    LOOPS_PER_SECOND,
    MISSILE,
    NOBODY,
    Battle,
    Unit,
    UnitType,
    can_target,
    roll,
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
_SECOND_BLADE_DELAY = 6
_SECOND_BLADE_REACH = 2
_BEAM_RADIUS = 0.15
_SWEEP_LOOPS, _BEAM_LOOPS = 4, 6
"""After firing, until the beams have crossed their line, and until their damage lands."""
_LAUNCH_LOOPS = 2
_HALF_TURN_LOOPS = 3


def shortest_period(unit: UnitType) -> float:
    """In seconds. A unit has only one attack under way at a time."""
    flight = (unit.range + unit.range_slop) / unit.missile_speed * LOOPS_PER_SECOND + _LAUNCH_LOOPS
    landing = {"missile": flight, "blades": _SECOND_BLADE_DELAY, "beams": _BEAM_LOOPS}.get(unit.weapon, 0)
    # A period can come out a loop short, and a wind-up begins with a loop of its own.
    return math.ceil(max(landing, unit.wind_up * LOOPS_PER_SECOND + 1) + 1) / LOOPS_PER_SECOND


@inner
def _hit(
    units: Array, attacker_index: int, victim_index: int, times: int, ground: Ground, fitted: Fitted
) -> None:
    """Shields take the damage first; armour counts only against what gets through."""
    attacker, victim = units[attacker_index], units[victim_index]
    if victim.health <= 0:
        return
    light, armoured = np.float64(victim.light), np.float64(victim.armoured)
    damage = attacker.damage + attacker.light_bonus * light + attacker.armoured_bonus * armoured
    for _ in range(times):
        absorbed = min(damage, victim.shield)
        victim.shield -= absorbed
        if damage > absorbed:
            victim.health = max(victim.health - max(damage - absorbed - victim.armour, _MIN_DAMAGE), 0.0)
    victim.since_hit = 0
    if not victim.is_agent:
        call_for_help(units, victim_index, attacker_index, fitted)
    if victim.health <= 0:
        bury(victim, ground)
        if victim.weapon == BURST:
            victim.impact_in = 1


@inner
def _sweep(units: Array, index: int) -> None:
    """One loop of two beams that cross a line from its opposite ends. Each marks the units that it passes.

    They aim at the ground, so the target is hurt only as any other unit is.
    """
    unit, bit = units[index], 1
    end = BEAM_HALF_LENGTH * (2 * (_BEAM_LOOPS - unit.impact_in) / _SWEEP_LOOPS - 1)
    start = end - 2 * BEAM_HALF_LENGTH / _SWEEP_LOOPS
    for other_index in range(len(units)):
        other = units[other_index]
        if other.army == unit.army:
            continue
        dx, dy = other.x - unit.beam_x, other.y - unit.beam_y
        along, across = dx * unit.beam_dx + dy * unit.beam_dy, dx * unit.beam_dy - dy * unit.beam_dx
        room = (_BEAM_RADIUS + other.radius) ** 2 - across * across
        unit.left_marks |= bit * ((along - min(max(along, start), end)) ** 2 <= room)
        unit.right_marks |= bit * ((along + min(max(-along, start), end)) ** 2 <= room)
        bit <<= 1


@inner
def _is_within(unit: Unit, other: Unit, reach: float) -> bool:
    """A weapon's reach grows where a map gives the unit a range that it would not cover."""
    return gap_between(unit, other) <= max(reach, unit.range + unit.range_slop)


@inner
def _splash(units: Array, index: int, ground: Ground, fitted: Fitted) -> None:
    unit, bit = units[index], 1
    for other_index in range(len(units)):
        other = units[other_index]
        if other.army == unit.army:
            continue
        hits = int(unit.left_marks & bit != 0) + int(unit.right_marks & bit != 0)
        if unit.weapon == BURST:
            unit.shot_at = index
            hits = int(_is_within(unit, other, BURST_RADIUS - unit.radius))
        if hits and other.plane & unit.hits_planes:
            _hit(units, index, other_index, hits, ground, fitted)
        bit <<= 1


@inner
def land(units: Array, index: int, ground: Ground, fitted: Fitted) -> None:
    """One loop of the damage that a unit has under way. The unit may have died since."""
    unit = units[index]
    unit.impact_in -= 1
    if unit.is_sweeping and unit.health > 0 and _BEAM_LOOPS - unit.impact_in <= _SWEEP_LOOPS:
        _sweep(units, index)
    if unit.impact_in:
        return
    if unit.weapon in (BURST, BEAMS):
        _splash(units, index, ground, fitted)
    elif unit.weapon != BLADES or (
        unit.health > 0 and _is_within(unit, units[unit.impact_target], _SECOND_BLADE_REACH)
    ):
        _hit(units, index, np.int64(unit.impact_target), np.int64(1), ground, fitted)


@inner
def change_target(unit: Unit, target: int) -> None:
    """A new order ends its wind-up and its backswing, and may cut short the attack under way."""
    unit.target, unit.winding, unit.recovering = target, 0, 0
    if unit.weapon == BLADES and target != unit.impact_target:
        unit.impact_in = 0
    elif target != NOBODY and target != unit.impact_target:
        unit.is_sweeping = False


@inner
def _fire(unit: Unit, target: Unit, gap: float, battle: Battle, ground: Ground) -> None:
    # The game lengthens each period by -1 to 2 loops.
    unit.cooldown += unit.period + 3 * roll(battle) - 1
    unit.recovering, unit.is_engaged = unit.backswing, True
    unit.impact_target = unit.shot_at = unit.target
    if unit.weapon == MISSILE:
        unit.impact_in = _LAUNCH_LOOPS + int(max(gap, 0.0) / unit.missile_speed)
    elif unit.weapon == BEAMS:
        unit.beam_dx, unit.beam_dy = -unit.facing_y, unit.facing_x
        unit.beam_x, unit.beam_y = target.x, target.y
        unit.impact_in, unit.is_sweeping = _BEAM_LOOPS, True
        unit.left_marks = unit.right_marks = 0
    elif unit.weapon == BURST:
        unit.health, unit.impact_in = 0, 1
        bury(unit, ground)
    elif unit.weapon == BLADES:
        unit.impact_in = _SECOND_BLADE_DELAY


@inner
def engage(units: Array, index: int, battle: Battle, ground: Ground, fitted: Fitted) -> bool:
    """One loop of attacking or healing the target. False if it is out of reach."""
    unit = units[index]
    target = units[unit.target]
    if unit.weapon == HEAL and not (unit.obeys or can_target(unit, target)):
        return False  # It flies above the friend whom it follows.
    dx, dy = target.x - unit.x, target.y - unit.y
    reach = unit.radius + target.radius + unit.range + unit.range_slop * (unit.winding != 0)
    if dx * dx + dy * dy > reach * reach:
        unit.winding = 0
        return False
    if unit.cooldown > _HALF_TURN_LOOPS:
        return True
    if unit.weapon == HEAL:
        if can_target(unit, target):
            amount = min(HEAL_RATE, target.max_health - target.health, unit.energy * _HEALTH_PER_ENERGY)
            target.health = min(target.health + amount, target.max_health)
            unit.energy = max(unit.energy - amount / _HEALTH_PER_ENERGY, 0.0)
            unit.shot_at = unit.target
        return True
    distance = math.sqrt(dx * dx + dy * dy) + 1e-6
    if turn_towards(unit, dx / distance, dy / distance) and not unit.winding and unit.cooldown <= 0:
        unit.winding = unit.wind_up + 1
    if unit.winding:
        unit.winding -= 1
        if not unit.winding:
            _fire(unit, target, distance - unit.radius - target.radius, battle, ground)
            if unit.weapon == BLADES or not unit.impact_in:
                _hit(units, index, np.int64(unit.target), np.int64(unit.health > 0), ground, fitted)
    return True


@inner
def regenerate(unit: Unit, loops: int) -> None:
    unit.health = min(unit.health + unit.health_regen * loops, unit.max_health)
    unit.energy = min(unit.energy + _ENERGY_REGEN * loops, _MAX_ENERGY)
    charging = min(max(unit.since_hit - _SHIELD_DELAY, 0), loops)
    unit.shield = min(unit.shield + SHIELD_REGEN * charging, unit.max_shield)
