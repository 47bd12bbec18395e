"""Opening and drawing games that are Python objects: Gymnasium's, PettingZoo's and users' own."""

import importlib
import os
import pkgutil
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from numbers import Real
from types import ModuleType
from typing import Any, ClassVar

import gymnasium

from parl_apps.envs.adapters import conventions
from parl_apps.envs.adapters.slots import Slots, close_or_warn, slots_class
from parl_apps.envs.adapters.team import Team
from parl_apps.envs.contract import EnvSpec
from parl_apps.envs.faults import blaming, shown
from parl_apps.envs.settings import GameSettings, with_tuples
from parl_apps.errors import UserError, pip_command, unknown_name
from parl_apps.runtime.watchdog import patience

DEFAULT_MAX_STEPS = 1000
"""The room that is set aside for an episode of a game that states no limit."""
_OPENING_SECONDS = 600
_QUIET_PYGAME = {"SDL_AUDIODRIVER": "dummy", "XDG_RUNTIME_DIR": os.devnull}
"""Set only while drawing, or pygame complains where there is no sound card or desktop.

`SDL_VIDEODRIVER` is left alone: under `dummy`, highway-env draws nothing, even into its observations.
"""


def import_game_module(name: str) -> ModuleType:
    if name.startswith("."):
        raise UserError(f"cannot import {name!r}; give the module's whole name")
    with blaming(name, "on being imported", UserError):
        try:
            return importlib.import_module(name)
        except ImportError as error:
            package = name.rpartition(".")[0]
            if error.name == name and hasattr(sys.modules.get(package), "__path__"):
                siblings = pkgutil.iter_modules(sys.modules[package].__path__, f"{package}.")
                raise unknown_name("module", name, [sibling.name for sibling in siblings]) from None
            raise UserError(
                f"cannot import {name!r} ({error}); put it on the Python path, or install its package with"
                f" {pip_command('install')}"
            ) from None


class PythonGame:
    def __init__(self, name: str, env: Any) -> None:
        self._name, self.env = name, env

    def draw(self) -> Any:
        added = {name: value for name, value in _QUIET_PYGAME.items() if name not in os.environ}
        os.environ.update(added)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Such as a font that is missing.
                return self.env.render()
        finally:
            for name in added:
                os.environ.pop(name, None)

    def close(self) -> None:
        self.env.close()


@dataclass(frozen=True)
class Plan:
    """What a sample of a game has shown."""

    spec_fields: Mapping[str, Any]
    own_limit: Any
    """The step limit that the game states, if any."""
    adapt: Callable[[Any], Any]
    """Makes a slot's `Game` of a fresh copy."""
    restorable: bool = False
    obeys_seeds: bool = False


def _positive(value: Any) -> float:
    """Zero for anything but a finite number above zero."""
    return float(value) if isinstance(value, Real) and 0 < float(value) < float("inf") else 0.0


def whole_steps(own_limit: Any) -> int:
    """Zero if the game states no limit."""
    return int(_positive(own_limit))


def _metadata(env: Any, key: str) -> Any:
    metadata = getattr(env, "metadata", None)
    return metadata.get(key) if isinstance(metadata, Mapping) else None


@dataclass(frozen=True)
class Constructor:
    name: str
    """The `--env` value."""
    title: str
    build: Callable[..., Any]
    game: GameSettings

    team_class: ClassVar[type[Team]] = Team
    state_methods: ClassVar[tuple[str, ...]] = ("get_state",)
    """Where a team game of any kind may offer its global state."""
    likely_limits: ClassVar[tuple[str, ...]] = ("max_steps", "episode_limit", "_max_episode_steps")
    """MiniGrid's, EPyMARL's and `TimeLimit`'s. They may mean something else, so they cut no episode."""
    default_sides: ClassVar[tuple[str, ...]] = ()

    @property
    def sides(self) -> tuple[str, ...]:
        """Empty where neither the user nor a stored run names them."""
        return self.game.sides or self.default_sides

    def open(self, **defaults: Any) -> Any:
        arguments = with_tuples(self.game.env_args)
        # With no arguments to blame, a failing check is the game's own fault.
        refusals = (ValueError, AssertionError) if arguments else ()
        with patience(_OPENING_SECONDS), blaming(self.name, "on being opened", UserError):
            try:
                return self.build(**{**defaults, **arguments})
            except (TypeError, *refusals) as error:
                reason = " ".join(str(error).split())
                raise UserError(f"cannot open {self.name}: {reason}; see --env-args") from error
            except (gymnasium.error.Error, ImportError) as error:
                reason = str(error).replace("pip install", pip_command("install"))
                raise UserError(f"cannot open {self.name}: {reason}") from error

    def stated_limit(self, own_limit: Any) -> int:
        """Zero if neither the user nor the game states one."""
        if own_limit is not None and not isinstance(own_limit, Real):
            raise UserError(f"{self.name} has the step limit {shown(own_limit)}, which must be a number")
        return self.game.max_episode_steps or whole_steps(own_limit)

    def _fallback_limit(self, sample: Any) -> int:
        likely = (_positive(conventions.attribute(sample, name)) for name in self.likely_limits)
        return int(max([DEFAULT_MAX_STEPS, *likely]))

    def _drawing_arguments(self, sample: Any) -> dict[str, str] | None:
        """What opens the game for drawing; None if nothing does."""
        if getattr(sample, "render_mode", None) == "rgb_array":
            return {}
        offered = "rgb_array" in (_metadata(sample, "render_modes") or ())
        return {"render_mode": "rgb_array"} if offered and "render_mode" not in self.game.env_args else None

    def _open_for(self, drawing_arguments: dict[str, str] | None) -> Any:
        if drawing_arguments:
            with suppress(
                UserError
            ):  # A game whose constructor takes no `render_mode` may draw all the same.
                return self.open(**drawing_arguments)
        return self.open()

    def open_slots(self, plan_for: Callable[["Constructor", Any], Plan], n_envs: int, drawing: bool) -> Slots:
        """A sample is looked at and closed, so each slot's game is as fresh as a plain loop's."""
        sample = self.open()
        try:
            with patience(_OPENING_SECONDS), blaming(self.name, "before its first step"):
                plan = plan_for(self, sample)
                stated_limit = self.stated_limit(plan.own_limit)
                spec = EnvSpec(
                    name=self.name,
                    title=self.title,
                    max_steps=stated_limit or self._fallback_limit(sample),
                    open_ended=not stated_limit,
                    steps_per_second=_positive(_metadata(sample, "render_fps")) or 30.0,
                    obeys_seeds=plan.obeys_seeds,
                    **plan.spec_fields,
                )
                arguments = self._drawing_arguments(sample) if drawing else None
        finally:
            # Closing it later would shut down pygame under the others. A fault here shows again in them.
            close_or_warn(None, sample)
        with ExitStack() as on_failure:
            games = []
            for _ in range(n_envs):
                env = self._open_for(arguments)
                on_failure.callback(close_or_warn, None, env)
                with blaming(self.name, "before its first step"):
                    games.append(plan.adapt(env))
            on_failure.pop_all()
        slots = slots_class(restorable=plan.restorable, drawable=arguments is not None)
        return slots(spec, games)
