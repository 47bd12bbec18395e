"""SMAC's observations, state and action masks, from the units as they stand."""

import math
from typing import NamedTuple

import numpy as np

from parl_apps.envs.battle.compiled import entry, inner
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
    """How one army sees the battle: its own units are the allies."""

    n_allies: int
    n_enemies: int
    first_ally: int
    """Where its units begin among a battle's."""
    first_enemy: int
    east: int
    """-1 if it sees the map mirrored along that axis, and otherwise 1."""
    north: int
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
    masks_range: int = 1
    """0 offers attacks on all the living, and ignores those that are out of range."""
    told_share: float = 1.0
    """The chance that an agent can see an enemy that another has spotted."""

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
def _in_view(value: float, sign: int) -> float:
    """A coordinate as an army sees it, which for a mirrored one is counted from the map's other edge."""
    return value if sign > 0 else np.float32(SIZE) - value


@inner
def _is_free(x: float, y: float, layout: Layout, terrain: Terrain) -> bool:
    cell_x = int(x) if layout.east > 0 else SIZE - 1 - int(x)
    cell_y = int(y) if layout.north > 0 else SIZE - 1 - int(y)
    return terrain.standable_LXY[WALKER, cell_x, cell_y] != 0


@inner
def _observe(units: Array, layout: Layout, terrain: Terrain, obs_NO: Array, mask_NA: Array) -> None:
    n_allies, east, north = layout.n_allies, np.float32(layout.east), np.float32(layout.north)
    for agent in range(n_allies):
        unit, obs_O, mask_A = units[layout.first_ally + agent], obs_NO[agent], mask_NA[agent]
        for column in range(len(obs_O)):
            obs_O[column] = 0
        for action in range(len(mask_A)):
            mask_A[action] = False
        mask_A[STOP if unit.health > 0 else NO_OP] = True
        if unit.health <= 0:
            continue
        x, y = _in_view(unit.x, layout.east), _in_view(unit.y, layout.north)
        for way in range(4):
            obs_O[way] = mask_A[FIRST_MOVE + way] = _is_free(
                x + COMPASS_X[way], y + COMPASS_Y[way], layout, terrain
            )
        column = 4
        ally_column = column + layout.n_enemies * (5 + layout.enemy_shields + layout.type_bits)
        in_range = 0
        # Allies come first, which matters: a healer's enemy rows show its mask over allies.
        for place in range(len(units)):
            if place == agent:
                continue
            is_enemy = place >= n_allies
            number = place - n_allies * is_enemy
            other = units[
                units[layout.first_enemy + number].listed if is_enemy else layout.first_ally + number
            ]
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
            if not is_enemy and other.weapon != HEAL if unit.weapon == HEAL else is_enemy:
                in_range |= (distance <= unit.mask_range) << number
                mask_A[FIRST_TARGET + number] = distance <= unit.mask_range or not layout.masks_range
            if distance < unit.sight:
                obs_O[at] = in_range >> number & 1 if is_enemy else 1
                obs_O[at + 1], obs_O[at + 2], obs_O[at + 3] = (
                    distance / unit.sight,
                    dx / unit.sight * east,
                    dy / unit.sight * north,
                )
                obs_O[at + 4] = other.health / other.max_health
                if shields:
                    obs_O[at + 5] = _shield_fraction(other)
                if layout.type_bits:
                    obs_O[at + 5 + shields + (other.foe_bit if is_enemy else other.type_bit)] = 1
        obs_O[ally_column] = unit.health / unit.max_health
        if layout.ally_shields:
            obs_O[ally_column + 1] = _shield_fraction(unit)
        at = ally_column + 1 + layout.ally_shields
        if layout.smacv2:
            obs_O[at], obs_O[at + 1] = x / SIZE, y / SIZE
        if layout.type_bits:
            obs_O[at + 2 * layout.smacv2 + unit.type_bit] = 1


@inner
def _write_state(units: Array, layout: Layout, state_S: Array) -> None:
    for column in range(len(state_S)):
        state_S[column] = 0
    at = 0
    for place in range(len(units)):
        is_enemy = place >= layout.n_allies
        number = place - layout.n_allies * is_enemy
        unit = units[units[layout.first_enemy + number].listed if is_enemy else layout.first_ally + number]
        shields = layout.enemy_shields if is_enemy else layout.ally_shields
        position = at + 2 - is_enemy
        if unit.health > 0:
            state_S[at] = unit.health / unit.max_health
            if not is_enemy:
                state_S[at + 1] = (
                    unit.energy if unit.weapon == HEAL else max(unit.cooldown, 0)
                ) / unit.cooldown_scale
            state_S[position], state_S[position + 1] = (
                (_in_view(unit.x, layout.east) - CENTRE) / PLAYABLE,
                (_in_view(unit.y, layout.north) - CENTRE) / PLAYABLE,
            )
            if shields:
                state_S[position + 2] = _shield_fraction(unit)
            if layout.type_bits:
                state_S[position + 2 + shields + (unit.foe_bit if is_enemy else unit.type_bit)] = 1
        at = position + 2 + shields + layout.type_bits
    for agent in range(layout.n_allies):
        action = units[layout.first_ally + agent].last_action
        if action != NOBODY:
            state_S[at + agent * layout.n_actions + action] = 1


@inner
def _hide_unspotted(units: Array, layout: Layout, battle: Battle, obs_NO: Array) -> None:
    """SMACv2's vanishing enemies. Its agents look in a new random order each step, and the first to have an
    enemy in sight, even a dead one, is that enemy's spotter until either is dead. Each other agent is told
    of it by chance. An enemy that an agent knows nothing of hides all the enemies numbered below it."""
    allies = units[layout.first_ally : layout.first_ally + layout.n_allies]
    row = 5 + layout.enemy_shields + layout.type_bits
    for index in range(layout.first_enemy, layout.first_enemy + layout.n_enemies):
        enemy = units[index]
        if enemy.health > 0:  # The dead lie where they were last seen alive.
            enemy.seen_x, enemy.seen_y = enemy.x, enemy.y
        if enemy.health <= 0 or (enemy.spotter != NOBODY and allies[enemy.spotter].health <= 0):
            enemy.spotter = NOBODY
    for turn in range(len(allies)):
        swapped = int(roll(battle) * (turn + 1))
        allies[turn].look_of = allies[swapped].look_of
        allies[swapped].look_of = turn
    for turn in range(len(allies)):
        agent = allies[turn].look_of
        unit, n_hidden = allies[agent], 0
        for number in range(layout.n_enemies if unit.health > 0 else 0):
            enemy = units[units[layout.first_enemy + number].listed]
            if enemy.spotter == NOBODY:
                dx, dy = enemy.seen_x - unit.x, enemy.seen_y - unit.y
                if math.sqrt(dx * dx + dy * dy) < unit.sight:
                    enemy.spotter, enemy.untold = agent, 0
                    for other in range(len(allies) if layout.told_share < 1 else 0):
                        enemy.untold |= (other != agent and roll(battle) >= layout.told_share) << other
            if enemy.spotter == NOBODY or enemy.untold >> agent & 1:
                n_hidden = number + 1
        for column in range(4, 4 + n_hidden * row):
            obs_NO[agent, column] = 0


@entry
def look(
    chosen_E: Array,
    units_EU: Array,
    battles_E: Array,
    layout: Layout,
    terrain_1: Array,
    obs_ENO: Array,
    state_ES: Array,
    mask_ENA: Array,
    reward_EN: Array,
) -> None:
    """Write one army's view of the chosen slots in which it is agents, and its rewards in all."""
    army = int(layout.first_ally > 0)
    for env in range(len(battles_E)):
        units, battle = units_EU[env], battles_E[env]
        for agent in range(layout.n_allies):
            reward_EN[env, agent] = battle.paid[army]
        if not (chosen_E[env] and units[layout.first_ally].is_agent):
            continue
        _observe(units, layout, terrain_1[0], obs_ENO[env], mask_ENA[env])
        if layout.smacv2:
            draws = battle.draws
            _hide_unspotted(units, layout, battle, obs_ENO[env])
            if army == 0 and units[layout.first_enemy].is_agent:  # The other army looks with the same luck.
                battle.draws = draws
        _write_state(units, layout, state_ES[env])
