"""The set pieces of SMAC-Hard's scripts. Each expects an army that starts where its map's enemies do."""

import math

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.opponents.scripts.rules import (
    ANY,
    FAR,
    FIGHTING,
    RuleRecord,
    attack,
    attack_move,
    centre,
    distance,
    marked,
    move,
    nearest,
    rank,
)
from parl_apps.envs.battle.terrain import BORDER, SIZE
from parl_apps.envs.contract import Array

_NEARLY_DEAD = 0.2
_HUDDLE, _STAND_OFF, _RING = 3, 13, 8
_OUTER_ANGLES = (0.0, math.pi / 2, 5 * math.pi / 6)
_INNER_ANGLE = math.pi / 6
_PAIR = 2


@inner
def enlist(own: Array, rule: RuleRecord) -> None:
    """Squad number `count` takes the `among` units that are nearest to a place and have no squad."""
    for _ in range(rule.among):
        found, least = -1, FAR
        for place in range(len(own)):
            if own[place].squad == 0 and distance(own[place], rule.x, rule.y) < least:
                found, least = place, distance(own[place], rule.x, rule.y)
        if found >= 0:
            own[found].squad = rule.count


@inner
def balance(own: Array, rule: RuleRecord) -> None:
    """Keep a squad about twice the size of squad number `count`. The southernmost units change over."""
    surplus = centre(own, ANY, rule.squad)[2] - 2 * centre(own, ANY, rule.count)[2]
    giver, taker = (rule.squad, rule.count) if surplus > 0 else (rule.count, rule.squad)
    for _ in range((abs(surplus) - 1) // 2):
        found, least = -1, FAR
        for place in range(len(own)):
            if own[place].squad == giver and own[place].y < least:
                found, least = place, own[place].y
        if found >= 0:
            own[found].squad = taker


@inner
def spread(own: Array, foes: Array, rule: RuleRecord) -> None:
    """The foes are dealt out in turn. A unit whose own has died takes the nearest, and keeps to that."""
    for place in range(len(own)):
        piece = own[place]
        found = marked(foes, piece.mark) if piece.mark else place % len(foes)
        if found < 0:
            found = nearest(foes, piece.x, piece.y, ANY)
        if piece.is_called:
            piece.mark = foes[found].index + 1
            attack(piece, foes[found], rule.on_the_way)


@inner
def rush(own: Array, foes: Array, rule: RuleRecord) -> None:
    """Run at the middle of the foes without fighting, until the two armies' middles are close."""
    x, y, _ = centre(own, ANY, 0)
    foes_x, foes_y, _ = centre(foes, ANY, 0)
    if math.hypot(foes_x - x, foes_y - y) > rule.radius:
        for place in range(len(own)):
            own[place].mark = 0
            move(own[place], foes_x, foes_y)


@inner
def charge(own: Array, foes: Array) -> None:
    """Attack-move to the middle of the foes."""
    x, y, _ = centre(foes, ANY, 0)
    for place in range(len(own)):
        if own[place].is_called:
            attack_move(own[place], x, y)


@inner
def finish(own: Array, foes: Array) -> None:
    """Charge at foes of whom three at most are left, or three are nearly dead."""
    n_nearly_dead = 0
    for place in range(len(foes)):
        n_nearly_dead += foes[place].share < _NEARLY_DEAD
    if len(foes) <= 3 or n_nearly_dead >= 3:
        charge(own, foes)


@inner
def screen(own: Array, rule: RuleRecord) -> None:
    """Those that are not yet `x` ahead of the `first` kind, or else of the whole army, walk there."""
    x, _, count = centre(own, rule.first, 0)
    front = rule.x + (x if count else centre(own, ANY, 0)[0])
    for place in range(len(own)):
        if own[place].is_called and own[place].x >= front:
            move(own[place], front, own[place].y)


@inner
def fan_out(own: Array, rule: RuleRecord, n_called: int) -> None:
    """Along the northern half of a circle."""
    for place in range(len(own)):
        if own[place].is_called:
            angle = math.pi * rank(own, place, False) / n_called
            move(own[place], rule.x + rule.radius * math.cos(angle), rule.y + rule.radius * math.sin(angle))


@inner
def _ring_posts(own: Array, foes: Array, stage: int) -> bool:
    """A line, then a half ring round the foes, then a ring. Gives whether all are at their posts."""
    own_x, own_y, _ = centre(own, ANY, 0)
    foes_x, foes_y, _ = centre(foes, ANY, 0)
    is_huddled = True
    for place in range(len(foes)):
        is_huddled &= distance(foes[place], foes_x, foes_y) <= _HUDDLE
    if not is_huddled:
        found = nearest(foes, own_x, own_y, ANY)
        foes_x, foes_y = foes[found].x, foes[found].y
    for place in range(len(own)):
        if own[place].mark == 0:
            own_x, own_y = own[place].x, own[place].y
    apart = math.hypot(own_x - foes_x, own_y - foes_y) + 1e-6
    scale = (_RING if stage else max(apart, _STAND_OFF)) / apart
    x, y = foes_x + scale * (own_x - foes_x), foes_y + scale * (own_y - foes_y)
    have_arrived = True
    for place in range(len(own)):
        piece = own[place]
        side, is_outer = (piece.mark > 0) - (piece.mark < 0), abs(piece.mark) == 1
        angle = side * (_OUTER_ANGLES[stage] if is_outer else _INNER_ANGLE)
        piece.post_x = x + (_RING * (math.cos(angle) - 1) if stage else 0)
        piece.post_y = y + (_RING * math.sin(angle) if stage else side * (4 if is_outer else 2))
        # A post beyond the map's edge would be waited for until the battle's end.
        piece.post_x = min(max(piece.post_x, BORDER), SIZE - BORDER)
        piece.post_y = min(max(piece.post_y, BORDER), SIZE - BORDER)
        have_arrived &= distance(piece, piece.post_x, piece.post_y) <= 1
    return have_arrived


@inner
def encircle(own: Array, foes: Array, stage: int, step: int) -> int:
    """Gives the stage that it has reached. A unit's `mark` is its place on the wing, from -1 to 1."""
    middle = (len(own) - 1) / 2
    for place in range(len(own) if step == 0 else 0):
        own[place].mark = (rank(own, place, True) - middle) / max(middle, 1)
    while _ring_posts(own, foes, stage):
        stage += 1
        if stage == len(_OUTER_ANGLES):
            return FIGHTING
    for place in range(len(own)):
        move(own[place], own[place].post_x, own[place].post_y)
    return stage


@inner
def _send_squad(own: Array, foes: Array, one: int, other: int, n_squads: int) -> None:
    """The nearest free squad runs in between two foes, or at one, and bursts when it is beside both."""
    x, y = (foes[one].x + foes[other].x) / 2, (foes[one].y + foes[other].y) / 2
    busy = 0
    for place in range(len(own)):
        busy |= (not own[place].is_called) << int(own[place].squad)
    chosen, least = 0, FAR
    for squad in range(1, n_squads + 1):
        squad_x, squad_y, count = centre(own, ANY, squad)
        if count and not busy >> squad & 1 and math.hypot(squad_x - x, squad_y - y) < least:
            chosen, least = squad, math.hypot(squad_x - x, squad_y - y)
    foes[one].is_called = foes[other].is_called = True
    for place in range(len(own)):
        piece = own[place]
        if piece.squad == chosen:
            piece.is_called = False
            move(piece, x, y)
            farther = max(
                distance(piece, foes[one].x, foes[one].y), distance(piece, foes[other].x, foes[other].y)
            )
            if farther < _PAIR:
                attack(piece, foes[one], False)


@inner
def pounce(own: Array, foes: Array, rule: RuleRecord, step: int) -> None:
    """`count` squads go for foes that stand in pairs, and for the rest once a sweep from `x` is past all."""
    hindmost = FAR
    for place in range(len(foes)):
        foes[place].is_called = False
        hindmost = min(hindmost, foes[place].x, foes[place].y)
    front = rule.x + rule.drift * ((step - rule.since) // 2)
    is_over = front <= hindmost or front < _PAIR
    for _ in range(len(foes)):
        one, other, least = -1, -1, FAR
        for first in range(len(foes)):
            for second in range(0 if foes[first].is_called else first + 1):
                # One foe alone comes after every pair.
                apart = distance(foes[first], foes[second].x, foes[second].y) if second < first else _PAIR
                is_prey = apart < _PAIR or (is_over and second == first)
                if is_prey and apart < least and not foes[second].is_called:
                    one, other, least = second, first, apart
        if one < 0:
            return
        _send_squad(own, foes, one, other, rule.count)
