"""What a network takes for granted about the army that it plays, and whether another army is like it."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from parl_apps.envs.settings import GameSettings

if TYPE_CHECKING:
    from parl_apps.envs.battle.maps import Group

_COMPASS = ("east", "north-east", "north", "north-west", "west", "south-west", "south", "south-east")
_LEAST_APART = 2
"""Between the armies' middles, in cells. Nearer than that, neither lies to one side of the other."""


class Army(NamedTuple):
    """As it sees itself at the start."""

    units: str
    """In words, with its foes'."""
    foe_bits: tuple[str, ...]
    """The order of its foes' type bits."""
    bearing: int | None
    """Where its foes start, as a place in `_COMPASS`."""

    def difference(self, here: Army, game: str) -> str | None:
        """Of a network that was trained as this army. It follows "it was trained"."""
        if self.units != here.units:
            return f"to play {self.units}, but in {game} it would play {here.units}"
        if self.foe_bits != here.foe_bits:
            trained, shown = (", ".join(each.foe_bits) for each in (self, here))
            return (
                f"with enemy_type_bits: [{trained}], but {game} has [{shown}], so it would mistake its foes' "
                "types; the two maps must agree"
            )
        if self.bearing is None or here.bearing is None or (self.bearing - here.bearing) % 8 in (0, 1, 7):
            return None
        return (
            f"with its foes to the {_COMPASS[self.bearing]}, but in {game} it would see them to the "
            f"{_COMPASS[here.bearing]}; the allies must start on the same side in both maps"
        )


def _in_words(groups: list[Group]) -> str:
    counts = Counter(group.unit for group in groups for _ in range(group.count))
    return " and ".join(
        f"{count} {unit}{'s' * (count > 1 and unit[-1] != 's')}" for unit, count in sorted(counts.items())
    )


def _bearing(x: float, y: float) -> int | None:
    return round(math.atan2(y, x) / (math.pi / 4)) % 8 if math.hypot(x, y) >= _LEAST_APART else None


def armies_of(game: GameSettings) -> tuple[Army, Army]:
    from parl_apps.envs.battle.battles import Battles  # loads Numba
    from parl_apps.envs.battle.maps import BattleMap, load_map

    scenario = load_map(game.env.partition(":")[2], game.facts.map_content)[1]
    if isinstance(scenario, BattleMap):
        sides = scenario.allies, scenario.enemies
        words = list(map(_in_words, sides))
        ours_2, theirs_2 = (
            np.average([group.at for group in side], 0, [group.count for group in side]) for side in sides
        )
        bearings = _bearing(*theirs_2 - ours_2), _bearing(*(ours_2 - theirs_2) * Battles(game, 1).mirror)
    else:
        kinds = f"drawn from {', '.join(scenario.type_bits)}"
        words, bearings = [f"{scenario.n_allies} {kinds}", f"{scenario.n_enemies} {kinds}"], (None, None)
    first, second = (
        Army(f"{words[army]} against {words[1 - army]}", tuple(scenario.foe_bits), bearings[army])
        for army in range(2)
    )
    return first, second
