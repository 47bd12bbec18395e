"""What a battle is made of: SMAC's maps, users' map files and SMACv2's random teams."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from parl_apps.envs.battle.terrain import BORDER, SIZE, load_terrain, terrain_rows
from parl_apps.envs.battle.units import DATA, fresh_units, kind_of, unit_types
from parl_apps.errors import UserError, unknown_name
from parl_apps.settings import PositiveCount, Settings, read_yaml

MAX_UNITS_PER_SIDE = 64
MAX_LIMIT = 2000

_Coordinate = Annotated[float, Field(ge=BORDER, le=SIZE - BORDER)]
_Point = tuple[_Coordinate, _Coordinate]


def _unit_name(name: object) -> str:
    spelled = str(name).strip().lower().replace(" ", "_").replace("-", "_")
    if spelled not in unit_types():
        raise unknown_name("unit", str(name), unit_types())
    return spelled


class Group(Settings):
    """Units of one type, created at one point, from which they spread out."""

    unit: str
    count: PositiveCount = 1
    at: _Point

    _known_unit = field_validator("unit", mode="before")(_unit_name)


class BattleMap(Settings):
    format_version: Literal["1"] = "1"
    limit: Annotated[PositiveCount, Field(le=MAX_LIMIT)] = 150
    """Steps until the battle is cut short."""
    terrain: str = "open"
    """The name of a built-in terrain, or its rows."""
    allies: list[Group]
    enemies: list[Group]
    goal: _Point | None = None
    """Where the enemies attack-move to. Without it they hunt the nearest ally, however far."""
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
        parsed = []
        for number, group in enumerate(groups, 1):
            try:
                parsed.append(Group.parse(group))
            except UserError as error:
                raise UserError(f"{info.field_name}, group {number}: {error}") from None
        return parsed

    @field_validator("enemy_type_bits")
    @classmethod
    def _known_units(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(_unit_name(name) for name in names)

    @model_validator(mode="after")
    def _playable(self) -> "BattleMap":
        for side, groups in (("allies", self.allies), ("enemies", self.enemies)):
            count = sum(group.count for group in groups)
            if count > MAX_UNITS_PER_SIDE:
                raise UserError(f"{side}: {count} units are over the limit of {MAX_UNITS_PER_SIDE} a side")
            if all(unit_types()[group.unit].weapon == "heal" for group in groups):
                raise UserError(f"{side} have only healers, which counts as defeat; add a unit that fights")
        if self.goal_end and not self.goal:
            raise UserError("goal_end needs a goal")
        if self.enemy_type_bits and sorted(self.enemy_type_bits) != self.type_bits:
            raise UserError(f"enemy_type_bits must be an ordering of [{', '.join(self.type_bits)}]")
        ground = load_terrain(terrain_rows(self.terrain))["standable_LXY"][0]
        for group in (*self.allies, *self.enemies):
            x, y = group.at
            if not ground[fresh_units()["mover"][kind_of(group.unit)], int(x), int(y)]:
                raise UserError(f"a {group.unit} cannot stand at [{x:g}, {y:g}] on this terrain")
        return self

    @property
    def type_bits(self) -> list[str]:
        """As in SMAC, types are shown only if a side has more than one."""
        sides = [{group.unit for group in groups} for groups in (self.allies, self.enemies)]
        return sorted(sides[0] | sides[1]) if max(map(len, sides)) > 1 else []


@dataclass(frozen=True)
class RandomTeams:
    """A SMACv2 scenario: teams and starts are drawn anew for each battle."""

    type_bits: tuple[str, str, str]
    n_allies: int
    n_enemies: int
    limit = 200
    terrain = "open"


_RACES = {
    "protoss": ("stalker", "zealot", "colossus"),
    "terran": ("marine", "marauder", "medivac"),
    "zerg": ("zergling", "hydralisk", "baneling"),
}
_RANDOM_TEAMS = {
    f"{race}_{allies}_vs_{enemies}": RandomTeams(types, allies, enemies)
    for race, types in _RACES.items()
    for allies, enemies in ((5, 5), (10, 10), (10, 11), (20, 20), (20, 23))
}


@cache
def _smac_maps() -> dict[str, Any]:
    return read_yaml(DATA / "maps.yaml")


def map_names() -> list[str]:
    return [*_smac_maps(), *_RANDOM_TEAMS]


def load_map(argument: str) -> tuple[str, BattleMap | RandomTeams]:
    """The properly spelled name and the content of a built-in map or a map file."""
    if argument.lower().endswith((".yaml", ".yml")):
        values = read_yaml(Path(argument).expanduser())
        try:
            return argument, BattleMap.parse(values)
        except UserError as error:
            raise UserError(f"{argument}: {error}") from None
    name = next((name for name in map_names() if name.lower() == argument.lower()), None)
    if name is None:
        raise unknown_name("map", argument, map_names())
    return name, _RANDOM_TEAMS.get(name) or BattleMap.parse(_smac_maps()[name])
