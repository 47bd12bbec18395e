"""The units that open a battle: who they are, where they stand and how they are numbered."""

import math
from collections.abc import Iterable

import numpy as np

from parl_apps.envs.battle.compiled import entry, inner
from parl_apps.envs.battle.maps import BattleMap, RandomTeams
from parl_apps.envs.battle.observation import CENTRE, Layout
from parl_apps.envs.battle.terrain import BORDER, SIZE
from parl_apps.envs.battle.units import (
    DRAWS_LOTS,
    FIRST_TARGET,
    HEAL,
    LOCKS_ON,
    NOBODY,
    SEEKS,
    SQUEEZE,
    WALKER,
    Roster,
    Unit,
    fresh_units,
)
from parl_apps.envs.contract import Array
from parl_apps.envs.smacv2_names import NEVER_A_WHOLE_TEAM, TEAM_WEIGHTS
from parl_apps.errors import UserError

_FORMATION_DIAMETER = 6
"""A group no wider than this keeps its shape as it marches."""
_N_STARTS = 64
"""How many ways to start are drawn for a map, since units of mixed types settle differently each time."""

_QUADRANT = sorted(((x, -y) for x in range(35) for y in range(1, 35)), key=lambda spot: math.hypot(*spot))
_SPOTS_P2 = np.array(
    [(0, 0), *(spot for x, y in _QUADRANT for spot in ((x, y), (-y, x), (-x, -y), (y, -x)))], np.float64
)
"""Where a new unit tries to stand, in its own radii from the point it was created at."""
_N_NUDGED, _MOST_NUDGES = 9, 2
"""From the first few spots, a unit is nudged away from those that it overlaps."""
_WALL_SQUEEZE = 2 * SQUEEZE
_TIGHT_PACKING = 0.75
"""A crowd with no room is spread as if its radii were this share of what they are."""


@inner
def _overlapped(units: Array, index: int, x: float, y: float, order_U: Array) -> int:
    """The first in `order_U` of the earlier units that one would overlap at a point."""
    unit = units[index]
    for earlier in order_U:
        other = units[earlier]
        collides = earlier < index and (unit.mover == WALKER) == (other.mover == WALKER)
        if collides and (x - other.x) ** 2 + (y - other.y) ** 2 < (unit.radius + other.radius - SQUEEZE) ** 2:
            return earlier
    return NOBODY


@inner
def _has_ground(unit: Unit, x: float, y: float, standable_LXY: Array) -> bool:
    room = unit.wall_radius - _WALL_SQUEEZE
    for corner_x in (x - room, x + room):
        for corner_y in (y - room, y + room):
            inside = 0 <= corner_x < SIZE and 0 <= corner_y < SIZE
            if not (inside and standable_LXY[unit.mover, int(corner_x), int(corner_y)]):
                return False
    return True


@entry
def _spread(units: Array, standable_LXY: Array, spots_P2: Array, order_UU: Array) -> int:
    """Move each unit in turn to the first spot that is free, or from which nudges free it within its radius.

    Each takes its nudges in its own `order_UU`. Returns the index of one that found no room, or `NOBODY`.
    """
    for index in range(len(units)):
        unit = units[index]
        for spot in range(len(spots_P2)):
            spot_x = unit.x + spots_P2[spot, 0] * unit.radius
            spot_y = unit.y + spots_P2[spot, 1] * unit.radius
            x, y = spot_x, spot_y
            in_way = _overlapped(units, index, x, y, order_UU[index])
            for _ in range(_MOST_NUDGES if spot < _N_NUDGED else 0):
                if in_way != NOBODY:
                    other = units[in_way]
                    contact = unit.radius + other.radius - SQUEEZE + 0.001
                    scale = contact / (math.hypot(x - other.x, y - other.y) + 1e-9)
                    x, y = other.x + (x - other.x) * scale, other.y + (y - other.y) * scale
                    in_way = _overlapped(units, index, x, y, order_UU[index])
            fits = in_way == NOBODY and math.hypot(x - spot_x, y - spot_y) <= unit.radius
            if fits and _has_ground(unit, x, y, standable_LXY):
                unit.x, unit.y = x, y
                break
        else:
            return index
    return NOBODY


def _muster(
    units: Array, point_U2: Array, n_allies: int, terrain_1: Array, rng: np.random.Generator
) -> Array:
    """Allies, then enemies. Agents are numbered by type, then x, then y."""
    radius_U, order_UU = units["radius"].copy(), rng.random((len(units), len(units))).argsort()
    for share in (1, _TIGHT_PACKING):
        units["x"], units["y"] = point_U2.T
        units["radius"] = share * radius_U
        crowded = _spread(units, terrain_1["standable_LXY"][0], _SPOTS_P2, order_UU)
        if crowded == NOBODY:
            break
    else:
        x, y = point_U2[crowded]
        raise UserError(f"there is no room for all the units at [{x:g}, {y:g}]; use fewer, or more ground")
    units["radius"] = radius_U
    allies = units[:n_allies]
    allies[:] = allies[np.lexsort((allies["y"], allies["x"], allies["kind"]))]
    return units


def _kinds(names: Iterable[str], roster: Roster) -> Array:
    return np.array([list(roster).index(name) for name in names], np.int64)


def _fresh(roster: Roster, kind_U: Array, n_allies: int) -> Array:
    units = fresh_units(roster)[kind_U]
    units[n_allies:] = fresh_units(roster, as_enemy=True)[kind_U[n_allies:]]
    return units


def _set_type_bits(units: Array, kinds: Array) -> None:
    for bit, kind in enumerate(kinds):
        units["type_bit"][units["kind"] == kind] = bit


def _layout(
    allies: Array, enemies: Array, n_allies: int, n_enemies: int, scenario: BattleMap | RandomTeams
) -> Layout:
    """`allies` and `enemies` hold every type that the side can have."""
    healers = (allies["weapon"] == HEAL).any()
    n_targets = max(n_enemies, n_allies) if healers else n_enemies
    return Layout(
        n_allies,
        n_enemies,
        ally_shields=int(allies["max_shield"].any()),
        enemy_shields=int(enemies["max_shield"].any()),
        type_bits=len(scenario.type_bits),
        smacv2=int(isinstance(scenario, RandomTeams)),
        healers=int(healers),
        n_actions=FIRST_TARGET + n_targets,
        limit=scenario.limit,
    )


def _send_enemies(enemies: Array, goal_2: tuple[float, float], goal_span_2: Array) -> None:
    enemies["has_goal"] = True
    in_formation = max(np.ptp(enemies["x"]), np.ptp(enemies["y"])) <= _FORMATION_DIAMETER
    for axis, goal, span in zip("xy", goal_2, goal_span_2, strict=True):
        offset = (enemies[axis] - enemies[axis].mean()) * in_formation
        enemies[f"goal_{axis}"] = np.clip(goal + offset, BORDER - min(span, 0), SIZE - BORDER - max(span, 0))


class FixedLineup:
    """A map's units, which are created at the same points in every battle."""

    def __init__(self, battle_map: BattleMap, terrain_1: Array) -> None:
        groups = [group for group in (*battle_map.allies, *battle_map.enemies) for _ in range(group.count)]
        n_allies = sum(group.count for group in battle_map.allies)
        roster, goal = battle_map.roster, battle_map.goal
        units = _fresh(roster, _kinds((group.unit for group in groups), roster), n_allies)
        allies, enemies = units[:n_allies], units[n_allies:]
        _set_type_bits(allies, _kinds(battle_map.type_bits, roster))
        _set_type_bits(enemies, _kinds(battle_map.enemy_type_bits or battle_map.type_bits, roster))
        self.layout = _layout(allies, enemies, n_allies, len(enemies), battle_map)
        self.goal_span_2 = np.zeros(2)
        if goal is None:
            enemies["hunts"] = DRAWS_LOTS if battle_map.hunt == "random" else SEEKS
        else:
            self.goal_span_2 += np.subtract(battle_map.goal_end or goal, goal)
        point_U2, rng = np.array([group.at for group in groups]), np.random.default_rng(0)
        types_mix = len({(group.at, group.unit) for group in groups}) > len({group.at for group in groups})
        n_starts = _N_STARTS if types_mix else 1
        self._starts = [_muster(units.copy(), point_U2, n_allies, terrain_1, rng) for _ in range(n_starts)]
        if goal is not None:
            for start in self._starts:
                _send_enemies(start[n_allies:], goal, self.goal_span_2)
        self.units = self._starts[0]
        self.ally_types, self.frailest_enemies = np.split(self.units, [n_allies])

    def draw(self, seed: np.uint64) -> Array:
        return self._starts[int(seed) % len(self._starts)]


class RandomLineup:
    """SMACv2's weighted teams, which start either mirrored or with the allies surrounded."""

    def __init__(self, teams: RandomTeams, terrain_1: Array) -> None:
        self._teams, self._terrain = teams, terrain_1
        self.goal_span_2 = np.zeros(2)
        kinds = _kinds(teams.type_bits, teams.roster)
        self._types = types = _fresh(teams.roster, np.tile(kinds, 2), len(kinds))
        """By type bit, as allies and then as enemies."""
        types["type_bit"], types["hunts"] = np.tile(range(len(kinds)), 2), LOCKS_ON
        self.ally_types, enemy_types = np.split(types, 2)
        frailest = (enemy_types["max_health"] + enemy_types["max_shield"]).argmin()
        self.frailest_enemies = enemy_types[[frailest] * teams.n_enemies]
        self.layout = _layout(types, types, teams.n_allies, teams.n_enemies, teams)

    def _team(self, size: int, rng: np.random.Generator) -> Array:
        """Each unit's type bit."""
        while True:
            bits = rng.choice(len(TEAM_WEIGHTS), size, p=TEAM_WEIGHTS)
            if not size or any(self._teams.type_bits[bit] not in NEVER_A_WHOLE_TEAM for bit in bits):
                return bits

    def _points(self, rng: np.random.Generator) -> Array:
        n_allies, n_enemies = self._teams.n_allies, self._teams.n_enemies
        if rng.random() < 0.5:
            ally_N2 = rng.uniform(0, (CENTRE - 1, SIZE), (n_allies, 2))
            extra_U2 = rng.uniform((CENTRE, 0), SIZE, (max(n_enemies - n_allies, 0), 2))
            return np.concatenate([ally_N2, ally_N2[:n_enemies] * (-1, 1) + (SIZE, 0), extra_U2])
        n_groups = rng.integers(1, 5)
        diagonal_G2 = rng.permutation([(-1, -1), (-1, 1), (1, 1), (1, -1)])[:n_groups]
        group_G2 = CENTRE + diagonal_G2 * rng.uniform(2, CENTRE, (n_groups, 1))
        sizes_G = rng.multinomial(n_enemies, np.full(n_groups, 1 / n_groups))
        return np.concatenate([np.full((n_allies, 2), CENTRE), np.repeat(group_G2, sizes_G, axis=0)])

    def draw(self, seed: np.uint64) -> Array:
        rng = np.random.default_rng(seed)
        n_allies, n_enemies = self._teams.n_allies, self._teams.n_enemies
        team = self._team(n_allies, rng)
        while (self._types["weapon"][team[:n_enemies]] == HEAL).all():  # That would be won before it began.
            team = self._team(n_allies, rng)
        bit_U = np.concatenate([team, team[:n_enemies], self._team(max(n_enemies - n_allies, 0), rng)])
        bit_U[n_allies:] += len(TEAM_WEIGHTS)
        point_U2 = np.clip(self._points(rng), BORDER + 0.5, SIZE - BORDER - 0.5)
        return _muster(self._types[bit_U], point_U2, n_allies, self._terrain, rng)
