"""SMAC's observations, state and action masks, from the units as they stand."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from parl_apps.envs.battle.compiled import entry, inner, intrinsic, scratch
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
from parl_apps.envs.smacv2_names import MAX_UNITS_PER_SIDE

CENTRE = SIZE / 2
PLAYABLE = SIZE - 2 * BORDER
SEEN = np.dtype(
    [(name, np.float32) for name in ("x", "y", "health", "shield")]
    + [(name, np.uint8) for name in ("index", "number", "type_bit")],
    align=True,
)
"""A living unit as observers are shown it. `number` is its place among the allies or the enemies."""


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


@intrinsic
def _from(_: Any, values: Any, first: Any) -> Any:
    """`values[first:]` as a bare pointer, since a slice's checks would cost more than filling a row."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, offset = arguments
        if isinstance(values, types.Array):
            start = context.make_array(values)(context, builder, start).data
        return builder.gep(start, [offset])

    return types.CPointer(values.dtype)(values, types.int64), emit


@inner
def _shield_fraction(unit: Unit) -> float:
    return unit.shield / unit.max_shield if unit.max_shield > 0 else 0.0


@inner
def _clear(values: Array) -> None:
    for at in range(values.size):
        values.flat[at] = 0


@inner
def _in_view(value: np.float32, sign: int) -> np.float32:
    """A coordinate as an army sees it, which for a mirrored one is counted from the map's other edge."""
    return value if sign > 0 else np.float32(SIZE) - value


@inner
def _is_free(x: float, y: float, layout: Layout, terrain: Terrain) -> bool:
    cell_x = np.uint64(int(x) if layout.east > 0 else SIZE - 1 - int(x))
    cell_y = np.uint64(int(y) if layout.north > 0 else SIZE - 1 - int(y))
    return terrain.standable_LXY[WALKER, cell_x, cell_y] != 0


@inner
def _list_living(units: Array, layout: Layout, is_enemy: bool, seen_U: Array) -> int:
    """Fill `seen_U` with what is shown of the living allies or enemies, and count them."""
    n_living = 0
    for number in range(layout.n_enemies if is_enemy else layout.n_allies):
        index = np.uint64((layout.first_enemy if is_enemy else layout.first_ally) + number)
        if is_enemy:
            index = np.uint64(units[index].listed)
        unit, seen = units[index], seen_U[np.uint64(n_living)]
        seen.x, seen.y, seen.index, seen.number = unit.x, unit.y, index, number
        seen.health, seen.shield = unit.health / unit.max_health, _shield_fraction(unit)
        seen.type_bit = unit.foe_bit if is_enemy else unit.type_bit
        n_living += unit.health > 0
    return n_living


@inner
def _distance(unit: Unit, seen: Unit) -> float:
    dx, dy = seen.x - unit.x, seen.y - unit.y
    return math.sqrt(dx * dx + dy * dy)


@inner
def _write_row(row: Array, unit: Unit, seen: Unit, distance: float, shields: int, layout: Layout) -> None:
    """All but its first column."""
    scale = np.float32(1) / unit.sight
    row[1] = distance * scale
    row[2] = (seen.x - unit.x) * (scale if layout.east > 0 else -scale)
    row[3] = (seen.y - unit.y) * (scale if layout.north > 0 else -scale)
    row[4] = seen.health
    if shields:
        row[5] = seen.shield
    if layout.type_bits:
        row[np.uint64(5 + shields + seen.type_bit)] = 1


@inner
def _observe(
    units: Array,
    allies: Array,
    enemies: Array,
    layout: Layout,
    terrain: Terrain,
    obs_NO: Array,
    mask_NA: Array,
) -> None:
    """`allies` and `enemies` are the living."""
    _clear(obs_NO)
    _clear(mask_NA)
    for agent in range(layout.n_allies):
        mask_NA[agent, NO_OP] = True
    enemy_row = 5 + layout.enemy_shields + layout.type_bits
    ally_row = 5 + layout.ally_shields + layout.type_bits
    first_ally = 4 + layout.n_enemies * enemy_row
    for own in allies:
        unit, obs_O, mask_A = units[own.index], obs_NO[own.number], mask_NA[own.number]
        mask_A[NO_OP], mask_A[STOP] = False, True
        x, y = _in_view(unit.x, layout.east), _in_view(unit.y, layout.north)
        for way in range(4):
            is_free = _is_free(x + COMPASS_X[way], y + COMPASS_Y[way], layout, terrain)
            obs_O[way] = mask_A[FIRST_MOVE + way] = is_free
        heals, patients = unit.weapon == HEAL, 0
        for seen in allies:
            distance = _distance(unit, seen)
            if heals and units[seen.index].weapon != HEAL:
                patients |= (distance <= unit.mask_range) << seen.number
                mask_A[FIRST_TARGET + seen.number] = distance <= unit.mask_range or not layout.masks_range
            if (distance < unit.sight) & (seen.number != own.number):
                row = _from(obs_O, first_ally + (seen.number - (seen.number > own.number)) * ally_row)
                row[0] = 1
                _write_row(row, unit, seen, distance, layout.ally_shields, layout)
        for seen in enemies:
            distance = _distance(unit, seen)
            in_range = distance <= unit.mask_range
            if heals:  # Its enemy rows show its mask over allies.
                in_range = patients >> seen.number & 1 != 0
            else:
                mask_A[FIRST_TARGET + seen.number] = in_range | (layout.masks_range == 0)
            if distance < unit.sight:
                row = _from(obs_O, 4 + seen.number * enemy_row)
                row[0] = in_range
                _write_row(row, unit, seen, distance, layout.enemy_shields, layout)
        row = _from(obs_O, first_ally + (layout.n_allies - 1) * ally_row)
        row[0], at = own.health, 1 + layout.ally_shields
        if layout.ally_shields:
            row[1] = own.shield
        if layout.smacv2:
            row[at], row[at + 1] = x / SIZE, y / SIZE
        if layout.type_bits:
            row[at + 2 * layout.smacv2 + own.type_bit] = 1


@inner
def _write_place(row: Array, seen: Unit, shields: int, layout: Layout) -> None:
    row[0] = (_in_view(seen.x, layout.east) - CENTRE) / PLAYABLE
    row[1] = (_in_view(seen.y, layout.north) - CENTRE) / PLAYABLE
    if shields:
        row[2] = seen.shield
    if layout.type_bits:
        row[np.uint64(2 + shields + seen.type_bit)] = 1


@inner
def _write_state(units: Array, allies: Array, enemies: Array, layout: Layout, state_S: Array) -> None:
    _clear(state_S)
    ally_row, enemy_row = (
        4 + layout.ally_shields + layout.type_bits,
        3 + layout.enemy_shields + layout.type_bits,
    )
    first_enemy = layout.n_allies * ally_row
    for seen in allies:
        unit, row = units[seen.index], _from(state_S, seen.number * ally_row)
        row[0] = seen.health
        row[1] = (unit.energy if unit.weapon == HEAL else max(unit.cooldown, 0)) / unit.cooldown_scale
        _write_place(_from(row, 2), seen, layout.ally_shields, layout)
    for seen in enemies:
        row = _from(state_S, first_enemy + seen.number * enemy_row)
        row[0] = seen.health
        _write_place(_from(row, 1), seen, layout.enemy_shields, layout)
    actions = _from(state_S, first_enemy + layout.n_enemies * enemy_row)
    for agent in range(layout.n_allies):
        action = units[layout.first_ally + agent].last_action
        if action != NOBODY:
            actions[np.uint64(agent * layout.n_actions + action)] = 1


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
    army: int,
    layouts: Array,
    terrain_1: Array,
    obs_ENO: Array,
    state_ES: Array,
    mask_ENA: Array,
    reward_EN: Array,
) -> None:
    """Write one army's view of the chosen slots in which it is agents, and its rewards in all."""
    layout = layouts[army]
    allies_U, enemies_U = scratch(SEEN, MAX_UNITS_PER_SIDE), scratch(SEEN, MAX_UNITS_PER_SIDE)
    for env in range(len(battles_E)):
        units, battle = units_EU[env], battles_E[env]
        for agent in range(layout.n_allies):
            reward_EN[env, agent] = battle.paid[army]
        if not (chosen_E[env] and units[layout.first_ally].is_agent):
            continue
        allies = allies_U[: _list_living(units, layout, False, allies_U)]
        enemies = enemies_U[: _list_living(units, layout, True, enemies_U)]
        _observe(units, allies, enemies, layout, terrain_1[0], obs_ENO[env], mask_ENA[env])
        if layout.smacv2:
            draws = battle.draws
            _hide_unspotted(units, layout, battle, obs_ENO[env])
            if army == 0 and units[layout.first_enemy].is_agent:  # The other army looks with the same luck.
                battle.draws = draws
        _write_state(units, allies, enemies, layout, state_ES[env])
