"""Policies as the commanders of either army. What one does depends on its own episode alone."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.heuristic import AttackNearest
from parl_apps.envs.contract import Array, EnvSpec, Flags, Floats, Policy
from parl_apps.envs.simulator import uniform
from parl_apps.policies.own import OwnPolicy
from parl_apps.runtime.compiled import cached

_NEVER_DRAWN_FROM = np.random.default_rng(0)


def _chance(battles: Battles, army: int, slot: int) -> np.random.Generator:
    progress = battles.battles_E[slot]
    return np.random.default_rng((int(progress["steps"]), army + 1, int(progress["seed"])))


class ByPolicy:
    by_agents = True

    def __init__(self, name: str, policy: Policy, *, in_batches: bool = False) -> None:
        """`in_batches` only if it draws no chance, and rounds a row alike whatever rows lie beside it."""
        self.name, self.memory_size = name, policy.memory_size
        self._policy, self._in_batches = policy, in_batches

    def command(self, battles: Battles, army: int, chosen_E: Flags, memory_ENM: Floats) -> None:
        slot_R, action_EN = np.flatnonzero(chosen_E), np.zeros(memory_ENM.shape[:2], np.int64)
        for rows in [slot_R] if self._in_batches else slot_R[:, None]:
            rng = _NEVER_DRAWN_FROM if self._in_batches else _chance(battles, army, rows[0])
            seen = battles.steps[army].of_slots(rows)
            action_EN[rows], memory_ENM[rows] = self._policy.act(seen, memory_ENM[rows], rng)
        battles.act(army, action_EN, chosen_E)


@cached()
def _draw_actions(seed_E: Array, steps_E: Array, army: int, mask_ENA: Flags, action_EN: Array) -> None:
    for env, agent in np.ndindex(action_EN.shape):
        allowed_X = np.flatnonzero(mask_ENA[env, agent])
        draw = (2 * steps_E[env] + army) * action_EN.shape[1] + agent
        share = uniform(~seed_E[env], draw)  # The battle itself draws from the seed as it is.
        action_EN[env, agent] = allowed_X[int(share * len(allowed_X))] if len(allowed_X) else 0


class ByChance:
    """Uniform over the available actions."""

    name, by_agents, memory_size = "random", True, 0

    def command(self, battles: Battles, army: int, chosen_E: Flags, memory_ENM: Floats) -> None:
        action_EN, progress_E = np.zeros(memory_ENM.shape[:2], np.int64), battles.battles_E
        seed_E, steps_E = progress_E["seed"].copy(), progress_E["steps"].astype(np.int64)
        _draw_actions(seed_E, steps_E, army, battles.steps[army].mask_ENA, action_EN)
        battles.act(army, action_EN, chosen_E)


class ByHeuristic:
    name, by_agents, memory_size = "heuristic", True, AttackNearest.memory_size

    def command(self, battles: Battles, army: int, chosen_E: Flags, memory_ENM: Floats) -> None:
        own_ENM = np.where(chosen_E[:, None, None], memory_ENM, 0)  # The other slots hold others' memory.
        action_EN, next_ENM = AttackNearest(battles, army).act(
            battles.steps[army], own_ENM, _NEVER_DRAWN_FROM
        )
        memory_ENM[chosen_E] = next_ENM[chosen_E]
        battles.act(army, action_EN, chosen_E)


@contextmanager
def global_chance_kept() -> Iterator[None]:
    """Whoever plays the other army draws on as if this one had never seeded or drawn."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.default_generator.set_state, torch.default_generator.get_state())
        if paddle := sys.modules.get("paddle"):
            stack.callback(paddle.set_rng_state, paddle.get_rng_state("cpu"), "cpu")
        yield


def _seed_global_chance(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
    if paddle := sys.modules.get("paddle"):
        paddle.base.core.default_cpu_generator().manual_seed(seed)


class ByOwnPolicy:
    """One of the user's objects for each slot."""

    by_agents, memory_size, hides_state = True, OwnPolicy.memory_size, True

    def __init__(self, name: str, spec: EnvSpec) -> None:
        self.name, self._spec = name, spec
        self._playing: dict[int, OwnPolicy] = {}
        with global_chance_kept():
            self._in(0)

    def _in(self, slot: int) -> OwnPolicy:
        if slot not in self._playing:
            _seed_global_chance(0)
            self._playing[slot] = OwnPolicy(self.name, self._spec, one_of_many=True)
        return self._playing[slot]

    def command(self, battles: Battles, army: int, chosen_E: Flags, memory_ENM: Floats) -> None:
        action_EN = np.zeros(memory_ENM.shape[:2], np.int64)
        with global_chance_kept():
            for rows in np.flatnonzero(chosen_E)[:, None]:
                policy, rng = self._in(int(rows[0])), _chance(battles, army, rows[0])
                _seed_global_chance(int(rng.integers(2**32)))
                seen = battles.steps[army].of_slots(rows)
                action_EN[rows], memory_ENM[rows] = policy.act(seen, memory_ENM[rows], rng)
        battles.act(army, action_EN, chosen_E)
