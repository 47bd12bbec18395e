"""Several scripts under one name."""

from collections.abc import Sequence

import numpy as np

from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.opponents.scripts.rules import Rule
from parl_apps.envs.battle.opponents.scripts.script import Script
from parl_apps.envs.contract import Flags, Floats

_TAKEN_BITS = np.uint64(6)
"""A seed's lowest bits choose among the map's starts."""


class Varied:
    """Each battle's seed picks one of the plans."""

    by_agents, memory_size = False, Script.memory_size

    def __init__(self, name: str, plans: Sequence[Sequence[Rule]]) -> None:
        self.name, self._scripts = name, [Script(name, plan) for plan in plans]

    def command(self, battles: Battles, army: int, chosen_E: Flags, memory_ENM: Floats) -> None:
        plan_E = (battles.battles_E["seed"] >> _TAKEN_BITS) % np.uint64(len(self._scripts))
        for plan in set(plan_E[chosen_E].tolist()):
            self._scripts[plan].command(battles, army, chosen_E & (plan_E == plan), memory_ENM)
