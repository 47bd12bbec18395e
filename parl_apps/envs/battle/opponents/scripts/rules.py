"""What a script is made of: rules, and the pieces that they move.

At each step a script's rules are tried in order, and a unit obeys the first that gives it an order.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.orders import ATTACK, ATTACK_MOVE, MOVE
from parl_apps.envs.battle.units import fields, unit_types
from parl_apps.envs.contract import Array

FAR = 1e6
NEVER = 2**62
"""The `remoteness` of a piece that is out of the question."""
ANY = -1
GO, STAND, STRIKE, TEND, WATCH, FOCUS, KITE, PULL_BACK, HOLD_LINE = range(9)
ENLIST, BALANCE, SPREAD, RUSH, CHARGE, FINISH, SCREEN, FAN_OUT, ENCIRCLE, POUNCE = range(9, 19)
"""What a rule does. Each is the function of that name in tactics.py or manoeuvres.py."""
MAP, OWN, CENTRE, CENTRE_X, NOWHERE = range(5)
"""Where a rule measures from: the map's corner, each unit, or the middle of the army (or its x alone)."""
NEARNESS, HEALTH, LIFE, CROWD = range(4)
"""What decides between targets. Life is health and shield together."""
FIGHTING = 9
"""The last stage of a battle. A script's opening counts up from 0."""


def kinds(*names: str) -> int:
    """A bit for each of these stock units."""
    return sum(1 << list(unit_types()).index(name) for name in names)


class Rule(NamedTuple):
    does: int

    # When it applies.
    since: int = 0
    until: int = 2**30
    """In steps."""
    opening: bool = False
    """Only until the fighting starts."""

    # To whom.
    who: int = ANY
    squad: int = 0
    fewer_than: int = 2**30
    """Only while so few of them are left."""
    below: float = FAR
    """Only those with less than this share of their health."""
    just_hit: bool = False
    foe_within: float = FAR

    # Where to.
    x: float = 0
    y: float = 0
    x_from: int = MAP
    y_from: int = MAP
    spacing: float = 0
    """Between neighbours in a line from south to north."""
    keeps_order: bool = False
    """In that line they stand as they stand now, and not by their numbers."""
    drift: float = 0
    """Added to x and y at every second step."""

    # At whom.
    by: int = NEARNESS
    seen_from: int = OWN
    among: int = 0
    """Only so many of the nearest are considered."""
    first: int = ANY
    second: int = ANY
    """The kinds that are attacked while any is left."""
    radius: float = FAR
    """How far it looks; for `CROWD`, how far a crowd reaches."""
    in_reach: bool = False
    or_nearest: bool = False
    """With no foe in reach, it goes for the nearest."""
    south: float = -FAR
    north: float = FAR
    on_the_way: bool = False
    """Attack-move to the target's place, and so fight whatever is met first."""
    lapses: bool = False
    """For `WATCH`: the opening goes on when the foes have left again."""
    count: int = 0  # type: ignore[assignment]
    """How many units, or which other squad, where the rule needs one."""


_STORED = {int: np.int32, float: np.float32, bool: np.bool_}
RULE = np.dtype([(name, _STORED[kind]) for name, kind in Rule.__annotations__.items()], align=True)
PIECE = np.dtype(
    fields(np.float32, "x y radius range speed cooldown health life share life_share")
    + fields(np.int32, "index kind plane hits_planes heals is_patient just_hit")
    # Its order. `is_called` marks those that the present rule applies to.
    + fields(np.int32, "is_called order target")
    + fields(np.float32, "goal_x goal_y")
    # What it remembers. `mark` is its lasting target's index plus one.
    + fields(np.float32, "mark squad post_x post_y")
    # Scratch space.
    + fields(np.float32, "across")
    + fields(np.int64, "claim remoteness"),
    align=True,
)
Piece = Any
"""One `PIECE` record: a living unit, as a script sees it."""
RuleRecord = Any
"""One `RULE` record."""


def as_records(rules: Sequence[Rule]) -> Array:
    return np.array([tuple(rule) for rule in rules], RULE)


@inner
def distance(piece: Piece, x: float, y: float) -> float:
    return math.sqrt((piece.x - x) ** 2 + (piece.y - y) ** 2)


@inner
def gap(piece: Piece, other: Piece) -> float:
    return distance(piece, other.x, other.y) - piece.radius - other.radius


@inner
def can_hit(piece: Piece, other: Piece) -> bool:
    return (piece.hits_planes & other.plane) != 0


@inner
def remoteness(squared: float, place: int) -> int:
    """A squared distance and a place in one number, so that the nearest is found without a branch."""
    return np.int64(squared * np.float32(4096)) << 8 | place  # type: ignore[return-value]


@inner
def place_in(key: int) -> int:
    return key & 255 if key < NEVER else -1


@inner
def nearest(pieces: Array, x: float, y: float, planes: int) -> int:
    """Its place among `pieces`, or -1 if none is on these planes."""
    least = NEVER
    for place in range(len(pieces)):
        piece = pieces[place]
        dx, dy = piece.x - np.float32(x), piece.y - np.float32(y)
        least = min(least, remoteness(dx * dx + dy * dy, place) | NEVER * (piece.plane & planes == 0))
    return place_in(least)


@inner
def clearance(foes: Array, x: float, y: float) -> float:
    """From a point to the nearest foe."""
    return distance(foes[nearest(foes, x, y, ANY)], x, y)


@inner
def centre(pieces: Array, who: int, squad: int) -> tuple[float, float, int]:
    """The middle of the fighters of these kinds in a squad (0 for all), and their number."""
    x, y, count = 0.0, 0.0, 0
    for place in range(len(pieces)):
        piece = pieces[place]
        if piece.kind & who and not piece.heals and (squad == 0 or piece.squad == squad):
            x, y, count = x + piece.x, y + piece.y, count + 1
    return x / max(count, 1), y / max(count, 1), count


@inner
def rank(own: Array, place: int, from_south: bool) -> int:
    """Among those that are called."""
    before = 0
    for other in range(len(own)):
        is_first = other < place
        if from_south and own[other].y != own[place].y:
            is_first = own[other].y < own[place].y
        before += is_first and own[other].is_called != 0
    return before


@inner
def marked(foes: Array, mark: float) -> int:
    """The place of a lasting target, or -1 if it is dead or there is none."""
    for place in range(len(foes)):
        if foes[place].index + 1 == mark:
            return place
    return -1


@inner
def move(piece: Piece, x: float, y: float) -> None:
    piece.order, piece.goal_x, piece.goal_y = MOVE, x, y


@inner
def attack_move(piece: Piece, x: float, y: float) -> None:
    piece.order, piece.goal_x, piece.goal_y = ATTACK_MOVE, x, y


@inner
def attack(piece: Piece, target: Piece, on_the_way: bool) -> None:
    if on_the_way:
        attack_move(piece, target.x, target.y)
    else:
        piece.order, piece.target = ATTACK, target.index
