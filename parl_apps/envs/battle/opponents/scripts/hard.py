"""SMAC-Hard's pool of opponents for each of SMAC's maps. docs/opponents.md says where these differ."""

from parl_apps.envs.battle.opponents.scripts.rules import (
    BALANCE,
    CENTRE,
    CENTRE_X,
    CHARGE,
    CROWD,
    ENCIRCLE,
    ENLIST,
    FAN_OUT,
    FINISH,
    GO,
    HEALTH,
    LIFE,
    NOWHERE,
    OWN,
    POUNCE,
    RUSH,
    SCREEN,
    SPREAD,
    STAND,
    STRIKE,
    TEND,
    WATCH,
    Rule,
    kinds,
)

Pool = dict[str, list[Rule]]

_MARINE, _MARAUDER, _MEDIVAC = kinds("marine"), kinds("marauder"), kinds("medivac")
_STALKER, _ZEALOT, _COLOSSUS = kinds("stalker"), kinds("zealot"), kinds("colossus")
_ZERGLING, _BANELING = kinds("zergling"), kinds("baneling")

_NEAREST = Rule(STRIKE)
_ADVANCE = Rule(GO, opening=True, x=-1, x_from=OWN, y_from=OWN)
_RETREAT = Rule(GO, x=23, y=16, below=0.5)
_ATTACK_MOVE: Pool = {"attack-move": []}
"""The map's own opening order."""
_WAIT: Pool = {"wait": [Rule(STAND, until=1)]}
"""On three maps SMAC-Hard's plain script gives no order, and its copies of the maps give none either."""

_SHORT_LINE = [
    Rule(GO, until=5, x=25, y=16, spacing=1),
    Rule(WATCH, seen_from=CENTRE, radius=8),
    _ADVANCE,
    Rule(GO, below=0.3, just_hit=True, x=1, x_from=OWN, y_from=OWN),
]
_LINE_NEAREST: Pool = {"line-nearest": [*_SHORT_LINE, Rule(STRIKE, seen_from=CENTRE_X)]}
_FEW_MARINES = _LINE_NEAREST | {"line-weakest": [*_SHORT_LINE, Rule(STRIKE, by=HEALTH, seen_from=NOWHERE)]}

_LONG_LINE = [
    Rule(GO, until=5, x=25, y=16, spacing=0.65, keeps_order=True),
    Rule(WATCH, seen_from=CENTRE, radius=9, lapses=True),
    _ADVANCE._replace(x=-2),
]
_MANY_MARINES: Pool = {
    "line-weakest": [*_LONG_LINE, Rule(STRIKE, by=HEALTH, among=5)],
    "line-charge": [*_LONG_LINE, Rule(CHARGE)],
    "line-close-in": [*_LONG_LINE, Rule(STRIKE, by=HEALTH, among=5, on_the_way=True)],
}

_SPARE_STALKERS: Pool = {"nearest": [Rule(FINISH), _RETREAT._replace(who=_STALKER, foe_within=6), _NEAREST]}
_FOCUS = [
    _RETREAT,
    Rule(STRIKE, who=_STALKER, first=_ZEALOT, seen_from=CENTRE),
    Rule(STRIKE, seen_from=CENTRE),
]
_SKIRMISH = [
    _RETREAT._replace(who=_STALKER, foe_within=6, below=2, fewer_than=3, until=100),
    _RETREAT._replace(who=_STALKER, foe_within=6, below=0.7, until=100),
    _RETREAT._replace(who=_ZEALOT, foe_within=6),
    _NEAREST,
]
_ZEALOTS: Pool = {
    "spread": [Rule(SPREAD)],
    "encircle": [Rule(WATCH, radius=6.5, count=1), Rule(ENCIRCLE, opening=True), _NEAREST],
}

_RANK = Rule(GO, until=6, x_from=CENTRE, y_from=OWN)
_SCREEN = [
    _ADVANCE,
    Rule(TEND, x=1),
    Rule(SCREEN, who=_MARAUDER, first=_MARINE, x=-2),
]
_MMM: Pool = {
    "ranks-focus": [
        _RANK._replace(who=_MARAUDER, x=-2),
        _RANK._replace(who=_MARINE),
        _RANK._replace(who=_MEDIVAC, x=1),
        Rule(WATCH, since=6, who=_MARAUDER, radius=8),
        *_SCREEN,
        Rule(STRIKE, by=LIFE, among=3, seen_from=CENTRE, first=_MARINE, second=_MARAUDER),
    ],
    "ranks-nearest": [
        _RANK._replace(who=_MARAUDER, x=-2, y=1, y_from=CENTRE, spacing=2),
        _RANK._replace(who=_MARINE, spacing=1),
        _RANK._replace(who=_MEDIVAC, x=1),
        Rule(WATCH, since=6, who=_MARAUDER, radius=8, count=1),
        *_SCREEN,
        _NEAREST,
    ],
}


def _squads(posts: list[tuple[float, float]], sizes: list[int], until: int) -> list[Rule]:
    """Numbered from 1. Each takes the units that are nearest to its post, and walks there."""
    numbered = list(enumerate(posts, 1))
    return [
        *(Rule(ENLIST, until=1, count=squad, among=sizes[squad - 1], x=x, y=y) for squad, (x, y) in numbered),
        *(Rule(GO, until=until, opening=True, squad=squad, x=x, y=y) for squad, (x, y) in numbered),
    ]


_PINCER = [
    *(Rule(WATCH, since=1, squad=squad, seen_from=CENTRE, radius=6) for squad in (1, 2)),
    *_squads([(15, 22), (22, 15)], [12, 12], until=13),
    Rule(STRIKE, by=HEALTH, among=2),
]
_NET: list[tuple[float, float]] = [(19, 27), (23, 23), (27, 19), (23, 31), (27, 27), (31, 23), (31, 31)]
_SWEEP = [
    *_squads(_NET, [5] * 7, until=5),
    Rule(POUNCE, since=5, count=7, x=19, drift=-1),
    *(Rule(GO, since=5, squad=squad, x=x, y=y, drift=-1) for squad, (x, y) in enumerate(_NET, 1)),
]
# Squads 1 and 2 keep below the plateau, and 3 and 4 on its two ramps.
_FLANKS = [
    *_squads([(3.5, 6), (26.5, 6), (3.5, 14), (26.5, 14)], [11, 11, 21, 21], until=10),
    *(Rule(BALANCE, since=10, squad=squad + 2, count=squad) for squad in (1, 2)),
    *(Rule(STRIKE, squad=squad, seen_from=CENTRE, north=12.1) for squad in (1, 2)),
    *(Rule(STRIKE, squad=squad, seen_from=CENTRE, south=11.9) for squad in (3, 4)),
    *(
        Rule(GO, squad=squad, x=x, y=y)
        for squad, (x, y) in enumerate([(2.5, 10), (27.5, 10), (2, 16.5), (28, 16.5)], 1)
    ),
]
_FAN = [
    Rule(STRIKE, who=_BANELING, first=_ZERGLING, by=CROWD, radius=2, seen_from=NOWHERE),
    Rule(FAN_OUT, until=10, who=_ZERGLING, x=16, y=21, radius=10),
    _NEAREST,
]
_SPLASH = [Rule(STRIKE, who=_COLOSSUS, by=CROWD, radius=3, seen_from=NOWHERE), _NEAREST]

POOLS: dict[str, Pool] = {
    "3m": _LINE_NEAREST | _ATTACK_MOVE,
    **dict.fromkeys(("8m", "5m_vs_6m", "8m_vs_9m", "10m_vs_11m"), _FEW_MARINES | _ATTACK_MOVE),
    **dict.fromkeys(("25m", "27m_vs_30m"), _MANY_MARINES | _ATTACK_MOVE),
    **dict.fromkeys(("MMM", "MMM2"), _MMM | _ATTACK_MOVE),
    "2s3z": _SPARE_STALKERS | {"focus": _FOCUS} | _ATTACK_MOVE,
    "3s5z": _SPARE_STALKERS | {"skirmish": _SKIRMISH} | _ATTACK_MOVE,
    "3s5z_vs_3s6z": _SPARE_STALKERS | _ATTACK_MOVE,
    **dict.fromkeys(("3s_vs_3z", "3s_vs_4z", "3s_vs_5z"), _ZEALOTS | _ATTACK_MOVE),
    "1c3s5z": {"splash": _SPLASH} | _ATTACK_MOVE,
    "2m_vs_1z": {"weakest": [Rule(STRIKE, by=HEALTH)]} | _WAIT,
    "2s_vs_1sc": {"weakest": [Rule(STRIKE, by=HEALTH, radius=8.7)]} | _WAIT,
    "6h_vs_8z": {"nearest": [Rule(STRIKE, on_the_way=True)], "spread": [Rule(SPREAD)]},
    "corridor": {"rush": [Rule(RUSH, radius=3), Rule(SPREAD, on_the_way=True)], "pincer": _PINCER}
    | _ATTACK_MOVE,
    "so_many_baneling": {"sweep": _SWEEP} | _ATTACK_MOVE,
    "bane_vs_bane": {"fan-out": _FAN} | _ATTACK_MOVE,
    "2c_vs_64zg": {"flanks": _FLANKS} | _WAIT,
}
