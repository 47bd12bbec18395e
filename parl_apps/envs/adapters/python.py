"""`python:MODULE:CLASS`: a user's own Gymnasium or PettingZoo parallel environment."""

from contextlib import closing

import gymnasium
from pettingzoo import ParallelEnv

from parl_apps import user_code
from parl_apps.envs.adapters import gym, pettingzoo
from parl_apps.envs.adapters.constructor import Constructor
from parl_apps.envs.adapters.slots import Slots
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError


def make(argument: str, n_envs: int, game: GameSettings, training: bool) -> Slots:
    build = user_code.find(argument, gymnasium.Env, ParallelEnv)
    title = f"{argument.partition(':')[2]} (your own game)"
    constructor = Constructor(f"python:{argument}", title, build, game.env_args)
    sample = constructor.open()
    if not isinstance(sample, (gymnasium.Env, ParallelEnv)):
        raise UserError(
            f"{argument} gave a {type(sample).__name__}, not a gymnasium.Env or a pettingzoo.ParallelEnv"
        )
    open_slots = gym.open_slots if isinstance(sample, gymnasium.Env) else pettingzoo.open_slots
    with closing(sample):
        return open_slots(constructor, sample, n_envs, game.max_episode_steps, training)
