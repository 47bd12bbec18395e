"""How collection grows with the number of xparl actors, on a game as slow as StarCraft II.

The actors are the ones that training uses, with the settings that `smac:` games get. The game is the built-in
simulator, made to wait before each step and unable to be saved, as the real one is. No learner runs.
"""

import argparse
import time
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from benchmarks.tables import Tables, new_parser, run
from parl_apps.config.presets import resolve
from parl_apps.envs.contract import Array, BatchEnv, Flags, Seeds, Step
from parl_apps.envs.lookup import describe
from parl_apps.nets.weights import weights_of
from parl_apps.rollout.pool import open_pool
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner
from parl_apps.training.actor import Actor, RoundRequest

TASK = find_task("qmix")
GAME_STEPS_PER_SECOND = 80
ROUNDS = 10


class SlowGame:
    def __init__(self, env: BatchEnv) -> None:
        self._env, self.spec, self.close = env, env.spec, env.close

    def reset(self, which_E: Flags, seed_E: Seeds) -> Step:
        return self._env.reset(which_E, seed_E)

    def step(self, action_EN: Array) -> Step:
        time.sleep(len(action_EN) / GAME_STEPS_PER_SECOND)
        return self._env.step(action_EN)


class SlowActor(Actor):
    def _open(self, n_envs: int, *, training: bool) -> Any:
        return SlowGame(super()._open(n_envs, training=training))


def collected(settings: Any, actors: int) -> tuple[float, float]:
    """The steps a second, and the bytes that each step sends in both directions."""
    spec = describe(settings)
    with open_pool(partial(SlowActor, TASK.name, settings, spec), actors) as pool:
        weights = weights_of(make_learner(TASK, settings, spec).behaviour.model)

        def play(round_number: int) -> tuple[list[RoundRequest], list[Any]]:
            requests = [
                RoundRequest(
                    weights, round_number, actor, settings.round_steps, 0.5, None, np.empty(0, np.uint64)
                )
                for actor in range(actors)
            ]
            pool.submit(requests)
            return requests, pool.gather()

        play(0)  # starts the cluster, and compiles
        began = time.monotonic()
        rounds = [play(number) for number in range(1, ROUNDS + 1)]
        seconds = time.monotonic() - began
    requests, results = ([each for side in sides for each in side] for sides in zip(*rounds, strict=True))
    steps = sum(int((~result.trajectory.closing_TE).sum()) for result in results)
    return steps / seconds, sum(len(cloudpickle.dumps(each)) for each in requests + results) / steps


def measure(args: argparse.Namespace) -> Tables:
    real = resolve(TASK, {"env": f"smac:{args.map}", "seed": args.seed})
    settings = real.model_copy(update={"env": f"battle:{args.map}"})
    found = {actors: collected(settings, actors) for actors in args.actors}
    rows = [
        {
            "Actors": actors,
            "Steps a second": f"{speed:,.0f}",
            "Against the first row": f"{speed / found[args.actors[0]][0]:.1f}x",
            "Sent for each step": f"{size / 1e3:.1f} KB",
        }
        for actors, (speed, size) in found.items()
    ]
    return {"cluster-scaling": rows}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--map", default="2s3z")
    parser.add_argument("--actors", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--seed", type=int, default=0)
    run(parser, measure)


if __name__ == "__main__":
    main()
