"""Short ways to drive a batched environment."""

import numpy as np

from parl_apps.envs.lookup import make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.rollout.episodes import RandomPolicy


def open_game(name, n_envs=1, training=False, drawing=False, **options):
    return make_env(GameSettings.parse({"env": name, **options}), n_envs, training=training, drawing=drawing)


def reset(env, *seeds):
    return env.reset(np.ones(len(seeds), bool), np.array(seeds, np.uint64))


def random_action(env, step, rng):
    return RandomPolicy(env.spec).act(step, np.zeros((*step.reward_EN.shape, 0), np.float32), rng)[0]


def finish(env, step, choose):
    """Plays until every slot is done; gives the last step, each slot's returns and each slot's length."""
    return_EN, length_E = np.zeros(step.reward_EN.shape), np.zeros(len(step.done_E), int)
    while not step.done_E.all():
        length_E += ~step.done_E
        step = env.step(choose(step))
        return_EN += step.reward_EN
    return step, return_EN, length_E


def scripted(env):
    return lambda step: env.heuristic().act(step, None, None)[0]


def at_random(env, seed=0):
    rng = np.random.default_rng(seed)
    return lambda step: random_action(env, step, rng)
