"""Gymnasium games."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.wrappers import OrderEnforcing

from parl_apps.envs.adapters import conventions, tuple_games
from parl_apps.envs.adapters.actions import Actions
from parl_apps.envs.adapters.constructor import (
    DEFAULT_MAX_STEPS,
    Constructor,
    Plan,
    PythonGame,
    import_game_module,
    whole_steps,
)
from parl_apps.envs.adapters.layouts import constructor_for
from parl_apps.envs.adapters.names import find_name
from parl_apps.envs.adapters.observations import Reader, parts_of, reader_for
from parl_apps.envs.adapters.sides import ONE_TEAM, side_of_each
from parl_apps.envs.adapters.slots import Outcome, Slots
from parl_apps.envs.adapters.values import as_numbers, flag, info_of, mapping, number
from parl_apps.envs.contract import Array, Restorable, Snapshot
from parl_apps.envs.faults import BadValueError, shown
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError

ATARI_ENTRY_POINT = "ale_py.env:AtariEnv"

_CLASSIC_REWARDS = {
    "CartPoleEnv": (0.0, 1.0),
    "AcrobotEnv": (-1.0, 0.0),
    "MountainCarEnv": (-1.0, 0.0),
    "Continuous_MountainCarEnv": (float(np.float32(-0.1)), 100.0),
    "PendulumEnv": (-(math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2), 0.0),
}
"""Each class's lowest and highest reward with its default arguments, counting a finished slot's zero."""


def _core(env: gymnasium.Env) -> Any:
    """The game itself, unless a wrapper might change what it declares."""
    return env.env if type(env) is OrderEnforcing else env


@dataclass(frozen=True)
class _Interface:
    name: str
    observations: Reader
    actions: Actions
    takes_long_seeds: bool


class GymGame(PythonGame):
    def __init__(self, interface: _Interface, env: gymnasium.Env) -> None:
        super().__init__(interface.name, env)
        self._core, self._takes_long_seeds = _core(env), interface.takes_long_seeds
        self._read, self._actions = interface.observations.read, interface.actions
        self._read_mask = conventions.method(env, *conventions.MASK_METHODS)

    def _mask(self, obs: Any, info: Mapping[Any, Any]) -> Array | None:
        given = conventions.offered_mask(obs, info)
        if given is None and self._read_mask:
            given = self._read_mask()
        return None if given is None else self._actions.mask(given)

    def reset(self, seed: int) -> Outcome:
        answer = self.env.reset(seed=seed if self._takes_long_seeds else conventions.short_seed(seed))
        obs, info = conventions.reset_answer(self._name, answer)
        return Outcome(self._read(obs), mask_NA=self._mask(obs, info_of(info)))

    def step(self, action_N: Array) -> Outcome:
        answer = self.env.step(self._actions.native(action_N[0]))
        obs, reward, terminated, truncated, info = conventions.step_answer(self._name, answer)
        terminated, info = flag("terminated", terminated), info_of(info)
        return Outcome(
            self._read(obs),
            number("the reward", reward),
            terminated,
            flag("truncated", truncated),
            mask_NA=None if terminated else self._mask(obs, info),
            infos=(info,),
        )


class SelfSavingGame(GymGame):
    """A game with `snapshot` and `restore` methods of its own."""

    _PREFIX = "game."

    def __init__(self, interface: _Interface, env: gymnasium.Env) -> None:
        super().__init__(interface, env)
        env.reset(seed=0)  # A slot may be saved or restored before its first episode.

    def snapshot(self) -> Snapshot:
        saved = {}
        for name, value in mapping("snapshot()", self._core.snapshot()).items():
            if (array := as_numbers(value)) is None:
                raise BadValueError(f"{shown(value)} as {name!r} in snapshot(), which must be numbers")
            saved[f"{self._PREFIX}{name}"] = array
        return saved

    def restore(self, snapshot: Snapshot) -> None:
        own = (name for name in snapshot if name.startswith(self._PREFIX))
        self._core.restore({name.removeprefix(self._PREFIX): snapshot[name].copy() for name in own})


class ClassicControlGame(SelfSavingGame):
    """Its `state` attribute is all there is to it, and steps involve no chance."""

    def snapshot(self) -> Snapshot:
        state = np.asarray(self._core.state)
        # Some games compute in their state's precision, and change it after the first step.
        return {"state": state.astype(np.float64), "single_precision": np.array(state.dtype == np.float32)}

    def restore(self, snapshot: Snapshot) -> None:
        precision = np.float32 if snapshot["single_precision"] else np.float64
        self._core.state = snapshot["state"].astype(precision)
        self._core.steps_beyond_terminated = None  # CartPole pays nothing once it has seen a fall.


def _classic_ranges(class_name: str, max_steps: int) -> dict[str, Any]:
    lowest, highest = _CLASSIC_REWARDS[class_name]
    times_paid = 1 if class_name == "Continuous_MountainCarEnv" else max_steps
    return {"reward_range": (lowest, highest), "return_range": (lowest * max_steps, highest * times_paid)}


def _declared_rules(name: str, core: Any) -> dict[str, Any]:
    rules: dict[str, Any] = {"random_steps": bool(getattr(core, "random_steps", True))}
    for attribute in ("reward_range", "return_range"):
        if (declared := getattr(core, attribute, None)) is None:
            continue
        limits = as_numbers(declared)
        if limits is None or limits.shape != (2,) or not limits[0] <= limits[1]:
            raise UserError(f"{name} has {attribute} = {declared!r}; it must be (lowest, highest)")
        if np.isfinite(declared).all():
            rules[attribute] = (float(declared[0]), float(declared[1]))
    return rules


def _takes_long_seeds(name: str, game: gymnasium.Env) -> bool:
    """Tries a reset, which also shows an old game for what it is."""
    try:
        answer, takes_them = game.reset(seed=2**63 - 1), True
    except Exception:  # If the seed was not the cause, it comes again.
        answer, takes_them = game.reset(seed=0), False
    conventions.reset_answer(name, answer, first=True)
    return takes_them


def _is_gymnasium_s_own(name: str, core: Any) -> bool:
    """Only if no one else's code had a hand in it: a wrapper, a subclass, a function or an import."""
    if name != f"gym:{getattr(core.spec, 'id', '')}":
        return False
    places = (type(core).__module__, str(core.spec.entry_point))
    return all(place.startswith("gymnasium.envs.") for place in places)


def plan_for(constructor: Constructor, sample: gymnasium.Env, registered_limit: int | None = None) -> Plan:
    name, core = constructor.name, _core(sample)
    conventions.check_reset_takes_a_seed(name, core)
    for space in ("observation_space", "action_space"):
        declared = getattr(sample, space, None)
        if type(declared).__module__.startswith("gym."):
            raise conventions.old_gym(name, f"its {space} is from gym.spaces")
        if not isinstance(declared, gymnasium.Space):
            raise UserError(f"{name} has {shown(declared)} as its {space}; give it one from gymnasium.spaces")
    own_limit = (
        registered_limit
        or (sample.spec and sample.spec.max_episode_steps)
        or getattr(core, "max_episode_steps", None)
    )
    if tuple_games.is_one(constructor, sample):
        return tuple_games.plan_for(constructor, sample, own_limit)
    side_of_each(name, constructor.sides or ONE_TEAM, [0])
    game_class: type[GymGame] = SelfSavingGame if isinstance(core, Restorable) else GymGame
    rules = _declared_rules(name, core)
    if "return_range" in rules:
        rules["whole_steps"] = whole_steps(own_limit)
    class_name, is_stock = type(core).__name__, _is_gymnasium_s_own(name, core)
    if type(core).__module__.startswith("gymnasium.envs.classic_control") and class_name in _CLASSIC_REWARDS:
        game_class = ClassicControlGame
        if is_stock:
            rules["random_steps"] = False
        if is_stock and not core.spec.kwargs:
            rules |= _classic_ranges(class_name, constructor.stated_limit(own_limit) or DEFAULT_MAX_STEPS)
    observations, actions = reader_for(name, sample.observation_space), Actions(name, sample.action_space)
    interface = _Interface(name, observations, actions, _takes_long_seeds(name, core))
    layout = {
        "n_agents": 1,
        "obs_shape": (observations.size,),
        "n_actions": actions.size,
        "action_bounds": actions.bounds,
        "obs_parts": parts_of(sample.observation_space),
        "choice_counts": tuple(actions.counts),
    }
    adapt, restorable = partial(game_class, interface), game_class is not GymGame
    return Plan(layout | rules, own_limit, adapt, restorable, obeys_seeds=is_stock)


def _registration(argument: str) -> Registration:
    module, _, name = argument.rpartition(":")
    if name.lower().startswith("ale/") or "noframeskip" in name.lower():
        raise UserError(f"{name} is an Atari game; pass --env atari:{name}")
    if module:
        import_game_module(module)
    old_registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    if name not in gymnasium.registry and name in getattr(old_registry, "env_specs", old_registry):
        raise conventions.old_gym(f"gym:{argument}", "it is registered with the gym package")
    ids = (game_id for game_id, entry in gymnasium.registry.items() if entry.entry_point != ATARI_ENTRY_POINT)
    return gymnasium.registry[find_name("Gymnasium game", name, ids)]


def make(argument: str, n_envs: int, game: GameSettings, training: bool, drawing: bool = False) -> Slots:
    registration = _registration(argument)

    def build(**arguments: Any) -> gymnasium.Env:
        # Passed to `make` itself, an argument such as `max_episode_steps` would never reach the game.
        given = replace(registration, kwargs=registration.kwargs | arguments)
        return gymnasium.make(given, max_episode_steps=-1, disable_env_checker=True)

    name = f"gym:{argument[: -len(registration.id)]}{registration.id}"
    constructor = constructor_for(name, f"{registration.id} (Gymnasium)", build, game)
    planner = partial(plan_for, registered_limit=registration.max_episode_steps)
    return constructor.open_slots(planner, n_envs, drawing)
