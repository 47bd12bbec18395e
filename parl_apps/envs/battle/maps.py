"""What a battle is made of: SMAC's maps and their families, users' map files and SMACv2's random teams."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator, model_validator

from parl_apps.envs.battle.map_families import FORMS, generated_map
from parl_apps.envs.battle.own_units import roster, spelled
from parl_apps.envs.battle.terrain import BORDER, SIZE, load_terrain, terrain_rows
from parl_apps.envs.battle.units import DATA, Mover, Roster, unit_types
from parl_apps.envs.several_maps import listed_maps, one_map_only
from parl_apps.envs.smacv2_names import MAX_UNITS_PER_SIDE, PUBLISHED, RACES, parse_scenario
from parl_apps.errors import UserError, unknown_name
from parl_apps.settings import PositiveCount, Settings, read_yaml

MAX_LIMIT = 2000

_Coordinate = Annotated[float, Field(ge=BORDER, le=SIZE - BORDER)]
_Point = tuple[_Coordinate, _Coordinate]


class Group(Settings):
    """Units of one type, created at one point, from which they spread out."""

    unit: str
    count: PositiveCount = 1
    at: _Point

    _spelled = field_validator("unit", mode="before")(spelled)


class BattleMap(Settings):
    format_version: Literal["1", "2", "3"] = "3"
    """Each version only added keys, so it reads the earlier ones as they are."""
    limit: Annotated[PositiveCount, Field(le=MAX_LIMIT)] = 150
    """Steps until the battle is cut short."""
    terrain: str = "open"
    """The name of a built-in terrain, or its rows."""
    units: dict[str, Any] = Field(default_factory=dict)
    """Unit types of the map's own: a name, and the figures that differ from a stock unit's."""
    allies: list[Group]
    enemies: list[Group]
    goal: _Point | None = None
    """Where the enemies attack-move to. Without it they hunt, however far."""
    hunt: Literal["nearest", "random"] = "nearest"
    """Whom they hunt. At `random`, each draws an ally, and keeps to that one until it dies."""
    goal_end: _Point | None = None
    """If given, each battle draws its goal on the line from `goal` to here."""
    enemy_type_bits: tuple[str, ...] = ()
    """The order of the enemies' type bits, where it is not alphabetical."""

    @field_validator("allies", "enemies", mode="before")
    @classmethod
    def _read_groups(cls, groups: Any, info: Any) -> list[Group]:
        if not isinstance(groups, list) or not groups or not all(isinstance(group, dict) for group in groups):
            raise UserError(
                f"{info.field_name} must be a list of groups like `- {{unit: marine, count: 3, at: [9, 16]}}`"
            )
        parsed, known = [], roster(info.data.get("units", {}))
        for number, group in enumerate(groups, 1):
            try:
                parsed.append(Group.parse(group))
                if parsed[-1].unit not in known:
                    raise unknown_name("unit", str(Group.by_field_name(group)["unit"]), known)
            except UserError as error:
                raise UserError(f"{info.field_name}, group {number}: {error}") from None
        return parsed

    @field_validator("enemy_type_bits")
    @classmethod
    def _spell_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(spelled(name) for name in names)

    @model_validator(mode="after")
    def _playable(self) -> "BattleMap":
        for side, groups in (("allies", self.allies), ("enemies", self.enemies)):
            count = sum(group.count for group in groups)
            if count > MAX_UNITS_PER_SIDE:
                raise UserError(f"{side}: {count} units are over the limit of {MAX_UNITS_PER_SIDE} a side")
            if all(self.roster[group.unit].weapon == "heal" for group in groups):
                raise UserError(f"{side} have only healers, which counts as defeat; add a unit that fights")
        if self.goal_end and not self.goal:
            raise UserError("goal_end needs a goal")
        if self.goal and self.hunt != "nearest":
            raise UserError("enemies either march to a goal or hunt; leave out one of the two")
        if self.enemy_type_bits and sorted(self.enemy_type_bits) != self.type_bits:
            raise UserError(f"enemy_type_bits must be an ordering of [{', '.join(self.type_bits)}]")
        ground = load_terrain(terrain_rows(self.terrain))["standable_LXY"][0]
        for group in (*self.allies, *self.enemies):
            x, y = group.at
            if not ground[get_args(Mover).index(self.roster[group.unit].mover), int(x), int(y)]:
                raise UserError(f"a {group.unit} cannot stand at [{x:g}, {y:g}] on this terrain")
        return self

    @cached_property
    def roster(self) -> Roster:
        return roster(self.units)

    @property
    def type_bits(self) -> list[str]:
        """As in SMAC, types are shown only if a side has more than one."""
        sides = [{group.unit for group in groups} for groups in (self.allies, self.enemies)]
        return sorted(sides[0] | sides[1]) if max(map(len, sides)) > 1 else []

    @property
    def foe_bits(self) -> Sequence[str]:
        return self.enemy_type_bits or self.type_bits


@dataclass(frozen=True)
class RandomTeams:
    """A SMACv2 scenario: teams and starts are drawn anew for each battle."""

    type_bits: tuple[str, str, str]
    n_allies: int
    n_enemies: int
    limit = 200
    terrain = "open"

    @property
    def roster(self) -> Roster:
        return unit_types()

    @property
    def foe_bits(self) -> Sequence[str]:
        return self.type_bits


def type_names(scenario: BattleMap | RandomTeams, army: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """An army's own and its foes': the unit behind each type bit, or with no bits the side's one unit."""
    if isinstance(scenario, BattleMap) and not scenario.type_bits:
        sides = scenario.allies, scenario.enemies
        return (sides[army][0].unit,), (sides[1 - army][0].unit,)
    return tuple(scenario.type_bits), tuple(scenario.foe_bits)


@cache
def _smac_maps() -> dict[str, Any]:
    return read_yaml(DATA / "maps.yaml")


@cache
def _own_maps() -> dict[str, Any]:
    return read_yaml(DATA / "own_maps.yaml")


def map_names() -> list[str]:
    """SMAC's maps, then SMACv2's published scenarios."""
    return [*_smac_maps(), *PUBLISHED]


def load_map(argument: str, content: dict[str, Any] | None = None) -> tuple[str, BattleMap | RandomTeams]:
    """The properly spelled name and the content of a built-in map or a map file, unread if given."""
    if argument.lower().endswith((".yaml", ".yml")):
        values = content or read_yaml(Path(argument).expanduser())
        try:
            return argument, BattleMap.parse(values)
        except UserError as error:
            raise UserError(f"{argument}: {error}") from None
    if "," in argument:
        raise one_map_only(listed_maps(argument))
    if scenario := parse_scenario(argument):
        race, n_allies, n_enemies = scenario
        return f"{race}_{n_allies}_vs_{n_enemies}", RandomTeams(RACES[race], n_allies, n_enemies)
    maps = _smac_maps() | _own_maps()
    if generated := generated_map(argument):
        return generated[0], BattleMap.parse(maps.get(*generated))
    name = next((name for name in maps if name.lower() == argument.lower()), None)
    if name is None:
        raise unknown_name("map", argument, [*map_names(), *_own_maps(), *FORMS])
    return name, BattleMap.parse(maps[name])
