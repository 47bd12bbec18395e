"""How a sweep's speed grows with the machines of a cluster.

    python -m benchmarks.speed.sweep_scaling [--workers 1 2] [--runs 4] [--waiting SECONDS] [--json]

Each worker is a machine of one slot that joins over loopback, and the whole command is timed: checking,
starting each run, bringing its checkpoints home, and the report. The runs are QMIX on 3m, so a worker needs
a core. With `--waiting`, they are DQN on a game that waits that long in all, as a real game's learner does,
so that more workers than cores can be tried.
"""

import argparse
import json
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gymnasium
import yaml

from benchmarks.command import temporary_trust
from parl_apps import api

_WAITING_STEPS = 1000


class WaitingGame(gymnasium.Wrapper):
    def __init__(self, seconds: float) -> None:
        super().__init__(gymnasium.make("CartPole-v1", max_episode_steps=20))
        self._seconds, self.metadata = seconds, {"render_modes": []}

    def step(self, action: Any) -> Any:
        time.sleep(self._seconds)
        return super().step(action)


def _content(waiting: float, steps: int) -> dict[str, Any]:
    if not waiting:
        return {"algorithms": ["qmix"], "games": ["battle:3m"], "settings": {"steps": steps}}
    game = {"env": "python:benchmarks.speed.sweep_scaling:WaitingGame"}
    settings = {
        "steps": _WAITING_STEPS,
        "env_args": {"seconds": waiting / _WAITING_STEPS},
        "envs_per_actor": 1,
    }
    settings |= {
        "memory_warmup_size": 200,
        "env_steps_per_update": 50,
        "test_episodes": 1,
        "final_episodes": 1,
    }
    return {"algorithms": ["dqn"], "games": [game], "settings": settings}


def seconds_with(n_workers: int, content: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as cluster:
        key, file = Path(scratch, "key"), Path(scratch, "sweep.yaml")
        file.write_text(yaml.safe_dump(content))
        address = api.start_cluster(port=0, slots=0, key_file=key, foreground=True).address
        cluster.callback(api.stop_cluster, address, key)
        for _ in range(n_workers):
            api.join_cluster(address, 1, key, foreground=True)
        began = time.monotonic()
        api.sweep(file, Path(scratch, "runs"), cluster=address, key_file=key)
        return time.monotonic() - began


@temporary_trust()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--steps", type=int, default=400_000)
    parser.add_argument("--waiting", type=float, default=0)
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    seconds_with(1, _content(args.waiting and 1, 5000))  # compiles, and loads what a report needs
    content = _content(args.waiting, args.steps) | {"seeds": list(range(args.runs))}
    seconds = {n: seconds_with(n, content) for n in args.workers}
    alone = args.workers[0] * seconds[args.workers[0]]
    rows = [
        {"workers": n, "seconds": round(s, 1), "speed_up": round(alone / s, 2)} for n, s in seconds.items()
    ]
    print(json.dumps(rows) if args.json else "\n".join(map(str, rows)))


if __name__ == "__main__":
    main()
