"""What each column of a battle's observation and state means, in terms that are the same on every map."""

from collections.abc import Sequence
from typing import NamedTuple

from parl_apps.envs.contract import Entities, EnvSpec
from parl_apps.errors import UserError

MAX_UNIT_TYPES = 16
"""A network has weights for this many from the start, so that meeting a new one changes no shape."""
SEEN = ("flag", "distance", "dx", "dy", "health", "shield", "last target")
"""Of another unit. The flag is an enemy's being in range, or an ally's being in sight."""
OWN = (
    *("north", "south", "east", "west", "health", "shield", "x", "y"),
    *(f"last action {action}" for action in range(6)),
    *("enemies in sight", "allies in sight"),
)
_SHOWN_OF_ALL, _MOVES = 5, 4


class Columns(NamedTuple):
    """Which of a network's features a map's columns are. The unit types follow the named features."""

    feature_F: tuple[int, ...]
    constant: tuple[int, ...]
    """Those that are 1 throughout, and so have no column: the type of a side that has only one."""


class Shown(NamedTuple):
    """What a map shows beside the columns that all have."""

    type_bits: int
    ally_shields: int
    enemy_shields: int
    own_position: bool


def named_entities(spec: EnvSpec) -> Entities:
    if spec.entities is None or not spec.entities.unit_types:
        raise UserError(
            f"the any-map network needs a battle's units and their names, which {spec.name} lacks"
        )
    return spec.entities


def shown_by(spec: EnvSpec) -> Shown:
    units = named_entities(spec)
    bits = len(units.ally_types) * (len(units.ally_types) > 1)
    n_listed = units.n_enemies * units.enemy_size + spec.n_agents * units.ally_size
    shields = (size - _SHOWN_OF_ALL - bits for size in (units.ally_size, units.enemy_size))
    # An agent's own row lacks four of an ally's columns, and the moves make up for them.
    return Shown(bits, next(shields), next(shields), spec.obs_shape[0] > n_listed)


def with_units_of(specs: Sequence[EnvSpec], known: Sequence[str] = ()) -> tuple[str, ...]:
    """The types that a team knows once it has trained on these maps. Each keeps its place."""
    met = (name for spec in specs for name in named_entities(spec).unit_types)
    if len(names := tuple(dict.fromkeys((*known, *met)))) > MAX_UNIT_TYPES:
        raise UserError(f"{len(names)} unit types are over the limit of {MAX_UNIT_TYPES} for one team")
    return names


def check_knows(team: str, known: Sequence[str], spec: EnvSpec) -> None:
    if unknown := [name for name in named_entities(spec).unit_types if name not in known]:
        raise UserError(
            f"{team} has never met the {' or the '.join(unknown)} of {spec.name}, and knows only "
            f"{', '.join(known)}; to train it there, start a run on that map with --init-from"
        )


def columns(
    features: Sequence[str], shown: Sequence[str | None], types: Sequence[str], known: Sequence[str]
) -> Columns:
    """In `shown`, None stands where the type bits are, if the map has any."""
    slots = tuple(len(features) + known.index(name) for name in types)
    bits, constant = (slots, ()) if len(slots) > 1 else ((), slots)
    places = (bits if name is None else (features.index(name),) for name in shown)
    return Columns(tuple(place for each in places for place in each), constant)


def observed_columns(spec: EnvSpec, known: Sequence[str]) -> tuple[Columns, Columns, Columns]:
    """Of an enemy, of an ally and of the agent itself, as an agent's network reads them."""
    check_knows("the network", known, spec)
    units, shown, remembers = named_entities(spec), shown_by(spec), bool(spec.last_action_size)
    enemy = (*SEEN[: _SHOWN_OF_ALL + shown.enemy_shields], None, *SEEN[-1:] * remembers)
    ally = (*SEEN[: _SHOWN_OF_ALL + shown.ally_shields], None)
    own = (*OWN[: _MOVES + 1 + shown.ally_shields], *("x", "y") * shown.own_position, None)
    return (
        columns(SEEN, enemy, units.enemy_types, known),
        columns(SEEN, ally, units.ally_types, known),
        columns(OWN, (*own, *OWN[-8:-2] * remembers, *OWN[-2:]), units.ally_types, known),
    )
