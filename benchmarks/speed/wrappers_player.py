"""One figure of `wrappers.py`. It answers each line of input with a burst's steps a second."""

import resource
import sys
import time
from collections.abc import Iterator

import numpy as np

from parl_apps import api
from parl_apps.envs.battle.env import BattleEnv

N_BATTLES, MANY_BATTLES, BURST_SECONDS = 256, 4096, 0.1
NAME, MAP, clock = sys.argv[1], sys.argv[2], time.perf_counter
rng = np.random.default_rng(0)
Steps = Iterator[tuple[int, float]]
"""The steps made by each call, and its time."""


def at_random(mask: np.ndarray) -> np.ndarray:
    return (rng.random(np.shape(mask), np.float32) + mask).argmax(-1)


def engine() -> Steps:
    env = BattleEnv(MAP, N_BATTLES)
    step = env.reset(np.ones(N_BATTLES, bool), np.arange(N_BATTLES, dtype=np.uint64))
    while True:
        action_EN, seed_E = at_random(step.mask_ENA), rng.integers(2**63, size=N_BATTLES, dtype=np.uint64)
        started = clock()
        step = env.step(action_EN)
        if (done_E := step.done_E).any():
            step = env.reset(done_E, seed_E)
        yield N_BATTLES, clock() - started


def vector(count: int = N_BATTLES, **options: int) -> Steps:
    """A call that only begins a battle's next episode is no step of that battle."""
    envs, n_over = api.VectorEnv(f"battle:{MAP}", count, **options), 0
    _obs, info = envs.reset(seed=0)
    while True:
        action_EN = at_random(info["action_mask"])
        started = clock()
        _obs, _, terminated_E, truncated_E, info = envs.step(action_EN)
        yield count - n_over, clock() - started
        n_over = int((terminated_E | truncated_E).sum())


def smac() -> Steps:
    """The calls that PyMARL's runners make in a step."""
    env = api.StarCraft2Env(MAP, seed=0)
    masks = env.get_avail_actions()
    while True:
        actions = at_random(masks)
        started = clock()
        if env.step(actions)[1]:
            env.reset()
        _, masks, _ = env.get_state(), env.get_avail_actions(), env.get_obs()
        yield 1, clock() - started


def pettingzoo() -> Steps:
    env = api.PettingZooEnv(f"battle:{MAP}")
    obs = env.reset(seed=0)[0]
    while True:
        actions = dict(zip(obs, at_random([seen["action_mask"] for seen in obs.values()]), strict=True))
        started = clock()
        obs = env.step(actions)[0]
        if not env.agents:
            obs = env.reset()[0]
        yield 1, clock() - started


def paddle_game() -> Steps:
    env = api.GymnasiumEnv("paddle")
    env.reset(seed=0)
    while True:
        action = rng.integers(3)
        started = clock()
        if any(env.step(action)[2:4]):
            env.reset()
        yield 1, clock() - started


def main() -> None:
    if NAME == "memory":
        for _ in zip(range(100), vector(MANY_BATTLES), strict=False):
            pass
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        print(MANY_BATTLES, megabytes)
        return
    steps = {
        "engine": engine(),
        "VectorEnv": vector(),
        "VectorEnv:threads=2": vector(threads=2),
        "StarCraft2Env": smac(),
        "PettingZooEnv": pettingzoo(),
        "GymnasiumEnv": paddle_game(),
    }[NAME]
    for _ in zip(range(200), steps, strict=False):  # until the battles no longer end together
        pass
    for _ in sys.stdin:
        total, spent = 0, 0.0
        while spent < BURST_SECONDS:
            count, seconds = next(steps)
            total, spent = total + count, spent + seconds
        print(total / spent, flush=True)


if __name__ == "__main__":
    main()
