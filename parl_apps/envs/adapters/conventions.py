"""The forms in which Gymnasium and PettingZoo games answer, and where they keep masks and states."""

import inspect
import logging
from collections.abc import Callable, Mapping
from typing import Any

from parl_apps.envs.adapters.values import MASK, as_numbers
from parl_apps.envs.faults import BadValueError, shown, what_it_did
from parl_apps.errors import UserError

MASK_METHODS = ("get_avail_actions", "action_masks")
"""EPyMARL's and sb3-contrib's."""
_log = logging.getLogger(__name__)


def old_gym(game: str, sign: str) -> UserError:
    return UserError(
        f"{game} has the old Gym interface ({sign}); it needs Gymnasium's, in which reset(seed=None,"
        " options=None) returns (obs, info) and step returns (obs, reward, terminated, truncated, info)."
        " The shimmy package converts old games"
    )


def check_reset_takes_a_seed(game: str, env: Any) -> None:
    try:
        inspect.signature(env.reset).bind_partial(seed=0)
    except TypeError:
        raise old_gym(game, "its reset takes no seed") from None


def reset_answer(game: str, answer: Any, *, first: bool = False) -> Any:
    """Only a game's first answer can show that it is an old one."""
    is_pair = isinstance(answer, (tuple, list)) and len(answer) == 2
    # An old game's observation may itself be a pair.
    if first and answer is not None and not (is_pair and as_numbers(answer[1]) is None):
        raise old_gym(game, "its reset returns no info")
    if not is_pair:
        raise BadValueError(f"{shown(answer)} from reset, which must return (obs, info)")
    return answer


def step_answer(game: str, answer: Any) -> Any:
    length = len(answer) if isinstance(answer, (tuple, list)) else 0
    if length == 4:
        raise old_gym(game, "its step returns 4 values")
    if length != 5:
        raise BadValueError(
            f"{shown(answer)} from step, which must return (obs, reward, terminated, truncated, info)"
        )
    return answer


def short_seed(seed: int) -> int:
    """For games that seed NumPy's old generator, which takes 32 bits."""
    return (seed ^ seed >> 32) % 2**32


def attribute(env: Any, name: str) -> Any:
    """The game's or a wrapper's; None if there is none."""
    if hasattr(type(env), "get_wrapper_attr"):
        return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
    return getattr(env, name, getattr(env.unwrapped, name, None))


def method(env: Any, *names: str) -> Callable[[], Any] | None:
    """The first of these that can be called without arguments."""
    for name in names:
        found = attribute(env, name)
        try:
            inspect.signature(found).bind()
        except (TypeError, ValueError):
            continue
        return found
    return None


def offered_mask(obs: Any, info: Mapping[Any, Any]) -> Any:
    return obs[MASK] if hasattr(obs, "keys") and MASK in obs else info.get(MASK)


def find_state(game: str, env: Any, *names: str) -> tuple[str, int] | None:
    """The method that gives a global state as an array of numbers, and its size. Call after a reset."""
    for name in names:
        if (call := method(env, name)) is None:
            continue
        try:
            state = as_numbers(call())
        except NotImplementedError:
            continue
        except (AttributeError, TypeError, ValueError) as error:  # often a base class's, that does not fit
            _log.warning("%s %s, so its %s() goes unused", game, what_it_did(error), name)
            continue
        if state is not None and state.size:
            return name, state.size
    return None
