"""How collection grows with the number of xparl actors, on a game as slow as StarCraft II.

    python -m benchmarks.speed.cluster_scaling [--env battle:2s3z] [--actors 1 8] [--json]

The actors are the ones that training uses, with the settings that `smac:` games get. The game is the built-in
simulator, made to wait before each step and unable to be saved, as the real one is. No learner runs.
"""

import argparse
import json
import time
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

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


def measure(settings: Any, actors: int) -> dict[str, float]:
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
    return {
        "actors": actors,
        "steps_per_second": round(steps / seconds, 1),
        "bytes_per_step_to_actors": round(sum(len(cloudpickle.dumps(each)) for each in requests) / steps),
        "bytes_per_step_to_learner": round(sum(len(cloudpickle.dumps(each)) for each in results) / steps),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--env", default="battle:2s3z")
    parser.add_argument("--actors", type=int, nargs="+", default=[1, 8])
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    settings = resolve(TASK, {"env": "smac:" + args.env.partition(":")[2]}).model_copy(
        update={"env": args.env}
    )
    rows = [measure(settings, actors) for actors in args.actors]
    for row in rows:
        row["speed_up"] = round(row["steps_per_second"] / rows[0]["steps_per_second"], 2)
    if args.json:
        print(json.dumps({"env": args.env, "round_steps": settings.round_steps, "rows": rows}))
    else:
        for row in rows:
            print(", ".join(f"{name.replace('_', ' ')} {value:,}" for name, value in row.items()))


if __name__ == "__main__":
    main()
