"""What a rule can make its units do, on any map. `own` and `foes` are the living pieces of the two armies."""

import math

import numpy as np

from parl_apps.envs.battle.compiled import inner
from parl_apps.envs.battle.opponents.scripts.rules import (
    ANY,
    CENTRE,
    CROWD,
    FAR,
    HEALTH,
    LIFE,
    NEVER,
    NOWHERE,
    OWN,
    Piece,
    RuleRecord,
    attack,
    can_hit,
    centre,
    clearance,
    distance,
    gap,
    marked,
    move,
    nearest,
    place_in,
    rank,
    remoteness,
)
from parl_apps.envs.battle.orders import HALT, HOLD
from parl_apps.envs.battle.terrain import SIZE
from parl_apps.envs.battle.units import LOOPS_PER_STEP
from parl_apps.envs.contract import Array

_REACH = 0.5
"""A foe is in reach if it is no farther than this beyond the weapon's range."""
_STRIDE = 2.5
_MELEE_RANGE = 1
_HURT = 0.4
_LINE_WIDTH, _RANK_DEPTH, _ALERT, _AT_POST = 14, 1.5, 3, 0.5


@inner
def go(own: Array, rule: RuleRecord, n_called: int, step: int) -> None:
    """Walk to a place, or to a line through it."""
    centre_x, centre_y, _ = centre(own, ANY, 0)
    drift = rule.drift * ((step - rule.since) // 2)
    for place in range(len(own)):
        piece = own[place]
        if piece.is_called:
            x = rule.x + piece.x * (rule.x_from == OWN) + centre_x * (rule.x_from == CENTRE)
            y = rule.y + piece.y * (rule.y_from == OWN) + centre_y * (rule.y_from == CENTRE)
            if rule.spacing:
                y += rule.spacing * (rank(own, place, rule.keeps_order) - n_called / 2)
            move(piece, x + drift, y + drift)


@inner
def stand(own: Array) -> None:
    for place in range(len(own)):
        if own[place].is_called:
            own[place].order = HALT


@inner
def watch(own: Array, foes: Array, rule: RuleRecord, n_called: int) -> bool:
    """Whether a foe is near the middle of the called, or else near `count` of them (0 for all)."""
    if rule.seen_from == CENTRE:
        x, y, _ = centre(own, rule.who, rule.squad)
        return clearance(foes, x, y) <= rule.radius
    n_near = 0
    for place in range(len(own)):
        n_near += own[place].is_called != 0 and clearance(foes, own[place].x, own[place].y) <= rule.radius
    return n_near >= (rule.count or n_called)


@inner
def _rate(foes: Array, rule: RuleRecord) -> None:
    """Give each foe its claim to be the target. The lower the better, and it outweighs any `remoteness`."""
    alive = 0
    for place in range(len(foes)):
        alive |= foes[place].kind
    wanted = rule.first if rule.first & alive else rule.second if rule.second & alive else ANY
    for place in range(len(foes)):
        foe = foes[place]
        claim = foe.health * (rule.by == HEALTH) + foe.life * (rule.by == LIFE)
        for other in range(len(foes) if rule.by == CROWD else 0):
            dx, dy = foes[other].x - foe.x, foes[other].y - foe.y
            claim += (dx * dx + dy * dy > rule.radius * rule.radius) | (foes[other].kind & wanted == 0)
        is_wanted = foe.kind & wanted and rule.south < foe.y < rule.north
        foe.claim = np.int64(16 * min(claim, FAR)) << 32 if is_wanted else NEVER


@inner
def _choose(piece: Piece, foes: Array, rule: RuleRecord, x: float, y: float) -> int:
    """The foe with the best claim, and between equals the nearest to a point; -1 for none."""
    x_weight, y_weight = np.float32(rule.seen_from != NOWHERE), np.float32(rule.seen_from in (OWN, CENTRE))
    reach, girth = np.float32(FAR if rule.by == CROWD else rule.radius), np.float32(rule.in_reach)
    if rule.in_reach:
        reach = np.float32(piece.radius + piece.range + _REACH)
    best, closest, planes = NEVER, NEVER, piece.hits_planes
    for place in range(len(foes)):
        foe = foes[place]
        dx, dy = x_weight * (foe.x - np.float32(x)), y_weight * (foe.y - np.float32(y))
        squared, limit = dx * dx + dy * dy, reach + girth * foe.radius
        foe.remoteness = key = (
            remoteness(squared, place) | NEVER * (foe.plane & planes == 0) | foe.claim & NEVER
        )
        best, closest = min(best, key | foe.claim | NEVER * (squared > limit * limit)), min(closest, key)
    if rule.among and closest < NEVER:
        best, last = closest | foes[place_in(closest)].claim, closest
        for _ in range(rule.among - 1):
            following = NEVER
            for place in range(len(foes)):
                following = min(following, foes[place].remoteness | NEVER * (foes[place].remoteness <= last))
            last = following
            if last < NEVER:
                best = min(best, last | foes[place_in(last)].claim)
    return place_in(closest if rule.or_nearest and best >= NEVER else best)


@inner
def strike(own: Array, foes: Array, rule: RuleRecord) -> None:
    _rate(foes, rule)
    x, y, _ = centre(own, ANY, rule.squad)
    found, chosen_for = -1, 0
    for place in range(len(own)):
        piece = own[place]
        if not piece.is_called or piece.heals:
            continue
        if rule.seen_from == OWN:
            x, y, chosen_for = piece.x, piece.y, 0
        if piece.hits_planes != chosen_for:  # From one point, all that hit the same planes choose alike.
            found, chosen_for = _choose(piece, foes, rule, x, y), piece.hits_planes
        if found >= 0:
            attack(piece, foes[found], rule.on_the_way)


@inner
def tend(own: Array, rule: RuleRecord) -> None:
    """Healers heal the worst hurt, or else keep `x` from the middle of the army."""
    for place in range(len(own)):
        healer = own[place]
        if healer.is_called and healer.heals:
            x, y, _ = centre(own, ANY, 0)
            move(healer, x + rule.x, y)
            least = FAR
            for other in range(len(own)):
                if own[other].is_patient and other != place and own[other].share < least:
                    least = own[other].share
                    attack(healer, own[other], False)


@inner
def focus(own: Array, foes: Array) -> None:
    """All attack the foe that is nearest the middle of the army, and keep to it until it dies."""
    found = marked(foes, own[0].mark)
    if found < 0:
        x, y, _ = centre(own, ANY, 0)
        planes = 0
        for place in range(len(own)):
            planes |= own[place].hits_planes
        found = nearest(foes, x, y, planes)
    for place in range(len(own) if found >= 0 else 0):
        piece, foe = own[place], foes[found]
        piece.mark = foe.index + 1
        if piece.is_called and can_hit(piece, foe) and (piece.speed > 0 or gap(piece, foe) <= piece.range):
            attack(piece, foe, False)


@inner
def _is_open(open_XY: Array, x: float, y: float) -> bool:
    return 0 <= x < SIZE and 0 <= y < SIZE and open_XY[int(x), int(y)] != 0


@inner
def _back_off(piece: Piece, foe: Piece, open_XY: Array) -> None:
    """Straight away from it or, with a wall behind, along the wall. A cornered unit gets no order."""
    apart = distance(piece, foe.x, foe.y) + 1e-6
    x, y = (piece.x - foe.x) / apart, (piece.y - foe.y) / apart
    inwards = 1 if x * (SIZE / 2 - piece.y) > y * (SIZE / 2 - piece.x) else -1
    for turn in range(9):
        angle = inwards * (turn if turn < 5 else 4 - turn) * math.pi / 6
        cos, sin = (_STRIDE * math.cos(angle), _STRIDE * math.sin(angle)) if turn else (_STRIDE, 0.0)
        dx, dy = x * cos - y * sin, x * sin + y * cos
        if _is_open(open_XY, piece.x + dx, piece.y + dy) and _is_open(
            open_XY, piece.x + dx / 2, piece.y + dy / 2
        ):
            move(piece, piece.x + dx, piece.y + dy)
            return


@inner
def kite(own: Array, foes: Array, open_XY: Array) -> None:
    """While it reloads, a unit backs away from the nearest foe that it outranges, if that could catch it."""
    shortest = FAR
    for place in range(len(foes)):
        shortest = min(shortest, foes[place].range)
    for place in range(len(own)):
        piece = own[place]
        if not piece.is_called or piece.speed == 0 or piece.cooldown < LOOPS_PER_STEP / 2:
            continue
        found, least = -1, FAR
        for other in range(len(foes) if piece.range - _MELEE_RANGE > shortest else 0):
            foe = foes[other]
            if foe.range < piece.range - _MELEE_RANGE and can_hit(foe, piece):
                apart = gap(piece, foe)
                if apart < min(least, foe.range + foe.speed * (piece.cooldown + 2 * LOOPS_PER_STEP)):
                    found, least = other, apart
        if found >= 0:
            _back_off(piece, foes[found], open_XY)


@inner
def pull_back(own: Array, foes: Array, open_XY: Array) -> None:
    """A badly hurt unit that is being hit steps away, as long as a sounder one is there to draw the fire."""
    has_cover = False
    for place in range(len(own)):
        has_cover |= own[place].life_share >= _HURT and not own[place].heals
    for place in range(len(own) if has_cover else 0):
        piece = own[place]
        if piece.is_called and piece.just_hit and piece.life_share < _HURT and piece.speed > 0:
            _back_off(piece, foes[nearest(foes, piece.x, piece.y, ANY)], open_XY)


@inner
def _draw_line(own: Array, foes: Array, open_XY: Array) -> None:
    """Posts across the way to the foes, with melee units in front. A wide army stands several deep."""
    x, y, _ = centre(own, ANY, 0)
    foes_x, foes_y, _ = centre(foes, ANY, 0)
    angle = math.atan2(foes_y - y, foes_x - x)
    cos, sin = math.cos(angle), math.sin(angle)
    for place in range(len(own)):
        own[place].across = own[place].y * cos - own[place].x * sin
    for place in range(len(own)):
        piece = own[place]
        is_melee, width, to_the_right, n_before = piece.range < _MELEE_RANGE, 0.0, 0.0, 0
        for other in range(len(own)):
            if (own[other].range < _MELEE_RANGE) == is_melee and not own[other].heals:
                width += 2 * own[other].radius
                if (own[other].across, other) < (piece.across, place):
                    to_the_right, n_before = to_the_right + 2 * own[other].radius, n_before + 1
        n_rows = 1 + int(width / _LINE_WIDTH)
        across = (to_the_right + piece.radius - width / 2) / n_rows
        row = 2 * piece.radius * (n_before % n_rows)
        ahead = _RANK_DEPTH + row if is_melee else -row
        piece.post_x, piece.post_y = x + ahead * cos - across * sin, y + ahead * sin + across * cos
        if piece.speed == 0 or not _is_open(open_XY, piece.post_x, piece.post_y):
            piece.post_x, piece.post_y = piece.x, piece.y


@inner
def hold_line(own: Array, foes: Array, open_XY: Array, step: int) -> None:
    """A unit leaves its post only for a foe that is close to the post, or could fire on it."""
    if step == 0:
        _draw_line(own, foes, open_XY)
    for place in range(len(own)):
        piece = own[place]
        if not piece.is_called:
            continue
        found = nearest(foes, piece.post_x, piece.post_y, piece.hits_planes)
        if found >= 0:
            foe = foes[found]
            alert = max(foe.range + _REACH, _ALERT) + foe.radius + piece.radius
            if distance(foe, piece.post_x, piece.post_y) <= alert:
                attack(piece, foe, False)
                continue
        if distance(piece, piece.post_x, piece.post_y) > _AT_POST:
            move(piece, piece.post_x, piece.post_y)
        else:
            piece.order = HOLD
