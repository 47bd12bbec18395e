"""SMAC's observations, state and action masks, from the units as they stand."""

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
    NOBODY,
    STOP,
    WALKER,
    Battle,
    Unit,
    roll,
)
from parl_apps.envs.contract import Array

CENTRE = SIZE / 2
PLAYABLE = SIZE - 2 * BORDER


class Layout(NamedTuple):
    """The sizes that shape a map's vectors."""

    n_allies: int
    n_enemies: int
    ally_shields: int
    """1 if that side's rows have a shield column."""
    enemy_shields: int
    type_bits: int
    smacv2: int
    """1 shows an agent its own position, lets enemies vanish, and pays nothing for their regeneration."""
    healers: int
    """1 if the allies can have one."""
    n_actions: int
    limit: int

    @property
    def enemy_row(self) -> int:
        """The numbers that an observation holds for one enemy."""
        return 5 + self.enemy_shields + self.type_bits

    @property
    def ally_row(self) -> int:
        return 5 + self.ally_shields + self.type_bits

    @property
    def obs_size(self) -> int:
        return self.n_enemies * self.enemy_row + self.n_allies * self.ally_row + 2 * self.smacv2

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
def hide_unspotted(units: Array, layout: Layout, battle: Battle, obs_NO: Array) -> None:
    """SMACv2's vanishing enemies. Its agents look in a new random order each step, and the first to have an
    enemy in sight, even a dead one, is that enemy's spotter until either is dead. An enemy that has no
    spotter yet hides from an agent all the enemies numbered below it."""
    n_allies, row = layout.n_allies, 5 + layout.enemy_shields + layout.type_bits
    for index in range(n_allies, len(units)):
        enemy = units[index]
        if enemy.health > 0:  # The dead lie where they were last seen alive.
            enemy.seen_x, enemy.seen_y = enemy.x, enemy.y
        if enemy.health <= 0 or (enemy.spotter != NOBODY and units[enemy.spotter].health <= 0):
            enemy.spotter = NOBODY
    for turn in range(n_allies):
        swapped = int(roll(battle) * (turn + 1))
        units[turn].look_of = units[swapped].look_of
        units[swapped].look_of = turn
    for turn in range(n_allies):
        agent = units[turn].look_of
        unit, n_hidden = units[agent], 0
        for number in range(layout.n_enemies if unit.health > 0 else 0):
            enemy = units[n_allies + number]
            if enemy.spotter == NOBODY:
                dx, dy = enemy.seen_x - unit.x, enemy.seen_y - unit.y
                if math.sqrt(dx * dx + dy * dy) < unit.sight:
                    enemy.spotter = agent
                else:
                    n_hidden = number
        for column in range(4, 4 + n_hidden * row):
            obs_NO[agent, column] = 0
