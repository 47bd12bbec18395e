"""The game loop: orders in, eight loops of battle, observations out."""

import numpy as np

from parl_apps.envs.battle.combat import change_target, engage, land, regenerate
from parl_apps.envs.battle.compiled import entry, inner
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.movement import fly, move_all
from parl_apps.envs.battle.observation import Layout, hide_unspotted, observe, write_state
from parl_apps.envs.battle.opponent import fire_at_will, think
from parl_apps.envs.battle.reward import Reward, settle
from parl_apps.envs.battle.steering import PLAN_LOOPS, snap_goal, walk
from parl_apps.envs.battle.terrain import Terrain
from parl_apps.envs.battle.units import (
    COMPASS_X,
    COMPASS_Y,
    FIRST_MOVE,
    FIRST_TARGET,
    FLYER,
    HEAL,
    LOOPS_PER_STEP,
    NO_OP,
    NOBODY,
    STOP,
    STRIDER,
    Battle,
    can_target,
    roll,
)
from parl_apps.envs.contract import Array

_MOVE_AMOUNT = 2
_ARRIVED = 0.1


@inner
def _give_order(units: Array, agent: int, action: int, n_allies: int, terrain: Terrain) -> None:
    """An order that the game refuses, such as healing the unhurt, leaves the last one standing."""
    unit = units[agent]
    target = NOBODY
    if action >= FIRST_TARGET:
        target = action - FIRST_TARGET + (0 if unit.weapon == HEAL else n_allies)
        if (
            target >= len(units)
            or units[target].enemy == (unit.weapon == HEAL)
            or not can_target(unit, units[target])
        ):
            return
    if action == NO_OP or (unit.is_unbidden and action == STOP):
        return
    if target != unit.target or target == NOBODY:
        change_target(unit, target)
    unit.is_unbidden = False
    unit.has_goal = FIRST_MOVE <= action < FIRST_TARGET
    if unit.has_goal:
        x, y = COMPASS_X[action - FIRST_MOVE], COMPASS_Y[action - FIRST_MOVE]
        unit.goal_x, unit.goal_y = unit.x + _MOVE_AMOUNT * x, unit.y + _MOVE_AMOUNT * y
        if unit.mover == STRIDER:
            snap_goal(unit, terrain)
        if unit.mover != FLYER:  # So that those behind do not take it for an obstacle.
            unit.velocity_x, unit.velocity_y = unit.speed * x, unit.speed * y


@inner
def _play_loop(
    units: Array,
    loop: int,
    n_allies: int,
    battle: Battle,
    terrain: Terrain,
    blockers_U4: Array,
    fitted: Fitted,
) -> None:
    for turn in range(len(units)):
        index = np.int64(units[turn].turn_of)
        unit = units[index]
        was_moving, unit.moves = unit.moves, False
        if unit.impact_in:
            land(units, index, fitted)
        if unit.health <= 0:
            continue
        # The fraction by which a cooldown runs out is carried into the next, but only in unbroken fire.
        unit.cooldown = unit.cooldown - 1 if unit.cooldown > 0 or unit.winding else 0
        unit.recovering -= 1
        unit.since_hit += 1
        unit.wary = max(unit.wary - 1, 0)
        if unit.target != NOBODY and units[unit.target].health <= 0:
            unit.target, unit.winding, unit.scan_in, unit.is_engaged = NOBODY, 0, 0, False
        if unit.enemy:
            think(units, index, n_allies, battle, fitted)
        elif unit.fires_when_idle and unit.target == NOBODY and not unit.has_goal:
            fire_at_will(units, index, n_allies, battle, fitted)

        if unit.target != NOBODY:
            target = units[unit.target]
            goes, to_x, to_y = not engage(units, index, battle, fitted), target.x, target.y
            if unit.is_unbidden and goes:
                unit.target, goes = NOBODY, False
            elif not unit.enemy and not can_target(unit, target):
                unit.target = NOBODY
        else:
            to_x, to_y = unit.goal_x, unit.goal_y
            dx, dy = to_x - unit.x, to_y - unit.y
            goes = unit.has_goal != 0 and dx * dx + dy * dy >= _ARRIVED**2
            unit.has_goal = goes
        if unit.mover == FLYER:
            fly(unit, (to_x - unit.x) * goes, (to_y - unit.y) * goes, fitted.flyer_swerve)
        elif goes and unit.recovering <= 0 and unit.speed > 0:
            if was_moving and loop % PLAN_LOOPS:
                unit.moves = True
            else:
                walk(units, index, np.float64(to_x), np.float64(to_y), terrain, blockers_U4, battle, fitted)
    move_all(units, terrain, battle, fitted)


@entry
def deal(
    chosen_E: Array,
    seed_E: Array,
    lineup_EU: Array,
    goal_span_2: Array,
    n_allies: int,
    units_EU: Array,
    battles_E: Array,
) -> None:
    """Set up the chosen slots, drawing the enemies' numbering, their goal and the order of play."""
    n_units = units_EU.shape[1]
    for env in range(len(battles_E)):
        if not chosen_E[env]:
            continue
        units, battle = units_EU[env], battles_E[env]
        battle.seed, battle.draws, battle.steps = seed_E[env], 0, 0
        goal_share = roll(battle)
        # The game lists each enemy, in order of creation, in either the first or the last free place.
        first, last = 0, n_units - 1
        for created in range(n_units):
            if created < n_allies or roll(battle) < 0.5:
                place, first = first, first + 1
            else:
                place, last = last, last - 1
            units[place] = lineup_EU[env, created]
            units[place].goal_x += goal_share * goal_span_2[0]
            units[place].goal_y += goal_share * goal_span_2[1]
        for turn in range(n_units):
            swapped = int(roll(battle) * (turn + 1))
            units[turn].turn_of = units[swapped].turn_of
            units[swapped].turn_of = turn


@entry
def advance(
    chosen_E: Array,
    loops: int,
    action_EN: Array,
    allowed_ENA: Array,
    units_EU: Array,
    battles_E: Array,
    layout: Layout,
    reward: Reward,
    fitted: Fitted,
    terrain_1: Array,
    blockers_U4: Array,
    obs_ENO: Array,
    state_ES: Array,
    mask_ENA: Array,
    reward_EN: Array,
) -> int:
    """Play `loops` game loops in the chosen slots and observe them. Only a whole step obeys the actions
    and is paid; fewer loops open a battle.

    Returns -1, or else does nothing and returns the flat index of an action that is not allowed.
    """
    n_allies, terrain, whole_step = layout.n_allies, terrain_1[0], loops == LOOPS_PER_STEP
    for env in range(len(battles_E) if whole_step else 0):
        for agent in range(n_allies if chosen_E[env] else 0):
            action = action_EN[env, agent]
            if not 0 <= action < layout.n_actions or not allowed_ENA[env, agent, action]:
                return env * n_allies + agent
    for env in range(len(battles_E)):
        paid = 0.0
        if chosen_E[env]:
            units, battle = units_EU[env], battles_E[env]
            for index in range(len(units) if whole_step else 0):
                units[index].shot_at = NOBODY
                if index < n_allies and units[index].health > 0:
                    _give_order(units, index, action_EN[env, index], n_allies, terrain)
            for loop in range(loops):
                _play_loop(units, loop, n_allies, battle, terrain, blockers_U4, fitted)
            for index in range(len(units)):
                if units[index].health > 0:
                    regenerate(units[index], loops)
            observe(units, layout, terrain, obs_ENO[env], mask_ENA[env])
            if layout.smacv2:
                hide_unspotted(units, layout, battle, obs_ENO[env])
            write_state(units, layout, action_EN[env], state_ES[env])
            earned = settle(units, battle, layout, reward)
            if whole_step:
                paid = earned
                battle.steps += 1
            battle.truncated = not battle.terminated and battle.steps >= layout.limit
        for agent in range(n_allies):
            reward_EN[env, agent] = paid
    return -1
