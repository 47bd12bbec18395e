"""`python:MODULE:CLASS`: a user's own Gymnasium or PettingZoo parallel environment."""

import sys
from typing import Any

import gymnasium
from pettingzoo import AECEnv, ParallelEnv

from parl_apps import user_code
from parl_apps.envs.adapters import gym, pettingzoo
from parl_apps.envs.adapters.constructor import Constructor, Plan
from parl_apps.envs.adapters.conventions import old_gym
from parl_apps.envs.adapters.layouts import constructor_for
from parl_apps.envs.adapters.slots import Slots
from parl_apps.envs.faults import blaming
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError


def _refuse_known_misfit(name: str, kind: Any) -> None:
    bases = getattr(kind, "__mro__", ())
    if any(base.__module__.partition(".")[0] == "gym" for base in bases):
        raise old_gym(name, "it is a gym.Env") from None
    if AECEnv in bases:
        raise UserError(
            f"{name} is an AECEnv, whose agents take turns, but a ParallelEnv is needed;"
            " pettingzoo.utils.aec_to_parallel converts a game whose agents all act in each cycle"
        ) from None


def _plan_for(constructor: Constructor, sample: Any) -> Plan:
    if isinstance(sample, gymnasium.Env):
        return gym.plan_for(constructor, sample)
    if isinstance(sample, ParallelEnv):
        return pettingzoo.plan_for(constructor, sample)
    _refuse_known_misfit(constructor.name, type(sample))
    raise UserError(
        f"{constructor.name} gave a {type(sample).__name__}, not a gymnasium.Env or a pettingzoo.ParallelEnv"
    )


def make(argument: str, n_envs: int, game: GameSettings, training: bool, drawing: bool = False) -> Slots:
    name, (module, _, class_name) = f"python:{argument}", argument.partition(":")
    try:
        with blaming(name, "on being imported", UserError):
            build = user_code.find(argument, gymnasium.Env, ParallelEnv)
    except UserError:
        _refuse_known_misfit(name, getattr(sys.modules.get(module), class_name, None))
        raise
    return constructor_for(name, f"{class_name} (your own game)", build, game).open_slots(
        _plan_for, n_envs, drawing
    )
