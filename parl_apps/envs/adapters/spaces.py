"""Between Gymnasium's spaces and our flat arrays."""

from typing import Any

import numpy as np
from gymnasium import spaces

from parl_apps.envs.contract import Array
from parl_apps.errors import UserError

Bounds = tuple[tuple[float, ...], tuple[float, ...]]


def obs_size(game: str, space: spaces.Space) -> int:
    try:
        return spaces.flatdim(space)
    except (ValueError, NotImplementedError):
        raise UserError(
            f"{game} has the observation space {space}, which is not a fixed number of values;"
            " wrap the game so that it is"
        ) from None


def flat_obs(space: spaces.Space, obs: Any) -> Any:
    # For a Box, `ravel` is several times faster than `flatten`.
    return np.ravel(obs) if isinstance(space, spaces.Box) else spaces.flatten(space, obs)


def action_layout(game: str, space: spaces.Space) -> tuple[int, Bounds | None]:
    """The `n_actions` and `action_bounds` of an `EnvSpec`."""
    if isinstance(space, spaces.Discrete):
        return int(space.n), None
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating) and space.is_bounded():
        return space.low.size, (tuple(space.low.ravel().tolist()), tuple(space.high.ravel().tolist()))
    raise UserError(
        f"{game} has the action space {space}; only Discrete and a float Box with finite bounds are"
        " supported, so wrap the game to give one of those"
    )


def native_action(space: Any, action: Array) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(action) + int(space.start)
    return action.reshape(space.shape).astype(space.dtype).clip(space.low, space.high)
