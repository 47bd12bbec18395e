"""Gymnasium games with flat observations and discrete or bounded continuous actions."""

import importlib
import importlib.util
import math
import os
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec as Registration

from parl_apps.envs.adapters.names import find_name
from parl_apps.envs.adapters.slots import (
    DrawableSlots,
    Outcome,
    RestorableDrawableSlots,
    RestorableSlots,
    Slots,
)
from parl_apps.envs.contract import Array, EnvSpec, Snapshot
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import RunError, UserError

DEFAULT_MAX_STEPS = 1000
"""For games registered without a limit."""
ATARI_ENTRY_POINT = "ale_py.env:AtariEnv"

_CLASSIC_CONTROL = {
    # id: the size of its state, then its lowest and highest reward, counting the zero of a finished slot
    "CartPole-v0": (4, 0.0, 1.0),
    "CartPole-v1": (4, 0.0, 1.0),
    "Acrobot-v1": (4, -1.0, 0.0),
    "MountainCar-v0": (2, -1.0, 0.0),
    "MountainCarContinuous-v0": (2, float(np.float32(-0.1)), 100.0),
    "Pendulum-v1": (2, -(math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2), 0.0),
}
_DRAWN_WITH_PYGAME = tuple(f"gymnasium.envs.{family}" for family in ("classic_control", "toy_text", "box2d"))
_SLOTS = {
    # (restorable, drawable)
    (False, False): Slots,
    (False, True): DrawableSlots,
    (True, False): RestorableSlots,
    (True, True): RestorableDrawableSlots,
}


class GymGame:
    def __init__(self, env: gymnasium.Env) -> None:
        self._env = env
        self._actions: Any = env.action_space
        self._observations = env.observation_space

    def _flat(self, obs: Any) -> Any:
        if isinstance(self._observations, spaces.Box):  # Several times faster than `flatten`.
            return np.ravel(obs)
        return spaces.flatten(self._observations, obs)

    def reset(self, seed: int) -> Outcome:
        return Outcome(self._flat(self._env.reset(seed=seed)[0]))

    def step(self, action_N: Array) -> Outcome:
        space = self._actions
        if isinstance(space, spaces.Discrete):
            action: Any = int(action_N[0]) + int(space.start)
        else:
            action = action_N.reshape(space.shape).astype(space.dtype).clip(space.low, space.high)
        obs, reward, terminated, truncated, _ = self._env.step(action)
        return Outcome(self._flat(obs), reward, bool(terminated), bool(truncated))

    def draw(self) -> Any:
        # Without these, pygame prints a greeting and looks for a screen and a sound card.
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        try:
            return self._env.render()
        except gymnasium.error.Error as error:
            raise RunError(f"the game could not be drawn: {error}") from None

    def close(self) -> None:
        self._env.close()


class ClassicControlGame(GymGame):
    """Its `state` attribute is all there is to it, and steps involve no chance."""

    def __init__(self, env: gymnasium.Env, state_size: int) -> None:
        super().__init__(env.unwrapped)
        self._core: Any = env.unwrapped
        self._core.state = np.zeros(state_size)

    def snapshot(self) -> Snapshot:
        state = np.asarray(self._core.state)
        # Some games compute in their state's precision, and change it after the first step.
        return {"state": state.astype(np.float64), "single_precision": np.array(state.dtype == np.float32)}

    def restore(self, snapshot: Snapshot) -> None:
        precision = np.float32 if snapshot["single_precision"] else np.float64
        self._core.state = snapshot["state"].astype(precision)
        self._core.steps_beyond_terminated = None  # CartPole pays nothing once it has seen a fall.


def _registration(argument: str) -> Registration:
    module, _, name = argument.rpartition(":")
    if name.lower().startswith("ale/") or "noframeskip" in name.lower():
        raise UserError(f"{name} is an Atari game; pass --env atari:{name}")
    if module:
        try:
            importlib.import_module(module)
        except (ImportError, TypeError) as error:
            raise UserError(f"cannot import {module!r}, which should register {name}: {error}") from None
    ids = (game_id for game_id, entry in gymnasium.registry.items() if entry.entry_point != ATARI_ENTRY_POINT)
    return gymnasium.registry[find_name("Gymnasium game", name, ids)]


def _open(registration: Registration, **options: Any) -> gymnasium.Env:
    try:
        return gymnasium.make(registration, max_episode_steps=-1, disable_env_checker=True, **options)
    except (gymnasium.error.Error, ImportError) as error:
        raise UserError(f"cannot open {registration.id}: {error}") from None


def _can_draw(env: gymnasium.Env) -> bool:
    needs_pygame = type(env.unwrapped).__module__.startswith(_DRAWN_WITH_PYGAME)
    has_library = not needs_pygame or importlib.util.find_spec("pygame") is not None
    return has_library and "rgb_array" in env.metadata.get("render_modes", ())


def _action_fields(game_id: str, space: spaces.Space) -> dict[str, Any]:
    if isinstance(space, spaces.Discrete):
        return {"n_actions": int(space.n)}
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating) and space.is_bounded():
        low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
        return {"n_actions": len(low), "action_bounds": (low, high)}
    raise UserError(
        f"{game_id} has the action space {space}; only Discrete (dqn) and a float Box with finite bounds"
        " (ddpg) are supported, so register it with an action wrapper that gives one of those"
    )


def _obs_size(game_id: str, space: spaces.Space) -> int:
    try:
        return spaces.flatdim(space)
    except (ValueError, NotImplementedError):
        raise UserError(
            f"{game_id} has the observation space {space}, which is not a fixed number of values;"
            " register it with an observation wrapper that makes it one"
        ) from None


def _known_rules(game_id: str, max_steps: int) -> dict[str, Any]:
    if game_id not in _CLASSIC_CONTROL:
        return {}
    _, lowest, highest = _CLASSIC_CONTROL[game_id]
    times_paid = 1 if game_id == "MountainCarContinuous-v0" else max_steps
    return {
        "reward_range": (lowest, highest),
        "return_range": (lowest * max_steps, highest * times_paid),
        "random_steps": False,
    }


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> Slots:
    registration = _registration(argument)
    game_id = registration.id
    max_steps = game.max_episode_steps or registration.max_episode_steps or DEFAULT_MAX_STEPS
    with _open(registration) as sample:
        drawable = _can_draw(sample)
        spec = EnvSpec(
            name=f"gym:{argument[: -len(game_id)]}{game_id}",
            title=f"{game_id} (Gymnasium)",
            n_agents=1,
            obs_shape=(_obs_size(game_id, sample.observation_space),),
            max_steps=max_steps,
            steps_per_second=float(sample.metadata.get("render_fps") or 30),
            **_action_fields(game_id, sample.action_space),
            **_known_rules(game_id, max_steps),
        )
    envs = [_open(registration, **({"render_mode": "rgb_array"} if drawable else {})) for _ in range(n_envs)]
    classic = _CLASSIC_CONTROL.get(game_id)
    games = [ClassicControlGame(env, classic[0]) if classic else GymGame(env) for env in envs]
    return _SLOTS[classic is not None, drawable](spec, games)
