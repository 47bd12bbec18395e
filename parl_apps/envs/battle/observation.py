"""SMAC's observations, state, action masks and reward, from the units as they stand."""

import math
from typing import NamedTuple

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.terrain import BORDER, SIZE, Terrain
from parl_apps.envs.battle.units import (
    COMPASS_X,
    COMPASS_Y,
    FIRST_MOVE,
    FIRST_TARGET,
    HEAL,
    NO_OP,
    STOP,
    WALKER,
    Unit,
)
from parl_apps.envs.contract import Array

CENTRE = SIZE / 2
PLAYABLE = SIZE - 2 * BORDER
KILL_REWARD = 10
WIN_REWARD = 200
FULL_RETURN = 20


class Layout(NamedTuple):
    """The sizes that shape a map's vectors."""

    n_allies: int
    n_enemies: int
    ally_shields: int
    """1 if that side's rows have a shield column."""
    enemy_shields: int
    type_bits: int
    smacv2: int
    """1 adds the agent's own position to its observation, and pays nothing for enemies' regeneration."""
    n_actions: int
    limit: int

    @property
    def obs_size(self) -> int:
        ally_row, enemy_row = (
            5 + shields + self.type_bits for shields in (self.ally_shields, self.enemy_shields)
        )
        return self.n_enemies * enemy_row + self.n_allies * ally_row + 2 * self.smacv2

    @property
    def state_size(self) -> int:
        ally_row = 4 + self.ally_shields + self.type_bits + self.n_actions
        return self.n_allies * ally_row + self.n_enemies * (3 + self.enemy_shields + self.type_bits)


@inner
def _shield_fraction(unit: Unit) -> float:
    return unit.shield / unit.max_shield if unit.max_shield > 0 else 0.0


@inner
def observe(units: Array, layout: Layout, terrain: Terrain, obs_NO: Array, mask_NA: Array) -> None:
    n_allies = layout.n_allies
    for agent in range(n_allies):
        unit, obs_O, mask_A = units[agent], obs_NO[agent], mask_NA[agent]
        for column in range(len(obs_O)):
            obs_O[column] = 0
        for action in range(len(mask_A)):
            mask_A[action] = False
        mask_A[STOP if unit.health > 0 else NO_OP] = True
        if unit.health <= 0:
            continue
        for way in range(4):
            free = terrain.standable_LXY[WALKER, int(unit.x + COMPASS_X[way]), int(unit.y + COMPASS_Y[way])]
            obs_O[way] = mask_A[FIRST_MOVE + way] = free != 0
        column = 4
        ally_column = column + layout.n_enemies * (5 + layout.enemy_shields + layout.type_bits)
        # Allies come first, which matters: a healer's enemy rows show its mask over allies.
        for index in range(len(units)):
            if index == agent:
                continue
            other = units[index]
            is_enemy = index >= n_allies
            shields = layout.enemy_shields if is_enemy else layout.ally_shields
            at = column if is_enemy else ally_column
            if is_enemy:
                column += 5 + shields + layout.type_bits
            else:
                ally_column += 5 + shields + layout.type_bits
            if other.health <= 0:
                continue
            dx, dy = other.x - unit.x, other.y - unit.y
            distance = math.sqrt(dx * dx + dy * dy)
            action = FIRST_TARGET + (index - n_allies if is_enemy else index)
            if distance <= unit.mask_range and (
                not is_enemy and other.weapon != HEAL if unit.weapon == HEAL else is_enemy
            ):
                mask_A[action] = True
            if distance < unit.sight:
                obs_O[at] = mask_A[action] if is_enemy else True
                obs_O[at + 1], obs_O[at + 2], obs_O[at + 3] = (
                    distance / unit.sight,
                    dx / unit.sight,
                    dy / unit.sight,
                )
                obs_O[at + 4] = other.health / other.max_health
                if shields:
                    obs_O[at + 5] = _shield_fraction(other)
                if layout.type_bits:
                    obs_O[at + 5 + shields + other.type_bit] = 1
        obs_O[ally_column] = unit.health / unit.max_health
        if layout.ally_shields:
            obs_O[ally_column + 1] = _shield_fraction(unit)
        at = ally_column + 1 + layout.ally_shields
        if layout.smacv2:
            obs_O[at], obs_O[at + 1] = unit.x / SIZE, unit.y / SIZE
        if layout.type_bits:
            obs_O[at + 2 * layout.smacv2 + unit.type_bit] = 1


@inner
def write_state(units: Array, layout: Layout, last_action_N: Array, state_S: Array) -> None:
    """A negative last action, as at the start of a battle, sets no bit."""
    for column in range(len(state_S)):
        state_S[column] = 0
    at = 0
    for index in range(len(units)):
        unit = units[index]
        shields = layout.enemy_shields if unit.enemy else layout.ally_shields
        position = at + 2 - unit.enemy
        if unit.health > 0:
            state_S[at] = unit.health / unit.max_health
            if not unit.enemy:
                state_S[at + 1] = (
                    unit.energy if unit.weapon == HEAL else max(unit.cooldown, 0)
                ) / unit.cooldown_scale
            state_S[position], state_S[position + 1] = (
                (unit.x - CENTRE) / PLAYABLE,
                (unit.y - CENTRE) / PLAYABLE,
            )
            if shields:
                state_S[position + 2] = _shield_fraction(unit)
            if layout.type_bits:
                state_S[position + 2 + shields + unit.type_bit] = 1
        at = position + 2 + shields + layout.type_bits
    for agent in range(layout.n_allies):
        if last_action_N[agent] >= 0:
            state_S[at + agent * layout.n_actions + last_action_N[agent]] = 1


@inner
def tally(units: Array) -> tuple[float, float, int, bool]:
    """A side's worth to the other (health, shields and kill rewards) now and unhurt, its dead, and whether it
    is beaten: healers alone cannot fight on."""
    worth = full_worth = 0.0
    dead, beaten = 0, True
    for index in range(len(units)):
        unit = units[index]
        full_worth += unit.max_health + unit.max_shield + KILL_REWARD
        if unit.health > 0:
            worth += float(unit.health) + float(unit.shield) + KILL_REWARD
            beaten &= unit.weapon == HEAL
        else:
            dead += 1
    return worth, full_worth, dead, beaten


@inner
def team_reward(worth_lost: float, full_worth: float, won: bool, layout: Layout) -> float:
    """SMAC takes the absolute value, so it pays for a step in which the enemies only regenerate."""
    paid = max(worth_lost, 0.0) if layout.smacv2 else abs(worth_lost)
    return (paid + WIN_REWARD * won) * FULL_RETURN / (full_worth + WIN_REWARD)
