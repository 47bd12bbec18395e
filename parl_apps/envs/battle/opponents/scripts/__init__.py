"""The built-in scripts, by name."""

from parl_apps.envs.battle.opponents.contract import Commander
from parl_apps.envs.battle.opponents.scripts.hard import POOLS
from parl_apps.envs.battle.opponents.scripts.rules import (
    FOCUS,
    GO,
    HOLD_LINE,
    KITE,
    LIFE,
    OWN,
    PULL_BACK,
    STAND,
    STRIKE,
    TEND,
    WATCH,
    Rule,
)
from parl_apps.envs.battle.opponents.scripts.script import Script
from parl_apps.envs.battle.opponents.scripts.varied import Varied
from parl_apps.errors import UserError, unknown_name

HARD, LURK = "hard", "lurk"
_WEAKEST = Rule(STRIKE, by=LIFE, in_reach=True, or_nearest=True)
_FOR_ANY_MAP = {
    "focus-fire": [Rule(TEND), Rule(FOCUS), Rule(STRIKE)],
    "weakest": [Rule(TEND), _WEAKEST],
    "kite": [Rule(PULL_BACK), Rule(TEND), Rule(KITE), _WEAKEST],
    "hold-line": [Rule(TEND), _WEAKEST._replace(or_nearest=False), Rule(HOLD_LINE)],
}
_LURKING = [
    [
        Rule(TEND),
        Rule(WATCH, radius=7, count=1),
        Rule(GO, opening=True, until=3, x_from=OWN, y_from=OWN, y=aside),
        Rule(STAND, opening=True, until=patience),
        strike,
    ]
    for aside in (-2, 0, 2)
    for patience in (12, 2**30)
    for strike in (Rule(STRIKE), _WEAKEST)
]
_ANYWHERE = (*_FOR_ANY_MAP, LURK)
SCRIPT_NAMES = (*_ANYWHERE, HARD)


def is_script(name: str) -> bool:
    """One of `SCRIPT_NAMES`, or `hard:MEMBER`."""
    return name.lower() in SCRIPT_NAMES or name.lower().startswith(f"{HARD}:")


def every_script(map_name: str) -> list[str]:
    """Those that play on this map, but for any that only follows its opening order."""
    return [*_ANYWHERE, *(f"{HARD}:{name}" for name, rules in POOLS.get(map_name, {}).items() if rules)]


def scripts_named(name: str, map_name: str) -> list[Commander]:
    """One script, or for `hard` the map's whole pool, whose members are equally likely."""
    if not is_script(name):
        raise unknown_name("script", name, SCRIPT_NAMES)
    name = name.lower()
    if name in _FOR_ANY_MAP:
        return [Script(name, _FOR_ANY_MAP[name])]
    if name == LURK:
        return [Varied(name, _LURKING)]
    if map_name not in POOLS:
        raise UserError(
            f"{HARD} is SMAC-Hard's pool, which exists only for SMAC's 23 maps, and {map_name} is not one; "
            f"{', '.join(_ANYWHERE)} play any map"
        )
    pool = {f"{HARD}:{member}": rules for member, rules in POOLS[map_name].items()}
    if name != HARD and name not in pool:
        raise UserError(f"the pool for {map_name} has no {name}; choose from {', '.join(pool)}")
    return [Script(each, rules, knows_places=True) for each, rules in pool.items() if name in (HARD, each)]
