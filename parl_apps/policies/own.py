"""`python:MODULE:CLASS`: a user's policy, written in any framework."""

import copy
import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps import user_code
from parl_apps.envs.adapters.values import numbers
from parl_apps.envs.contract import Array, EnvSpec, Floats, Step
from parl_apps.envs.faults import BadValueError, blaming, shown
from parl_apps.envs.opponents import OWN_PREFIX, with_own_prefix_spelled
from parl_apps.errors import UserError
from parl_apps.runtime.watchdog import patience

PolicySource = str | Path | Any
"""A name or a path; from Python also a class, a function that builds a policy, or the policy itself."""
_INTERFACE = "a policy is built as Policy(spec), and has reset() and act(obs, mask)"
_BUILDING_SECONDS = 600


def source_name(source: PolicySource) -> str:
    if isinstance(source, str | Path):
        return with_own_prefix_spelled(str(source))
    if not isinstance(source, type) and hasattr(source, "act"):
        return OWN_PREFIX + user_code.name_for(user_code.Built(source))
    if not callable(source):
        raise UserError(f"{shown(source)} is neither a policy's name nor its class; {_INTERFACE}")
    return OWN_PREFIX + user_code.name_for(source)


def find_code(name: str) -> Callable[..., Any]:
    try:
        with blaming(name, "on being imported", UserError):
            return user_code.find(name.removeprefix(OWN_PREFIX), object)
    except UserError as error:
        if "must be a subclass" in str(error):
            raise UserError(f"{name} is not a class; {_INTERFACE}") from None
        raise


def find_builder(name: str) -> Callable[..., Any]:
    if isinstance(build := find_code(name), type):
        _check_methods(name, build)
    return build


def _check_methods(name: str, policy: Any) -> None:
    if missing := [method for method in ("reset", "act") if not callable(getattr(policy, method, None))]:
        raise UserError(f"{name} has no {' and no '.join(missing)}; {_INTERFACE}")


def source_text(name: str) -> str:
    """Of the module that defines the policy; nothing where Python keeps none."""
    build = find_builder(name)
    with suppress(OSError, TypeError):
        return inspect.getsource(inspect.getmodule(getattr(build, "func", build)))  # type: ignore[arg-type]
    return ""


def _check_takes(name: str, method: str, function: Callable[..., Any], *arguments: str) -> None:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        raise UserError(f"{name}: {method} must take ({', '.join(arguments)}); {_INTERFACE}") from None
    except ValueError:  # Compiled code may not say what it takes.
        pass


class OwnPolicy:
    """One object plays one slot, episode after episode, as in a plain loop. Its memory counts the steps."""

    memory_size = 1

    def __init__(self, name: str, spec: EnvSpec, *, one_of_many: bool = False) -> None:
        """With `one_of_many`, an object that others may hold too is copied."""
        self._name, self._spec = name, spec
        build = find_builder(name)
        arguments = () if getattr(build, "__init__", None) is object.__init__ else (spec,)
        _check_takes(name, "__init__", build, *["spec"] * len(arguments))
        with patience(_BUILDING_SECONDS), blaming(name, "on being built", UserError):
            self._policy = build(*arguments)
            if one_of_many and not isinstance(build, type) and build(*arguments) is self._policy:
                self._policy = copy.deepcopy(self._policy)
        _check_methods(name, self._policy)
        _check_takes(name, "reset", self._policy.reset)
        _check_takes(name, "act", self._policy.act, "obs", "mask")

    def act(self, step: Step, memory_ENM: Floats, rng: np.random.Generator) -> tuple[Array, Floats]:
        ((obs_NO,), (mask_NA,)), steps = (step.obs_ENO, step.mask_ENA), int(memory_ENM[0, 0, 0])
        if self._spec.pixels and obs_NO.dtype != np.uint8:  # Noise was added, to frames scaled to [0, 1].
            obs_NO = obs_NO * np.float32(255)
        team = slice(None) if self._spec.n_agents > 1 else 0
        with blaming(self._name, f"at step {steps + 1:,} of an episode"):
            if steps == 0:
                self._policy.reset()
            # Copies, since the game writes into its arrays again, and the policy may keep or change them.
            action_N = self._checked(self._policy.act(obs_NO[team].copy(), mask_NA[team].copy()), mask_NA)
        return action_N[None], memory_ENM + 1

    def _checked(self, given: Any, mask_NA: Array) -> Array:
        spec = self._spec
        if hasattr(given, "detach"):  # a tensor of PyTorch's or Paddle's
            given = given.detach().cpu().numpy()
        shape = (spec.n_agents,) * (spec.n_agents > 1) + (spec.n_actions,) * (not spec.discrete)
        action = numbers("the action" if spec.n_agents == 1 else "the agents' actions", given, shape)
        if spec.action_bounds is not None:
            if not np.isfinite(action).all():
                raise BadValueError(f"{shown(action.tolist())} as an action, which must be finite")
            return action.reshape(mask_NA.shape).clip(*spec.action_bounds).astype(np.float32)
        for agent, chosen in enumerate(action.ravel().tolist()):
            if not (0 <= chosen < spec.n_actions and chosen == int(chosen) and mask_NA[agent, int(chosen)]):
                whose = f"agent {agent}'s" if spec.n_agents > 1 else "the"
                allowed = shown(np.flatnonzero(mask_NA[agent]).tolist())
                raise BadValueError(f"{chosen} as {whose} action, where the mask allows {allowed}")
        return action.ravel().astype(np.int64)
