"""A map's own unit types: stock units with changed figures."""

import re
from typing import Annotated, Any

from pydantic import Field

from parl_apps.envs.battle.combat import shortest_period
from parl_apps.envs.battle.units import Roster, Tags, UnitType, unit_types
from parl_apps.errors import UserError, unknown_name
from parl_apps.settings import Settings

MAX_OWN_TYPES = 16
_OF_A_WEAPON = ("damage", "light_bonus", "armoured_bonus", "period", "hits_air")

_Points = Annotated[float, Field(ge=0, le=10_000)]
_Distance = Annotated[float, Field(gt=0, le=40)]


class _Changes(Settings):
    """The figures of `UnitType` that a map may change, within what the engine can play."""

    like: str
    health: Annotated[float, Field(ge=1, le=10_000)] | None = None
    health_regen: _Points | None = None
    shield: _Points | None = None
    armour: _Points | None = None
    radius: Annotated[float, Field(ge=0.25, le=1.5)] | None = None
    speed: Annotated[float, Field(ge=0, le=4.9)] | None = None
    tags: Tags = ()
    hits_air: bool | None = None
    damage: _Points | None = None
    light_bonus: _Points | None = None
    armoured_bonus: _Points | None = None
    range: Annotated[float, Field(ge=0.1, le=20)] | None = None
    period: Annotated[float, Field(gt=0, le=100)] | None = None
    sight: _Distance | None = None
    mask_range: _Distance | None = None


def spelled(name: object) -> str:
    return str(name).strip().lower().replace(" ", "_").replace("-", "_")


def _changed(name: str, figures: Any, stock: Roster) -> UnitType:
    if not re.fullmatch(r"[a-z0-9_]{1,32}", name):
        raise UserError("a name has at most 32 letters, digits and underscores")
    if not isinstance(figures, dict):
        raise UserError(f"write it like `{name}: {{like: marine, health: 60}}`")
    figures = _Changes.by_field_name(figures)
    changes = _Changes.parse({"like": name, **figures} if name in stock else figures)
    if spelled(changes.like) not in stock:
        raise unknown_name("stock unit", changes.like, stock)
    update = changes.model_dump(exclude={"like"}, exclude_unset=True, exclude_none=True)
    like = stock[spelled(changes.like)]
    as_enemy = {figure: value for figure, value in like.as_enemy.items() if figure not in update}
    unit = like.model_copy(update={**update, "as_enemy": as_enemy})
    if unit.weapon == "heal" and (unused := [figure for figure in _OF_A_WEAPON if figure in update]):
        raise UserError(f"a healer has no weapon, so {unused[0]} would have no effect")
    if unit.weapon != "heal" and unit.period < (least := shortest_period(unit)):
        raise UserError(f"period must be at least {least:g}, for one attack to land before the next")
    return unit


def roster(own: dict[str, Any]) -> Roster:
    """The stock units with SMAC's ranges, and a map's own, in order of name."""
    stock = {
        name: unit.model_copy(update={"sight": 9, "mask_range": 6}) for name, unit in unit_types().items()
    }
    if len(own) > MAX_OWN_TYPES:
        raise UserError(f"units: {len(own)} types are over the limit of {MAX_OWN_TYPES}")
    changed: dict[str, UnitType] = {}
    for name, figures in own.items():
        try:
            if spelled(name) in changed:
                raise UserError("it is given twice; keep one")
            changed[spelled(name)] = _changed(spelled(name), figures, stock)
        except UserError as error:
            raise UserError(f"units, {name[:40]}: {error}") from None
    return dict(sorted((stock | changed).items()))
