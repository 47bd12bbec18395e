"""The game loop, which plays two armies alike: actions and orders in, eight loops of battle out."""

import numpy as np

from parl_apps.envs.battle.combat import engage, land, regenerate
from parl_apps.envs.battle.compiled import as_records, entry, inner, scratch
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.ground import GROUND, Ground, lay_out
from parl_apps.envs.battle.movement import fly, move_all
from parl_apps.envs.battle.orders import CARRY_ON, take_action, take_order
from parl_apps.envs.battle.reward import settle
from parl_apps.envs.battle.steering import PLAN_LOOPS, walk
from parl_apps.envs.battle.targeting import fire_at_will, think
from parl_apps.envs.battle.terrain import Terrain
from parl_apps.envs.battle.units import FLYER, LOOPS_PER_STEP, NOBODY, Battle, can_target
from parl_apps.envs.contract import Array
from parl_apps.envs.simulator import uniform

_ARRIVED = 0.1
_FITTED = as_records(Fitted()).dtype


@inner
def _draw_constants(battle: Battle, bounds_KC: Array, value_C: Array) -> None:
    """They follow from the seed, by draws that its battle never reaches, so a snapshot need not hold them."""
    for at in range(len(value_C)):
        value_C[at] = bounds_KC[0, at]
    for at in range(len(value_C) if len(bounds_KC) > 1 else 0):
        value_C[at] += uniform(battle.seed, -2 - at) * (bounds_KC[1, at] - bounds_KC[0, at])


@inner
def _play_loop(
    units: Array, n_acting: int, loop: int, battle: Battle, terrain: Terrain, ground: Ground, fitted: Fitted
) -> None:
    for turn in range(n_acting):
        index = np.int64(ground.acting_U[turn])
        unit = units[index]
        was_moving, unit.moves = unit.moves, False
        if unit.impact_in:
            land(units, index, ground, fitted)
        if unit.health <= 0:
            continue
        # The fraction by which a cooldown runs out is carried into the next, but only in unbroken fire.
        unit.cooldown = unit.cooldown - 1 if unit.cooldown > 0 or unit.winding else 0
        unit.recovering -= 1
        unit.since_hit += 1
        unit.since_call += 1
        unit.wary = max(unit.wary - 1, 0)
        if unit.target != NOBODY and units[unit.target].health <= 0:
            unit.target, unit.winding, unit.scan_in, unit.is_engaged = NOBODY, 0, 0, False
        if not unit.obeys:
            think(units, index, battle, ground, fitted)
        elif unit.target == NOBODY and not unit.has_goal:
            if not (unit.is_agent or unit.holds):
                unit.obeys, unit.is_engaged = False, False
            elif unit.fires_when_idle or unit.holds:
                fire_at_will(units, index, battle, fitted)

        if unit.target != NOBODY:
            target = units[unit.target]
            goes, to_x, to_y = not engage(units, index, battle, ground, fitted), target.x, target.y
            if unit.is_unbidden and goes:
                unit.target, goes = NOBODY, False
            elif unit.obeys and not can_target(unit, target):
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
                walk(units, index, np.float64(to_x), np.float64(to_y), terrain, ground, battle, fitted)
    n_moving = 0
    for turn in range(n_acting):
        unit = units[ground.acting_U[turn]]
        unit.is_yet_to_move, moves = unit.moves, np.float32(unit.moves)
        unit.velocity_x, unit.velocity_y = unit.stride_x * moves, unit.stride_y * moves
        ground.moving_U[n_moving] = unit.index
        n_moving += unit.moves != 0
    move_all(units, n_moving, terrain, battle, ground, fitted)


@entry
def play(
    chosen_E: Array,
    loops: int,
    action_EU: Array,
    order_EU: Array,
    units_EU: Array,
    battles_E: Array,
    layouts: Array,
    reward_1: Array,
    bounds_KC: Array,
    terrain_1: Array,
) -> None:
    """Play `loops` game loops in the chosen slots. Only a whole step obeys the actions and orders, and is
    paid; fewer loops open a battle."""
    fitted_1 = scratch(_FITTED, 1)
    reward, fitted, terrain = reward_1[0], fitted_1[0], terrain_1[0]
    ground, whole_step = scratch(GROUND, 1)[0], loops == LOOPS_PER_STEP
    for env in range(len(battles_E)):
        units, battle = units_EU[env], battles_E[env]
        battle.paid[0] = battle.paid[1] = 0
        if not chosen_E[env]:
            continue
        _draw_constants(battle, bounds_KC, fitted_1.view(np.float64))
        for index in range(len(units)):
            unit, order = units[index], order_EU[env, index]
            unit.last_action = action_EU[env, index] if whole_step else NOBODY
            if whole_step:
                unit.shot_at = NOBODY
                if unit.health > 0 and unit.is_agent:
                    take_action(units, index, action_EU[env, index], layouts[unit.army], terrain)
                elif unit.health > 0 and order.kind != CARRY_ON:
                    take_order(units, index, order, terrain)
            order.kind = CARRY_ON
        n_acting = lay_out(units, ground)
        for loop in range(loops):
            _play_loop(units, n_acting, loop, battle, terrain, ground, fitted)
        for index in range(len(units)):
            if units[index].health > 0:
                regenerate(units[index], loops)
        settle(units, battle, layouts, reward)
        if whole_step:
            battle.steps += 1
        else:
            battle.paid[0] = battle.paid[1] = 0
        battle.truncated = not battle.terminated and battle.steps >= layouts[0].limit
