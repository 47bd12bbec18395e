"""What the Gymnasium and PettingZoo wrappers share: opening a built-in game, and its spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from parl_apps.envs.contract import BatchEnv, EnvSpec
from parl_apps.envs.lookup import BUILT_IN, describe
from parl_apps.envs.opponents import LEAGUE
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.policies.opponents import open_game
from parl_apps.runtime.memory import addressable_bytes, available_bytes, describe_bytes

_OBS_BOUND = 100.0
"""No value that a built-in game shows comes near this; the largest is a racket's speed, about 30."""
_BYTES_FOR_EACH_NUMBER = 14
"""Of an observation: 4 in the game, and 10 in the bounds of Gymnasium's space."""


def open_built_in(name: str, n_envs: int, render_mode: str | None, options: dict[str, Any]) -> BatchEnv:
    if not isinstance(name, str) or name.partition(":")[0].strip().lower() not in BUILT_IN:
        raise UserError(f"{name!r} is not a built-in game; those are paddle, tennis and battle:MAP")
    if render_mode not in (None, "rgb_array"):
        raise UserError(f"render_mode must be 'rgb_array' or None (got {render_mode!r})")
    if "seed" in options:
        raise UserError("a game takes its seed when it is reset, as in reset(seed=0)")
    if "env" in options:
        raise UserError(f"the game is named twice, as {name!r} and as env={options['env']!r}")
    game = GameSettings.parse({"env": name, **options})
    if n_envs > 1:
        _check_room(describe(game), n_envs)
    return open_for_others(game, n_envs)


def open_for_others(game: GameSettings, n_envs: int) -> BatchEnv:
    """For a training loop that is not ours."""
    if LEAGUE in game.opponent:
        raise UserError(
            f"a {LEAGUE} grows only in qmix and ppo, and would stand still here; name its scripts"
        )
    return open_game(game, n_envs)


def _check_room(spec: EnvSpec, n_envs: int) -> None:
    needed = n_envs * spec.n_agents * spec.obs_shape[0] * _BYTES_FOR_EACH_NUMBER
    if needed > (room := min(available_bytes(), addressable_bytes())):
        raise UserError(
            f"{n_envs:,} games of {spec.name} need at least {describe_bytes(needed)} of memory, but"
            f" {describe_bytes(room)} is available; lower num_envs"
        )


def metadata_of(spec: EnvSpec) -> dict[str, Any]:
    return {"render_modes": ["rgb_array"], "render_fps": round(spec.steps_per_second)}


def float_space(*shape: int) -> spaces.Box:
    return spaces.Box(-_OBS_BOUND, _OBS_BOUND, shape, np.float32)


def state_space(spec: EnvSpec) -> spaces.Box:
    """A game with no state gives all agents' observations, joined."""
    return float_space(spec.state_size or spec.n_agents * spec.obs_shape[0])


def action_space(spec: EnvSpec, *agents: int) -> spaces.Space:
    """Of one agent, or of so many."""
    if spec.action_bounds is not None:
        low, high = (np.tile(np.array(bound_A, np.float32), (*agents, 1)) for bound_A in spec.action_bounds)
        return spaces.Box(low, high)
    if agents:
        return spaces.MultiDiscrete(np.full(agents, spec.n_actions))
    return spaces.Discrete(spec.n_actions)
