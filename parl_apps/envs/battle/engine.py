"""The game loop: orders in, eight loops of battle, observations out."""

import math
from collections.abc import Callable

import numpy as np

from parl_apps.envs.battle.combat import can_target, fire, heal, land, regenerate, uniform
from parl_apps.envs.battle.compiled import SOURCES, entry, inner
from parl_apps.envs.battle.movement import collides, gap_between, fly, move_all, turn_towards, walk
from parl_apps.envs.battle.observation import Layout, observe, tally, team_reward, write_state
from parl_apps.envs.battle.opponent import choose_patient, choose_target
from parl_apps.envs.battle.terrain import Terrain
from parl_apps.envs.battle.units import (
    BEAMS,
    BLADES,
    COMPASS_X,
    COMPASS_Y,
    FIRST_MOVE,
    FIRST_TARGET,
    FLYER,
    HEAL,
    LOOPS_PER_STEP,
    NOBODY,
    STRIDER,
)
from parl_apps.envs.contract import Array

SLOT = np.dtype(
    [
        ("steps", np.int32),
        ("enemy_worth", np.float64),
        ("dead_allies", np.float32),
        ("dead_enemies", np.float32),
        ("won", np.float32),
        ("terminated", np.bool_),
        ("truncated", np.bool_),
    ],
    align=True,
)
"""One battle's progress."""

_MOVE_AMOUNT = 2
SCAN_PERIOD = 6
SCAN_JITTER = 6
BUSY_PERIOD = 4
PRE_SCAN = 1
ARRIVED = 0.1
REISSUE = 1
BLADE_CANCEL = 1
HOLD_SLOP = 0.4
SWING_SCAN = 0
BLADE_SWING = 0
BAD_ORDER = 0
FACE = 1
BEAM_CANCEL = 0
FOLLOW = 0.0
CHASE_COOL = 1


@inner
def _give_order(units: Array, agent: int, action: int, n_allies: int) -> None:
    """An order that the game refuses, such as healing the unhurt, leaves the last one standing."""
    unit = units[agent]
    target = NOBODY
    if action >= FIRST_TARGET:
        target = action - FIRST_TARGET + (0 if unit.weapon == HEAL else n_allies)
        if not can_target(unit, units[target]):
            if BAD_ORDER == 0:
                return
            if BAD_ORDER == 1:
                target = NOBODY
    if target != unit.target or target == NOBODY:
        unit.winding = unit.recovering = unit.engaged = 0
        if unit.weapon == BLADES and BLADE_CANCEL > (0 if target == NOBODY else 1):
            unit.impact_in = 0
        if unit.weapon == BEAMS and BEAM_CANCEL > (0 if target == NOBODY else 1):
            unit.impact_in = 0
    if REISSUE > 0:
        unit.recovering = 0
    unit.target = target
    unit.has_goal = FIRST_MOVE <= action < FIRST_TARGET
    if unit.has_goal:
        unit.goal_x = unit.x + _MOVE_AMOUNT * COMPASS_X[action - FIRST_MOVE]
        unit.goal_y = unit.y + _MOVE_AMOUNT * COMPASS_Y[action - FIRST_MOVE]
        if unit.mover != FLYER:
            unit.velocity_x = unit.speed * COMPASS_X[action - FIRST_MOVE]
            unit.velocity_y = unit.speed * COMPASS_Y[action - FIRST_MOVE]


@inner
def _attack(units: Array, index: int, stream: Array) -> bool:
    """One loop of dealing with the target. False if it is out of reach."""
    unit = units[index]
    target = units[unit.target]
    dx, dy = target.x - unit.x, target.y - unit.y
    distance = math.sqrt(dx * dx + dy * dy) + 1e-6
    slop = unit.range_slop if unit.winding else min(HOLD_SLOP, unit.range_slop) * unit.engaged
    unit.engaged = distance - unit.radius - target.radius <= unit.range + slop
    if not unit.engaged:
        unit.winding = 0
        return False
    if unit.weapon == HEAL:
        if can_target(unit, target):
            heal(unit, target)
        return True
    if unit.mover == STRIDER or FACE == 0:  # Its turret needs no turning.
        unit.facing_x, unit.facing_y = dx / distance, dy / distance
    facing = turn_towards(unit, dx / distance, dy / distance)
    if not unit.winding and facing and unit.cooldown <= 0 and can_target(unit, target):
        unit.winding = unit.wind_up + 1
    if unit.winding:
        unit.winding -= 1
        if not unit.winding:
            fire(units, index, stream)
            if unit.weapon == BLADES:
                unit.recovering += int(BLADE_SWING)
    return True


@inner
def _play_loops(
    units: Array,
    loops: int,
    n_allies: int,
    turn_U: Array,
    stream: Array,
    terrain: Terrain,
    near_U: Array,
    blockers_U4: Array,
) -> None:
    for loop in range(loops):
        for index in turn_U:
            unit = units[index]
            if unit.impact_in:
                land(units, index)
            if unit.health <= 0:
                continue
            # The fraction by which a cooldown runs out is carried into the next, but only in unbroken fire.
            unit.cooldown = unit.cooldown - 1 if unit.cooldown > 0 or unit.winding else 0
            unit.recovering -= 1
            unit.since_hit += 1
            unit.since_call += 1
            lost = unit.target != NOBODY and units[unit.target].health <= 0
            if lost:
                unit.target = NOBODY
                unit.winding = unit.engaged = 0
            unit.since_fired += 1
            unit.scan_in -= 1
            ready = PRE_SCAN > 0 and unit.engaged and unit.cooldown <= 0
            if unit.enemy and not unit.winding and (lost or ready or unit.scan_in <= 0):
                unit.scan_in = (
                    int(SCAN_PERIOD + SCAN_JITTER * uniform(stream))
                    if unit.target == NOBODY
                    else int(BUSY_PERIOD)
                )
                if unit.weapon == HEAL:
                    choose_patient(units, index, n_allies)
                elif unit.recovering <= 0 or SWING_SCAN > 0 or (unit.target == NOBODY and SWING_SCAN == 0):
                    choose_target(units, index, n_allies)
                else:
                    unit.scan_in = 0

            if unit.target != NOBODY:
                moves = not _attack(units, index, stream)
                if (
                    FOLLOW > 0
                    and not unit.winding
                    and unit.cooldown > 0
                    and unit.range < 1
                    and not collides(unit, units[unit.target])
                ):
                    moves = gap_between(unit, units[unit.target]) > -FOLLOW
                to_x, to_y = units[unit.target].x, units[unit.target].y
                if (
                    unit.weapon == HEAL
                    and not unit.enemy
                    and not can_target(unit, units[unit.target])
                    and BAD_ORDER < 2
                ):
                    unit.target = NOBODY
            else:
                to_x, to_y = unit.goal_x, unit.goal_y
                if (to_x - unit.x) ** 2 + (to_y - unit.y) ** 2 < ARRIVED**2:
                    unit.has_goal = False
                moves = unit.has_goal != 0
            if moves and unit.recovering <= 0 and unit.speed > 0:
                walk(units, index, to_x, to_y, terrain, near_U, blockers_U4)
            elif unit.mover == FLYER:
                fly(unit, unit.x, unit.y, terrain)
        move_all(units, turn_U, terrain, near_U)
    for index in range(len(units)):
        if units[index].health > 0:
            regenerate(units[index], loops)


def _compile(sources: int) -> Callable[..., int]:
    @entry
    def advance(
        chosen_E: Array,
        loops: int,
        action_EN: Array,
        allowed_ENA: Array,
        units_EU: Array,
        slots_E: Array,
        turn_EU: Array,
        stream_E1: Array,
        layout: Layout,
        terrain: Terrain,
        near_U: Array,
        blockers_U4: Array,
        obs_ENO: Array,
        state_ES: Array,
        mask_ENA: Array,
        reward_EN: Array,
    ) -> int:
        """Play `loops` game loops in the chosen slots and observe them. A whole step obeys the actions and is
        paid; fewer loops open a battle, and none only observes.

        Returns -1, or else does nothing and returns the flat index of an action that is not available.
        """
        _ = sources
        n_allies = layout.n_allies
        whole_step = loops == LOOPS_PER_STEP
        for env in range(len(slots_E) if whole_step else 0):
            for agent in range(n_allies if chosen_E[env] else 0):
                action = action_EN[env, agent]
                if not (0 <= action < layout.n_actions and allowed_ENA[env, agent, action]):
                    return env * n_allies + agent
        for env in range(len(slots_E)):
            reward = 0.0
            if chosen_E[env]:
                units, slot = units_EU[env], slots_E[env]
                for index in range(len(units) if whole_step else 0):
                    units[index].shot_at = NOBODY
                    if index < n_allies and units[index].health > 0:
                        _give_order(units, index, action_EN[env, index], n_allies)
                _play_loops(
                    units, loops, n_allies, turn_EU[env], stream_E1[env], terrain, near_U, blockers_U4
                )
                observe(units, layout, terrain, obs_ENO[env], mask_ENA[env])
                write_state(units, layout, action_EN[env], state_ES[env])
                _, _, slot.dead_allies, lost = tally(units, 0 * n_allies, n_allies)
                worth, full_worth, slot.dead_enemies, beaten = tally(units, n_allies, len(units))
                won = beaten and not lost
                if whole_step:
                    reward = team_reward(slot.enemy_worth - worth, full_worth, won, layout)
                    slot.steps += 1
                slot.enemy_worth, slot.won, slot.terminated = worth, won, beaten or lost
                slot.truncated = not slot.terminated and slot.steps >= layout.limit
            if chosen_E[env] or whole_step:
                for agent in range(n_allies):
                    reward_EN[env, agent] = reward
        return -1

    return advance


advance = _compile(SOURCES)
