"""`python:MODULE:CLASS` with a `command` method: a user's script, which sees the units and gives orders.

An object plays one battle. Between steps it exists only as its attributes, which are kept in the commander's
memory, so a snapshot of the battles holds them too.
"""

import inspect
import io
import math
import pickle
import random
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from parl_apps import user_code
from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.orders import ATTACK, ATTACK_MOVE, CARRY_ON, HALT, HOLD, MOVE
from parl_apps.envs.battle.terrain import SIZE
from parl_apps.envs.battle.units import FLYER, HEAL, LOOPS_PER_SECOND
from parl_apps.envs.contract import Flags, Floats
from parl_apps.envs.faults import BadValueError, blaming, shown
from parl_apps.envs.opponents import OWN_PREFIX
from parl_apps.errors import RunError, UserError

_INTERFACE = "a script is a class that is built without arguments, and has command(battle)"
_BYTES_A_UNIT = 512
_REPEAT_EVERY = 16
_FIELDS = [
    *("kind", "x", "y", "health", "max_health", "shield", "max_shield"),
    *("radius", "range", "speed", "cooldown", "weapon", "mover"),
    *("plane", "hits_planes", "biological"),
]
_Order = tuple[int, int, float, float]
_NO_ORDER = (CARRY_ON, 0, 0.0, 0.0)


class UnitView:
    """A living unit, for one step. Lengths are in map cells and times in game seconds."""

    id: int
    """The same for the whole battle, and unique in it."""
    kind: str
    x: float
    y: float
    health: float
    max_health: float
    shield: float
    max_shield: float
    radius: float
    range: float
    """From edge to edge."""
    speed: float
    cooldown: float
    """Until its weapon is ready."""
    heals: bool
    flies: bool

    def __init__(self, index: int, row: tuple[Any, ...], names: list[str], is_own: bool) -> None:
        kind, self.x, self.y, self.health, self.max_health, self.shield, self.max_shield = row[:7]
        self.radius, self.range, speed, cooldown, weapon, mover = row[7:13]
        self._plane, self._hits_planes, self._is_biological = row[13:]
        self.id, self.kind, self.heals, self.flies = index, names[kind], weapon == HEAL, mover == FLYER
        self.speed, self.cooldown = speed * LOOPS_PER_SECOND, max(cooldown, 0) / LOOPS_PER_SECOND
        self._is_own, self._order = is_own, _NO_ORDER

    def __repr__(self) -> str:
        return f"{self.kind} {self.id}"

    def distance(self, other: "UnitView") -> float:
        """From centre to centre."""
        return math.hypot(other.x - self.x, other.y - self.y)

    def can_attack(self, other: "UnitView") -> bool:
        """At any distance."""
        return not self.heals and other._is_own != self._is_own and self._hits_planes & other._plane != 0

    def can_heal(self, other: "UnitView") -> bool:
        is_hurt = other._is_biological != 0 and other.health < other.max_health
        return self.heals and other._is_own == self._is_own and is_hurt

    def attack(self, foe: "UnitView") -> None:
        """Chase it and fire, until it dies."""
        if not (isinstance(foe, UnitView) and self.can_attack(foe)):
            raise BadValueError(f"{self} the order to attack {shown(foe)}; it takes a foe that it can_attack")
        self._give(ATTACK, foe.id)

    def heal(self, friend: "UnitView") -> None:
        if not (isinstance(friend, UnitView) and self.can_heal(friend)):
            raise BadValueError(
                f"{self} the order to heal {shown(friend)}; it takes a friend that it can_heal"
            )
        self._give(ATTACK, friend.id)

    def move(self, x: float, y: float) -> None:
        """Go there without fighting."""
        self._give(MOVE, 0, x, y)

    def attack_move(self, x: float, y: float) -> None:
        """Go there, and fight whatever is met on the way."""
        self._give(ATTACK_MOVE, 0, x, y)

    def hold(self) -> None:
        """Stay here, and fire at whatever is in range."""
        self._give(HOLD)

    def stop(self) -> None:
        """Stay here until it notices a foe, and then go for that."""
        self._give(HALT)

    def _give(self, kind: int, target: int = 0, x: float = 0, y: float = 0) -> None:
        if not self._is_own:
            raise BadValueError(f"an order to {self}, which is a foe; only battle.units take orders")
        if not all(
            isinstance(each, int | float | np.floating | np.integer) and math.isfinite(each)
            for each in (x, y)
        ):
            raise BadValueError(f"{self} the place {shown((x, y))}, which must be two finite numbers")
        self._order = kind, target, min(max(float(x), 0), SIZE), min(max(float(y), 0), SIZE)


class BattleView:
    """A battle as a script sees it, for one step. Nothing is hidden."""

    def __init__(self, units: list[UnitView], foes: list[UnitView], step: int, seed: int) -> None:
        self.units, self.foes, self.step, self._seed = units, foes, step, seed

    @cached_property
    def rng(self) -> random.Random:
        """Decided by the battle's seed and the step."""
        return random.Random(self._seed << 16 | self.step)


class _PlainOut(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Asked about all but Python's plain values."""
        mend = "keep its id" if isinstance(value, UnitView) else "put what never changes on the class"
        raise BadValueError(
            f"itself an attribute that holds a {type(value).__name__}, which a checkpoint cannot keep; "
            f"use Python's numbers, text, lists, tuples, sets and dicts, and {mend}"
        )


class _PlainIn(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise RunError("the saved state of a script is damaged")


def _packed(script: Any) -> bytes:
    file = io.BytesIO()
    _PlainOut(file, 5).dump(vars(script))
    return file.getvalue()


def _told(orders: dict[int, _Order], script: Any) -> str:
    """As text, in which a NaN equals itself."""
    return repr((orders, vars(script)))


def is_own_script(code: object) -> bool:
    """A user's policy has `reset` and `act` instead."""
    return callable(getattr(code, "command", None)) and not (hasattr(code, "reset") and hasattr(code, "act"))


def _takes(function: Callable[..., Any], n_arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(n_arguments))
    except TypeError:
        return False
    return True


class OwnScript:
    by_agents, memory_size = False, _BYTES_A_UNIT // 2
    """Each float holds two bytes, as a whole number."""

    def __init__(self, name: str) -> None:
        """A name from a stored file must have passed `config.trust.check`."""
        self.name = name
        with blaming(name, "on being imported", UserError):
            self._class: Any = user_code.find(name.removeprefix(OWN_PREFIX), object)
        if not (isinstance(self._class, type) and is_own_script(self._class) and _takes(self._class, 0)):
            raise UserError(f"{name} is not a script; {_INTERFACE}")
        with blaming(name, "on being built", UserError):
            script = self._class()
            if not _takes(script.command, 1) or hasattr(script, "__slots__"):
                raise UserError(f"{name} is not a script; {_INTERFACE}, and no __slots__")
            _packed(script)

    def command(self, battles: Battles, army: int, chosen_E: Flags, memory_ENM: Floats) -> None:
        # It always finds itself where the map's enemies start, if the map is even.
        mirror = battles.mirror if army == 0 and battles.is_even else (1, 1)
        slot_R = np.flatnonzero(chosen_E)
        units_RU = battles.units_EU[slot_R][_FIELDS]
        for axis, sign in zip("xy", mirror, strict=True):
            units_RU[axis] = units_RU[axis] if sign > 0 else SIZE - units_RU[axis]
        own = range(battles.armies[army].start, battles.armies[army].stop)
        progress = battles.battles_E[["seed", "steps"]][slot_R].tolist()
        for slot, rows, (seed, step) in zip(slot_R.tolist(), units_RU.tolist(), progress, strict=True):
            memory_NM = memory_ENM[slot]
            turn = rows, battles.unit_names, own, step, 2 * seed + army, memory_NM.astype("<u2").tobytes()
            with blaming(self.name, f"at step {step + 1:,} of a battle"):
                orders, script = self._play(*turn)
                kept = _packed(script)
                if step % _REPEAT_EVERY == 0 and _told(*self._play(*turn)) != _told(orders, script):
                    raise BadValueError(
                        "two different answers in the same position, so its battles could not be repeated; "
                        "draw chance from battle.rng, and keep all that changes in attributes of self"
                    )
                if len(kept) > 2 * memory_NM.size:
                    raise BadValueError(
                        f"itself attributes of {len(kept):,} bytes, over the limit of {_BYTES_A_UNIT} "
                        "for each of its units; put what never changes on the class"
                    )
            memory_NM[...] = np.frombuffer(kept.ljust(2 * memory_NM.size, b"\0"), "<u2").reshape(
                memory_NM.shape
            )
            for index, (kind, target, x, y) in orders.items():
                x, y = (each if sign > 0 else SIZE - each for each, sign in zip((x, y), mirror, strict=True))
                battles.order_EU[slot, index] = kind, target, x, y

    def _play(
        self, rows: list[Any], names: list[str], own: range, step: int, seed: int, kept: bytes
    ) -> tuple[dict[int, _Order], Any]:
        """The orders by unit, and the script as it is afterwards."""
        if step == 0:
            script = self._class()
        else:
            script = object.__new__(self._class)
            vars(script).update(_PlainIn(io.BytesIO(kept)).load())
        views = [UnitView(index, row, names, index in own) for index, row in enumerate(rows) if row[3] > 0]
        units, foes = ([view for view in views if view._is_own == is_own] for is_own in (True, False))
        if (answer := script.command(BattleView(units, foes, step, seed))) is not None:
            raise BadValueError(
                f"{shown(answer)} as an answer; orders are given by calls such as unit.attack(foe)"
            )
        return {view.id: view._order for view in views if view._order is not _NO_ORDER}, script
