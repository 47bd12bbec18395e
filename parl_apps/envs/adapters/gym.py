"""Gymnasium games with flat observations and discrete or bounded continuous actions."""

import math
from contextlib import closing
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.wrappers import OrderEnforcing

from parl_apps.envs.adapters.constructor import (
    DEFAULT_MAX_STEPS,
    Constructor,
    frames_per_second,
    import_game_module,
    render,
)
from parl_apps.envs.adapters.names import find_name
from parl_apps.envs.adapters.slots import Outcome, Slots, slots_class
from parl_apps.envs.adapters.spaces import action_layout, flat_obs, native_action, obs_size
from parl_apps.envs.contract import Array, EnvSpec, Restorable, Snapshot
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
    return env.env if isinstance(env, OrderEnforcing) else env


class GymGame:
    def __init__(self, env: gymnasium.Env) -> None:
        self._env, self._core = env, _core(env)
        self._observations, self._actions = env.observation_space, env.action_space

    def reset(self, seed: int) -> Outcome:
        return Outcome(flat_obs(self._observations, self._env.reset(seed=seed)[0]))

    def step(self, action_N: Array) -> Outcome:
        obs, reward, terminated, truncated, _ = self._env.step(native_action(self._actions, action_N[0]))
        return Outcome(flat_obs(self._observations, obs), reward, bool(terminated), bool(truncated))

    def draw(self) -> Any:
        return render(self._env)

    def close(self) -> None:
        self._env.close()


class SelfSavingGame(GymGame):
    """A game with `snapshot` and `restore` methods of its own."""

    _PREFIX = "game."

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        env.reset(seed=0)  # A slot may be saved or restored before its first episode.

    def snapshot(self) -> Snapshot:
        return {self._PREFIX + name: array for name, array in self._core.snapshot().items()}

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
        if np.shape(declared) != (2,) or not declared[0] <= declared[1]:
            raise UserError(f"{name} has {attribute} = {declared!r}; it must be (lowest, highest)")
        if np.isfinite(declared).all():
            rules[attribute] = (float(declared[0]), float(declared[1]))
    return rules


def open_slots(
    constructor: Constructor, sample: gymnasium.Env, n_envs: int, max_steps: int | None, training: bool
) -> Slots:
    name, core = constructor.name, _core(sample)
    registered_limit = sample.spec and sample.spec.max_episode_steps
    max_steps = max_steps or registered_limit or getattr(core, "max_episode_steps", None) or DEFAULT_MAX_STEPS
    if isinstance(sample.action_space, gymnasium.spaces.Tuple):
        from parl_apps.envs.adapters import tuple_games  # It loads PettingZoo.

        if tuple_games.is_one(sample):
            return tuple_games.open_slots(constructor, sample, n_envs, max_steps, training)
    game_class: type[GymGame] = SelfSavingGame if isinstance(core, Restorable) else GymGame
    rules = _declared_rules(name, core)
    class_name = type(core).__name__
    if type(core).__module__.startswith("gymnasium.envs.classic_control") and class_name in _CLASSIC_REWARDS:
        game_class, rules = ClassicControlGame, {"random_steps": False}
        if core.spec is not None and not core.spec.kwargs:
            rules |= _classic_ranges(class_name, max_steps)
    n_actions, action_bounds = action_layout(name, sample.action_space)
    spec = EnvSpec(
        name=name,
        title=constructor.title,
        n_agents=1,
        obs_shape=(obs_size(name, sample.observation_space),),
        n_actions=n_actions,
        max_steps=max_steps,
        action_bounds=action_bounds,
        steps_per_second=frames_per_second(sample),
        **rules,
    )
    envs, drawable = constructor.open_all(sample, n_envs, training)
    slots = slots_class(restorable=game_class is not GymGame, drawable=drawable)
    return slots(spec, [game_class(env) for env in envs])


def _registration(argument: str) -> Registration:
    module, _, name = argument.rpartition(":")
    if name.lower().startswith("ale/") or "noframeskip" in name.lower():
        raise UserError(f"{name} is an Atari game; pass --env atari:{name}")
    if module:
        import_game_module(module)
    ids = (game_id for game_id, entry in gymnasium.registry.items() if entry.entry_point != ATARI_ENTRY_POINT)
    return gymnasium.registry[find_name("Gymnasium game", name, ids)]


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> Slots:
    registration = _registration(argument)

    def build(**arguments: Any) -> gymnasium.Env:
        # Passed to `make` itself, an argument such as `max_episode_steps` would never reach the game.
        given = replace(registration, kwargs=registration.kwargs | arguments)
        return gymnasium.make(given, max_episode_steps=-1, disable_env_checker=True)

    name = f"gym:{argument[: -len(registration.id)]}{registration.id}"
    constructor = Constructor(name, f"{registration.id} (Gymnasium)", build, game.env_args)
    with closing(constructor.open()) as sample:
        max_steps = game.max_episode_steps or registration.max_episode_steps
        return open_slots(constructor, sample, n_envs, max_steps, training)
