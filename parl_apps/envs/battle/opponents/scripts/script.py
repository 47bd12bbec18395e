"""A list of rules as a commander. One kernel plays every script, and is compiled when one is first used."""

from collections.abc import Sequence

import numpy as np

from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.compiled import entry, inner
from parl_apps.envs.battle.opponents.scripts import manoeuvres, rules, tactics
from parl_apps.envs.battle.opponents.scripts.rules import FAR, FIGHTING, PIECE, Piece, Rule, RuleRecord
from parl_apps.envs.battle.orders import CARRY_ON
from parl_apps.envs.battle.terrain import SIZE
from parl_apps.envs.battle.units import HEAL, LOOPS_PER_STEP, WALKER
from parl_apps.envs.contract import Array, Flags, Floats

_MARK, _SQUAD, _POST_X, _POST_Y, _STAGE = range(5)
"""A unit's memory. The army's stage is kept in its first unit's."""


@inner
def _mirrored(coordinate: float, sign: int) -> float:
    return coordinate if sign > 0 else SIZE - coordinate


@inner
def _gather(units: Array, start: int, stop: int, east: int, north: int, pieces: Array) -> int:
    """Fill in a piece for each living unit, and give their number."""
    count = 0
    for index in range(start, stop):
        unit, piece = units[index], pieces[count]
        if unit.health <= 0:
            continue
        count += 1
        piece.index, piece.kind, piece.order = index, 1 << unit.stock, CARRY_ON
        piece.x, piece.y = _mirrored(unit.x, east), _mirrored(unit.y, north)
        piece.radius, piece.range, piece.speed, piece.cooldown = (
            unit.radius,
            unit.range,
            unit.speed,
            unit.cooldown,
        )
        piece.health, piece.life = unit.health, unit.health + unit.shield
        piece.share = unit.health / unit.max_health
        piece.life_share = piece.life / (unit.max_health + unit.max_shield)
        piece.heals, piece.just_hit = unit.weapon == HEAL, unit.since_hit < LOOPS_PER_STEP
        piece.plane, piece.hits_planes = unit.plane, 0 if unit.weapon == HEAL else unit.hits_planes
        piece.is_patient = unit.biological != 0 and unit.health < unit.max_health
    return count


@inner
def _is_of(piece: Piece, rule: RuleRecord) -> bool:
    return (piece.kind & rule.who != 0) & ((rule.squad == 0) | (piece.squad == rule.squad))


@inner
def _call(own: Array, foes: Array, rule: RuleRecord) -> int:
    """Mark the units that have no order yet and that the rule applies to. Gives their number."""
    n_called, n_left = 0, 0
    for place in range(len(own)):
        piece = own[place]
        n_left += _is_of(piece, rule)
        is_called = _is_of(piece, rule) & (piece.order == CARRY_ON) & (piece.share < rule.below)
        is_called &= piece.just_hit >= rule.just_hit
        if is_called and rule.foe_within < FAR:
            is_called = rules.clearance(foes, piece.x, piece.y) <= rule.foe_within
        piece.is_called = is_called
        n_called += is_called
    return n_called if n_left < rule.fewer_than else 0


@inner
def _apply(own: Array, foes: Array, rule: RuleRecord, open_XY: Array, step: int, stage: int) -> int:
    """Gives the battle's stage."""
    does, n_called = rule.does, _call(own, foes, rule)
    if does == rules.WATCH:
        if stage != FIGHTING or rule.lapses:
            return FIGHTING if tactics.watch(own, foes, rule, n_called) else stage * (not rule.lapses)
    elif does == rules.BALANCE:
        manoeuvres.balance(own, rule)
    elif n_called == 0:
        pass
    elif does == rules.STRIKE:
        tactics.strike(own, foes, rule)
    elif does == rules.GO:
        tactics.go(own, rule, n_called, step)
    elif does == rules.STAND:
        tactics.stand(own)
    elif does == rules.TEND:
        tactics.tend(own, rule)
    elif does == rules.FOCUS:
        tactics.focus(own, foes)
    elif does == rules.KITE:
        tactics.kite(own, foes, open_XY)
    elif does == rules.PULL_BACK:
        tactics.pull_back(own, foes, open_XY)
    elif does == rules.HOLD_LINE:
        tactics.hold_line(own, foes, open_XY, step)
    elif does == rules.ENLIST:
        manoeuvres.enlist(own, rule)
    elif does == rules.SPREAD:
        manoeuvres.spread(own, foes, rule)
    elif does == rules.RUSH:
        manoeuvres.rush(own, foes, rule)
    elif does == rules.CHARGE:
        manoeuvres.charge(own, foes)
    elif does == rules.FINISH:
        manoeuvres.finish(own, foes)
    elif does == rules.SCREEN:
        manoeuvres.screen(own, rule)
    elif does == rules.FAN_OUT:
        manoeuvres.fan_out(own, rule, n_called)
    elif does == rules.POUNCE:
        manoeuvres.pounce(own, foes, rule, step)
    elif does == rules.ENCIRCLE:
        return manoeuvres.encircle(own, foes, stage, step)
    return stage


@entry
def _command(
    chosen_E: Array,
    rules_R: Array,
    units_EU: Array,
    battles_E: Array,
    start: int,
    east: int,
    north: int,
    open_XY: Array,
    pieces_U: Array,
    memory_ENM: Array,
    order_EU: Array,
) -> None:
    """The army's units begin at index `start`. `east` and `north` are the signs of its mirror."""
    n_own, n_units = memory_ENM.shape[1], units_EU.shape[1]
    foes_start, foes_stop = (0, start) if start else (n_own, n_units)
    for env in range(len(battles_E)):
        if not chosen_E[env]:
            continue
        own, foes = pieces_U[:n_own], pieces_U[n_own:]
        own = own[: _gather(units_EU[env], start, start + n_own, east, north, own)]
        foes = foes[: _gather(units_EU[env], foes_start, foes_stop, east, north, foes)]
        if len(own) == 0 or len(foes) == 0:
            continue
        for place in range(len(own)):
            piece = own[place]
            kept = memory_ENM[env, piece.index - start]
            piece.mark, piece.squad = kept[_MARK], kept[_SQUAD]
            piece.post_x, piece.post_y = kept[_POST_X], kept[_POST_Y]
        step, stage = np.int64(battles_E[env].steps), np.int64(memory_ENM[env, 0, _STAGE])
        for number in range(len(rules_R)):
            rule = rules_R[number]
            if rule.since <= step < rule.until and not (rule.opening and stage == FIGHTING):
                stage = _apply(own, foes, rule, open_XY, step, stage)
        memory_ENM[env, 0, _STAGE] = stage
        for place in range(len(own)):
            piece = own[place]
            kept, order = memory_ENM[env, piece.index - start], order_EU[env, piece.index]
            kept[_MARK], kept[_SQUAD] = piece.mark, piece.squad
            kept[_POST_X], kept[_POST_Y] = piece.post_x, piece.post_y
            order.kind, order.target = piece.order, piece.target
            order.x, order.y = _mirrored(piece.goal_x, east), _mirrored(piece.goal_y, north)


class Script:
    by_agents, memory_size = False, _STAGE + 1

    def __init__(self, name: str, its_rules: Sequence[Rule], *, knows_places: bool = False) -> None:
        """One that `knows_places` is written for a map's second army, and plays the first in a mirror."""
        self.name, self.knows_places, self._rules_R = name, knows_places, rules.as_records(its_rules)

    def command(self, battles: Battles, army: int, chosen_E: Flags, memory_ENM: Floats) -> None:
        if not len(self._rules_R):
            return
        east, north = battles.mirror if self.knows_places and army == 0 else (1, 1)
        # One layout of the memory, so that the kernel is compiled once.
        packed_ENM = np.ascontiguousarray(memory_ENM)
        _command(
            chosen_E,
            self._rules_R,
            battles.units_EU,
            battles.battles_E,
            battles.armies[army].start,
            east,
            north,
            battles.terrain_1["standable_LXY"][0, WALKER],
            np.zeros(battles.units_EU.shape[1], PIECE),
            packed_ENM,
            battles.order_EU,
        )
        if packed_ENM is not memory_ENM:
            memory_ENM[chosen_E] = packed_ENM[chosen_E]
