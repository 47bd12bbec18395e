"""The kinds of unit, and the records that hold a battle."""

import math
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from pydantic import Field

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.contract import Array
from parl_apps.envs.simulator import uniform
from parl_apps.settings import Settings, read_yaml

DATA = Path(__file__).parent / "data"
LOOPS_PER_SECOND = 16
LOOPS_PER_STEP = 8
NOBODY = -1
SQUEEZE = 1 / 16
"""Units stand this much closer to each other, and to walls, than their radii say."""

Mover = Literal["walker", "strider", "flyer"]
WALKER, STRIDER, FLYER = range(3)
Weapon = Literal["instant", "missile", "blades", "beams", "burst", "heal"]
INSTANT, MISSILE, BLADES, BEAMS, BURST, HEAL = range(6)
Tags = tuple[Literal["light", "armoured", "biological"], ...]
GROUND, AIR = 1, 2
SEEKS, LOCKS_ON, DRAWS_LOTS = 1, 2, 3
"""Ways to hunt. The first goes for the nearest foe, but turns to any that it meets. The second keeps to a
distant one until it dies, and the third to one drawn at random."""
NO_OP, STOP, FIRST_MOVE, FIRST_TARGET = 0, 1, 2, 6
COMPASS_X = (0.0, 0.0, 1.0, -1.0)
COMPASS_Y = (1.0, -1.0, 0.0, 0.0)


class UnitType(Settings):
    """Lengths are in map cells and times in game seconds."""

    stock: str
    """The stock unit that it is, or was made from."""
    health: float
    health_regen: float = 0
    shield: float = 0
    armour: float = 0
    radius: float
    wall_radius: float = 0.375
    speed: float
    turn_rate: float = 999.84
    """In degrees a second."""
    as_enemy: dict[str, float] = Field(default_factory=dict)
    """The figures that differ where it is the game's own unit, and no agent."""
    mover: Mover = "walker"
    """A strider steps over cliffs and small units, and can be shot as an air unit too."""
    tags: Tags
    weapon: Weapon
    missile_speed: float = 18.75
    hits_air: bool = False
    fires_when_idle: bool = False
    """Even as an agent, which otherwise attacks only when told to."""
    damage: float = 0
    """Per hit; blades and beams hit twice."""
    light_bonus: float = 0
    armoured_bonus: float = 0
    range: float
    """From edge to edge."""
    range_slop: float = 1
    """How far the target may leave the range once an attack has begun."""
    period: float = 0
    wind_up: float = 0.167
    backswing: float = 0.5
    """After an attack the unit stands this long, unless it is given an order."""
    cooldown_scale: float
    """SMAC's divisor for the cooldown (a healer's energy) in the state."""
    sight: float
    """SMACv2's sight range; SMAC's is 9 for all."""
    mask_range: float = 2
    """The distance within which SMACv2 offers an attack; SMAC's is 6 for all."""


Roster = dict[str, UnitType]
"""By name, in alphabetical order, which is the order SMAC numbers agents in."""


def fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


UNIT = np.dtype(
    # Times are in game loops, from here on. The fields that every loop reads come first.
    fields(np.float32, "x y radius health stride_x stride_y velocity_x velocity_y speed cooldown")
    # `winding` runs down to an attack, `recovering` after one, and `impact_in` to its landing.
    + fields(np.int32, "target winding recovering impact_in since_hit since_call wary scan_in")
    # One that `obeys` follows its action or order, and seeks no targets. An agent always does.
    + fields(np.uint8, "moves is_yet_to_move has_goal holds obeys army mover n_near")
    + fields(np.float32, "goal_x goal_y facing_x facing_y turn_cos turn_sin range range_slop wall_radius")
    + fields(np.int32, "since_forgetting stuck detour impact_target shot_at last_action")
    # A unit `is_engaged` from firing on its target until that leaves its range.
    + fields(np.uint8, "is_engaged is_locked is_unbidden is_sweeping")
    # `turn_of` is the index of the unit that acts at this place in the order of play, and `listed` of the
    # one that foes see at this place in their list of its army.
    + fields(np.uint8, "index turn_of listed first_foe after_foes is_agent weapon plane hits_planes hunts")
    + fields(np.uint8, "fires_when_idle light armoured biological")
    # `hand` is -1 in a mirrored army, which prefers the other way round an obstacle.
    + fields(np.int16, "hand")
    # Its own bit within its army, and then sets of foes, with a bit for each.
    + fields(np.uint64, "bit grudges old_grudges")
    + fields(np.int64, "left_marks right_marks")
    + fields(np.float32, "shield energy max_health max_shield health_regen armour scan period")
    + fields(np.float32, "damage light_bonus armoured_bonus missile_speed cooldown_scale sight mask_range")
    + fields(np.float32, "beam_x beam_y beam_dx beam_dy")
    # Foes see `foe_bit` as its type.
    + fields(np.int32, "wind_up backswing kind stock type_bit foe_bit")
    # How SMACv2 sees it. `look_of` is the agent that looks at this place in the order, and `untold` are the
    # foes that its spotter has not told of it.
    + fields(np.float32, "seen_x seen_y")
    + fields(np.int16, "spotter look_of")
    + fields(np.int64, "untold"),
    align=True,
)
BATTLE = np.dtype(
    fields(np.uint64, "seed")
    # These have a number for each army.
    + fields((np.float64, 2), "worth")
    + fields((np.float32, 2), "paid won dead")
    + fields(np.int32, "draws steps")
    + fields(np.bool_, "terminated truncated"),
    align=True,
)
Unit = Any
"""One `UNIT` record."""
Battle = Any
"""One `BATTLE` record: a slot's progress and its random stream."""

_START_ENERGY = 50
_MIN_SCAN = 5
_SCAN_MARGIN = 0.5
"""Units notice foes this far beyond their range, unless they cannot walk there."""


@cache
def unit_types() -> Roster:
    """The stock units."""
    figures = read_yaml(DATA / "units.yaml")
    return {name: UnitType.parse({"stock": name, **figures[name]}) for name in sorted(figures)}


def fresh_units(roster: Roster, *, as_agents: bool) -> Array:
    """One unhurt unit of each type, indexed by `kind`."""
    units = np.zeros(len(roster), UNIT)
    for kind, listed in enumerate(roster.values()):
        unit_type = listed.model_copy(update={} if as_agents else listed.as_enemy)
        turn = math.radians(unit_type.turn_rate / LOOPS_PER_SECOND)
        values = unit_type.model_dump()
        mover = get_args(Mover).index(unit_type.mover)
        values |= dict.fromkeys(unit_type.tags, True) | {
            "kind": kind,
            "stock": list(unit_types()).index(unit_type.stock),
            "max_health": unit_type.health,
            "max_shield": unit_type.shield,
            "energy": _START_ENERGY,
            "health_regen": unit_type.health_regen / LOOPS_PER_SECOND,
            "speed": unit_type.speed / LOOPS_PER_SECOND,
            "turn_cos": math.cos(turn),
            "turn_sin": math.sin(turn),
            "missile_speed": unit_type.missile_speed / LOOPS_PER_SECOND,
            "is_agent": as_agents,
            "obeys": as_agents,
            "period": unit_type.period * LOOPS_PER_SECOND,
            "wind_up": math.ceil(unit_type.wind_up * LOOPS_PER_SECOND),
            "backswing": math.ceil(unit_type.backswing * LOOPS_PER_SECOND),
            "scan": max(unit_type.range + _SCAN_MARGIN * (unit_type.speed > 0), _MIN_SCAN),
            "mover": mover,
            "plane": (GROUND, GROUND | AIR, AIR)[mover],
            "hits_planes": GROUND | AIR if unit_type.hits_air else GROUND,
            "weapon": get_args(Weapon).index(unit_type.weapon),
            "facing_y": -1,
            "target": NOBODY,
            "impact_target": NOBODY,
            "shot_at": NOBODY,
            "spotter": NOBODY,
            "since_call": 1000,
        }
        for name in values.keys() & set(UNIT.names or ()):
            units[name][kind] = values[name]
    return units


@inner
def can_target(unit: Unit, other: Unit) -> bool:
    if unit.weapon == HEAL:
        return other.biological != 0 and 0 < other.health < other.max_health
    return other.health > 0 and (unit.hits_planes & other.plane) != 0


@inner
def roll(battle: Battle) -> float:
    """The battle's next random number in [0, 1)."""
    battle.draws += 1
    return uniform(battle.seed, battle.draws)
