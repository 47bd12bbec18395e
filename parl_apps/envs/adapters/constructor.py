"""Opening and drawing games that are Python objects: Gymnasium's, PettingZoo's and users' own."""

import importlib
import importlib.util
import os
import pkgutil
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import gymnasium

from parl_apps.errors import RunError, UserError, unknown_name

DEFAULT_MAX_STEPS = 1000
"""For games that state no limit."""
_DRAWN_WITH_PYGAME = tuple(f"gymnasium.envs.{family}" for family in ("classic_control", "toy_text", "box2d"))


def _quieten_pygame() -> None:
    """Otherwise it prints a greeting, and complains where there is no screen or sound card."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")


def import_game_module(name: str) -> ModuleType:
    _quieten_pygame()
    try:
        return importlib.import_module(name)
    except (ImportError, TypeError) as error:  # A name that starts with a dot is a TypeError.
        package = name.rpartition(".")[0]
        if getattr(error, "name", None) == name and hasattr(sys.modules.get(package), "__path__"):
            siblings = pkgutil.iter_modules(sys.modules[package].__path__, f"{package}.")
            raise unknown_name("module", name, [sibling.name for sibling in siblings]) from None
        raise UserError(
            f"cannot import {name!r} ({error}); install it, or put it on the Python path"
        ) from None


def render(env: Any) -> Any:
    _quieten_pygame()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Such as a font that is missing.
            return env.render()
    except (gymnasium.error.Error, ImportError) as error:
        raise RunError(f"the game could not be drawn: {error}") from None


def frames_per_second(env: Any) -> float:
    return float(getattr(env, "metadata", {}).get("render_fps") or 30)


@dataclass(frozen=True)
class Constructor:
    name: str
    """The `--env` value."""
    title: str
    build: Callable[..., Any]
    arguments: Mapping[str, Any]

    def open(self, **defaults: Any) -> Any:
        # With no arguments to blame, a failing check is the game's own fault and deserves its traceback.
        refusals = (ValueError, AssertionError) if self.arguments else ()
        try:
            return self.build(**{**defaults, **self.arguments})
        except (TypeError, *refusals) as error:
            raise UserError(
                f"cannot open {self.name}: {' '.join(str(error).split())}; see --env-args"
            ) from None
        except (gymnasium.error.Error, ImportError) as error:
            raise UserError(f"cannot open {self.name}: {error}") from None

    def _can_draw(self, sample: Any) -> bool:
        if type(sample.unwrapped).__module__.startswith(_DRAWN_WITH_PYGAME) and not importlib.util.find_spec(
            "pygame"
        ):
            return False
        offered = getattr(sample, "metadata", {}).get("render_modes", ())
        return "rgb_array" in offered and self.arguments.get("render_mode", "rgb_array") == "rgb_array"

    def open_all(self, sample: Any, n_envs: int, training: bool) -> tuple[list[Any], bool]:
        """A game per slot, and whether they can be drawn. Training never draws, so it needs no renderer."""
        sample.close()  # Closing it later would shut down pygame under the others.
        if not training and self._can_draw(sample):
            try:
                return [self.open(render_mode="rgb_array") for _ in range(n_envs)], True
            except UserError:  # The constructor takes no `render_mode`.
                pass
        return [self.open() for _ in range(n_envs)], getattr(sample, "render_mode", None) == "rgb_array"
