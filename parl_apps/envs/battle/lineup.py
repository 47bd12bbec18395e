"""The units that open a battle: who they are, where they stand and how they are numbered.

A map sets agents against the game's own units. Either army can also be of the other sort, and on an even map
it then gets the mirror of the start that the map gives that sort. A `pairing` has a bit for each army, set if
it is agents.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from parl_apps.envs.battle.compiled import entry
from parl_apps.envs.battle.maps import BattleMap, Group, RandomTeams
from parl_apps.envs.battle.observation import CENTRE, Layout
from parl_apps.envs.battle.spreading import spread_out
from parl_apps.envs.battle.terrain import BORDER, SIZE
from parl_apps.envs.battle.units import DRAWS_LOTS, FIRST_TARGET, HEAL, LOCKS_ON, SEEKS, fresh_units, roll
from parl_apps.envs.contract import Array, Flags, Seeds
from parl_apps.envs.simulator import uniform
from parl_apps.envs.smacv2_names import NEVER_A_WHOLE_TEAM, TEAM_WEIGHTS

AS_THE_MAP_SAYS, _SWAPPED, _N_PAIRINGS = 0b01, 0b10, 4
START = np.dtype(
    [(name, np.float32) for name in ("x", "y", "goal_x", "goal_y", "radius", "wall_radius")]
    + [(name, np.int32) for name in ("kind", "mover", "number")]
)
"""A unit about to be created. Each army's come in order of creation, and `number` is an agent's id."""

_FORMATION_DIAMETER = 6
"""A group no wider than this keeps its shape as it marches."""
_N_STARTS = 64
"""How many ways to start are drawn for a map, since units of mixed types settle differently each time."""
_MIRRORS = ((-1, 1), (1, -1), (-1, -1))


@entry
def deal(
    which_E: Array,
    seed_E: Array,
    by_agents_E2: Array,
    start_EPSU: Array,
    types_22K: Array,
    goal_span_22: Array,
    layouts: Array,
    units_EU: Array,
    battles_E: Array,
) -> int:
    """Set up the chosen slots, drawing how each army is listed to its foes, their goal and the order of play.

    Returns a bit for each army that is agents in any of them.
    """
    (n_slots, n_pairings, n_starts, _), used = start_EPSU.shape, 0
    for env in range(len(which_E)):
        if not which_E[env]:
            continue
        units, battle, by_agents_2 = units_EU[env], battles_E[env], by_agents_E2[env % len(by_agents_E2)]
        battle.seed, battle.draws, battle.steps = seed_E[env], 0, 0
        pairing = by_agents_2[0] + 2 * by_agents_2[1]
        start_U = start_EPSU[env % n_slots, pairing % n_pairings, battle.seed % np.uint64(n_starts)]
        used |= pairing
        goal_share = roll(battle)
        for army in range(2):
            offset, size, by_agents = (
                layouts[army].first_ally,
                layouts[army].n_allies,
                pairing >> army & 1,
            )
            # The game lists each foe, in order of creation, in either the first or the last free place.
            first, last = offset, offset + size - 1
            for created in range(size):
                if uniform(battle.seed, battle.draws + 1 + created) < 0.5:
                    place, first = first, first + 1
                else:
                    place, last = last, last - 1
                start = start_U[offset + created]
                index = offset + start.number if by_agents else place
                listed = units[index].listed
                units[index] = types_22K[army, by_agents, start.kind]
                unit = units[index]
                unit.listed, unit.x, unit.y = listed, start.x, start.y
                unit.index, unit.bit = index, np.uint64(1) << np.uint64(index - offset)
                unit.goal_x = start.goal_x + goal_share * goal_span_22[army, 0]
                unit.goal_y = start.goal_y + goal_share * goal_span_22[army, 1]
                units[place].listed = index
        battle.draws += layouts[1].n_allies
        for turn in range(len(units)):
            swapped = int(roll(battle) * (turn + 1))
            units[turn].turn_of = units[swapped].turn_of
            units[swapped].turn_of = turn
    return used


def _mirrored(start_U: Array, mirror: tuple[int, int]) -> Array:
    start_U = start_U.copy()
    for axis, sign in zip("xy", mirror, strict=True):
        for name in (axis, f"goal_{axis}") if sign < 0 else ():
            start_U[name] = SIZE - start_U[name]
    return start_U


def _number(start_N: Array, mirror: tuple[int, int]) -> None:
    """Agents are numbered by type, then x, then y, as they see them."""
    order_N = np.lexsort((mirror[1] * start_N["y"], mirror[0] * start_N["x"], start_N["kind"]))
    start_N["number"][order_N] = np.arange(len(start_N))


def _send(start_N: Array, goal_2: Sequence[float], goal_span_2: Array) -> None:
    in_formation = max(np.ptp(start_N["x"]), np.ptp(start_N["y"])) <= _FORMATION_DIAMETER
    for axis, goal, span in zip("xy", goal_2, goal_span_2, strict=True):
        offset = (start_N[axis] - start_N[axis].mean()) * in_formation
        start_N[f"goal_{axis}"] = np.clip(goal + offset, BORDER - min(span, 0), SIZE - BORDER - max(span, 0))


class Lineup:
    """`kinds` are all that each army can have, and `mirror` turns the second army's view into the map's."""

    def __init__(
        self,
        scenario: BattleMap | RandomTeams,
        sizes: tuple[int, int],
        kinds: tuple[Array, Array],
        mirror: tuple[int, int],
        is_even: bool,
    ) -> None:
        self.sizes, self.kinds, self.mirror, self.is_even = sizes, kinds, mirror, is_even
        self.goal_span_22 = np.zeros((2, 2))
        self.types_22K = np.array(
            [[fresh_units(scenario.roster, as_agents=sort) for sort in (False, True)]] * 2
        )
        """By army, by whether it is agents, and by kind."""
        types, names = self.types_22K, list(scenario.roster)
        for field, order in (("type_bit", scenario.type_bits), ("foe_bit", scenario.foe_bits)):
            types[field][..., [names.index(name) for name in order]] = range(len(order))
        types["army"][1], types["first_foe"][0], types["hand"] = 1, sizes[0], 1
        types["after_foes"][0], types["after_foes"][1] = sum(sizes), sizes[0]
        for swapped in (types[0, 0], types[1, 1]):
            swapped["hand"], swapped["facing_y"] = mirror[0] * mirror[1], -mirror[1]
        self.layouts = self._layout(0, scenario), self._layout(1, scenario)
        self._blank_K = np.zeros(len(names), START)
        for field in ("kind", "radius", "wall_radius", "mover"):
            self._blank_K[field] = types[field][0, 0]

    def _layout(self, army: int, scenario: BattleMap | RandomTeams) -> Layout:
        allies, enemies = (self.types_22K[0, 0, self.kinds[side]] for side in (army, 1 - army))
        n_allies, n_enemies = self.sizes[army], self.sizes[1 - army]
        healers = (allies["weapon"] == HEAL).any()
        east, north = self.mirror if army else (1, 1)
        return Layout(
            n_allies,
            n_enemies,
            first_ally=n_enemies * army,
            first_enemy=n_allies * (1 - army),
            east=east,
            north=north,
            ally_shields=int(allies["max_shield"].any()),
            enemy_shields=int(enemies["max_shield"].any()),
            type_bits=len(scenario.type_bits),
            smacv2=int(isinstance(scenario, RandomTeams)),
            healers=int(healers),
            n_actions=FIRST_TARGET + (max(n_enemies, n_allies) if healers else n_enemies),
            limit=scenario.limit,
        )

    def _created(self, kind_U: Array, point_U2: Array, terrain_1: Array, rng: np.random.Generator) -> Array:
        start_U = self._blank_K.take(kind_U)
        spread_out(start_U, point_U2, terrain_1, rng)
        _number(start_U[: self.sizes[0]], (1, 1))
        return start_U

    def _paired(self, start_U: Array, pairing: int) -> Array:
        """From the start that the map gives."""
        if pairing == AS_THE_MAP_SAYS:
            return start_U
        if not self.is_even:
            start_U = start_U.copy()
            _number(start_U[self.sizes[0] :], self.mirror)
            return start_U
        by_sort = start_U[self.sizes[0] :], start_U[: self.sizes[0]]
        # Every army is mirrored at least once, so that rounding leaves the two exact images.
        first, second = (_mirrored(by_sort[pairing >> army & 1], self.mirror) for army in range(2))
        if pairing & 1:
            first = _mirrored(first, self.mirror)
        if not pairing & 2:
            second = _mirrored(second, self.mirror)
        return np.concatenate([first, second])

    def draw(self, which_E: Flags, seed_E: Seeds, by_agents_E2: Array) -> Array:
        """Starts by slot, by pairing and by the seed's remainder. An axis that does not matter is 1 long."""
        raise NotImplementedError


def _mirror_of(battle_map: BattleMap, terrain_1: Array) -> tuple[tuple[int, int], bool]:
    """The mirror that best takes one army's points to the other's, and whether the map is even under it."""

    def placed(groups: Sequence[Group], mirror: tuple[int, int] = (1, 1)) -> Counter[tuple[object, ...]]:
        spots = ((group, (np.subtract(group.at, CENTRE) * mirror).round(6)) for group in groups)
        return Counter((group.unit, *at) for group, at in spots for _ in range(group.count))

    ground_LXY = terrain_1["standable_LXY"][0]
    for east, north in _MIRRORS:
        is_image = placed(battle_map.allies, (east, north)) == placed(battle_map.enemies)
        if is_image and (ground_LXY == ground_LXY[:, ::east, ::north]).all():
            return (east, north), True
    apart_2 = abs(_centre(battle_map.allies) - _centre(battle_map.enemies))
    east, north = np.where(apart_2 > apart_2.max() / 2, -1, 1).tolist()
    return (east, north), False


def _centre(groups: Sequence[Group]) -> Array:
    return np.average([group.at for group in groups], 0, [group.count for group in groups])


class FixedLineup(Lineup):
    """A map's units, which are created at the same points in every battle."""

    def __init__(self, battle_map: BattleMap, terrain_1: Array) -> None:
        groups = [group for group in (*battle_map.allies, *battle_map.enemies) for _ in range(group.count)]
        n_first, goal = sum(group.count for group in battle_map.allies), battle_map.goal
        kind_U = np.array([list(battle_map.roster).index(group.unit) for group in groups])
        sizes, kinds = (n_first, len(groups) - n_first), (kind_U[:n_first], kind_U[n_first:])
        super().__init__(battle_map, sizes, kinds, *_mirror_of(battle_map, terrain_1))
        point_U2, rng = np.array([group.at for group in groups]), np.random.default_rng(0)
        types_mix = len({(group.at, group.unit) for group in groups}) > len({group.at for group in groups})
        n_starts = _N_STARTS if types_mix else 1
        self._start_SU = np.array([self._created(kind_U, point_U2, terrain_1, rng) for _ in range(n_starts)])
        if goal is None:
            self.types_22K["hunts"][:, 0] = DRAWS_LOTS if battle_map.hunt == "random" else SEEKS
            return
        self.types_22K["has_goal"][:, 0] = True
        self.goal_span_22[1] = np.subtract(battle_map.goal_end or goal, goal)
        self.goal_span_22[0] = self.goal_span_22[1] * self.mirror * self.is_even
        foes_2 = _centre(battle_map.enemies).tolist()
        for start_U in self._start_SU:
            _send(start_U[n_first:], goal, self.goal_span_22[1])
            _send(start_U[:n_first], foes_2, np.zeros(2))

    @cached_property
    def _start_PSU(self) -> Array:
        return np.array(
            [[self._paired(row, pairing) for row in self._start_SU] for pairing in range(_N_PAIRINGS)]
        )

    def draw(self, which_E: Flags, seed_E: Seeds, by_agents_E2: Array) -> Array:
        return self._start_PSU[None]


class RandomLineup(Lineup):
    """SMACv2's weighted teams, which start either mirrored or with the agents surrounded."""

    def __init__(self, teams: RandomTeams, terrain_1: Array) -> None:
        self._teams, self._terrain = teams, terrain_1
        kind_B = np.array([list(teams.roster).index(name) for name in teams.type_bits])
        sizes = teams.n_allies, teams.n_enemies
        super().__init__(teams, sizes, (kind_B, kind_B), (-1, 1), teams.n_allies == teams.n_enemies)
        self.types_22K["hunts"][:, 0] = LOCKS_ON
        self._heals_B = self.types_22K["weapon"][0, 0, kind_B] == HEAL

    def _team(self, size: int, rng: np.random.Generator) -> Array:
        """Each unit's type bit."""
        while True:
            bits = rng.choice(len(TEAM_WEIGHTS), size, p=TEAM_WEIGHTS)
            if not size or any(self._teams.type_bits[bit] not in NEVER_A_WHOLE_TEAM for bit in bits):
                return bits

    def _points(self, rng: np.random.Generator, *, may_surround: bool) -> Array:
        n_allies, n_enemies = self._teams.n_allies, self._teams.n_enemies
        if rng.random() < 0.5 or not may_surround:
            ally_N2 = rng.uniform(0, (CENTRE - 1, SIZE), (n_allies, 2))
            extra_U2 = rng.uniform((CENTRE, 0), SIZE, (max(n_enemies - n_allies, 0), 2))
            return np.concatenate([ally_N2, ally_N2[:n_enemies] * (-1, 1) + (SIZE, 0), extra_U2])
        n_groups = rng.integers(1, 5)
        diagonal_G2 = rng.permutation([(-1, -1), (-1, 1), (1, 1), (1, -1)])[:n_groups]
        group_G2 = CENTRE + diagonal_G2 * rng.uniform(2, CENTRE, (n_groups, 1))
        sizes_G = rng.multinomial(n_enemies, np.full(n_groups, 1 / n_groups))
        return np.concatenate([np.full((n_allies, 2), CENTRE), np.repeat(group_G2, sizes_G, axis=0)])

    def _draw_one(self, seed: np.uint64, pairing: int) -> Array:
        rng = np.random.default_rng(seed)
        n_allies, n_enemies = self.sizes
        team = self._team(n_allies, rng)
        while self._heals_B[team[:n_enemies]].all():  # That would be won before it began.
            team = self._team(n_allies, rng)
        bit_U = np.concatenate([team, team[:n_enemies], self._team(max(n_enemies - n_allies, 0), rng)])
        may_surround = pairing == AS_THE_MAP_SAYS or (pairing == _SWAPPED and self.is_even)
        point_U2 = np.clip(self._points(rng, may_surround=may_surround), BORDER + 0.5, SIZE - BORDER - 0.5)
        return self._paired(self._created(self.kinds[0][bit_U], point_U2, self._terrain, rng), pairing)

    def draw(self, which_E: Flags, seed_E: Seeds, by_agents_E2: Array) -> Array:
        start_EU = np.empty((len(which_E), sum(self.sizes)), START)
        pairing_E = np.full(len(which_E), by_agents_E2 @ (1, 2))
        for env in np.flatnonzero(which_E):
            start_EU[env] = self._draw_one(seed_E[env], pairing_E[env])
        return start_EU[:, None, None]
