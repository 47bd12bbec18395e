"""DQN's and DDPG's updates on one core, beside PARL's stock `learn`.

    python -m benchmarks.peers.dense_updates [--json] [--atari]

Each learns the preset's networks from one batch of random play, given as NumPy arrays. Times are process CPU
time, the best of several tries. `--atari` instead trains Pong briefly with the shipped preset, and reports
its speed and the memory of all its processes.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.peers.qmix_learner_peer import best_rate
from parl_apps.config.presets import resolve
from parl_apps.envs.lookup import describe, make_env
from parl_apps.rollout.collector import Collector
from parl_apps.rollout.episodes import RandomPolicy
from parl_apps.tasks.base.lookup import find_task

SLOTS = 16
PONG = "atari:PongNoFrameskip-v4"


def updates_per_second(update: Callable[[], object]) -> float:
    def once() -> int:
        update()
        return 1

    return best_rate(once)


def measure_updates(task_name: str, game: str) -> dict[str, float]:
    # Imported here, so that measuring Atari's memory loads no second Paddle beside it.
    from parl_apps.nets.autograd import plain_forms
    from parl_apps.runtime.backend import paddle, parl
    from parl_apps.tasks.base.plugins import make_learner

    task, rng = find_task(task_name), np.random.default_rng(0)
    settings = resolve(task, {"env": game, "envs_per_actor": SLOTS})
    env = make_env(settings, SLOTS)
    replay, policy = make_learner(task, settings, env.spec).replay, RandomPolicy(env.spec)
    replay.add(Collector(env, SLOTS, 0).collect(lambda *seen: (*policy.act(*seen, rng), {}), 256, rng)[0])
    batch: Any = replay.sample(settings.batch_size, rng)
    ours, for_stock = (make_learner(task, settings, env.spec) for _ in range(2))
    if task_name == "dqn":
        stock = parl.algorithms.DDQN(for_stock.model, 0.99, settings.lr)
        action = batch.action_B[:, None]
    else:
        stock = parl.algorithms.DDPG(for_stock.model, 0.99, settings.tau, settings.lr, settings.lr)
        action = batch.action_B
    terminal_B1 = (batch.discount_B[:, None] == 0).astype(np.float32)
    theirs = (batch.obs_BO, action, batch.reward_B[:, None], batch.next_obs_BO, terminal_B1)
    rates = {"our": updates_per_second(lambda: ours.learn(batch, rng))}
    with plain_forms():
        rates["parl"] = updates_per_second(lambda: stock.learn(*map(paddle.to_tensor, theirs)))
    return {
        **{f"{name}_updates_per_second": rate for name, rate in rates.items()},
        "ratio_to_parl": rates["our"] / rates["parl"],
    }


def family_bytes(process: psutil.Process) -> int:
    """Pages that several processes share count once (PSS), where the system can tell."""
    total = 0
    with suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            memory = member.memory_full_info()
            total += getattr(memory, "pss", memory.rss)
    return total


def measure_atari(steps: int) -> dict[str, float]:
    task = find_task("dqn")
    settings = resolve(task, {"env": PONG})
    buffer_bytes = task.memory_bytes(settings, describe(settings))
    flags = {
        "env": PONG,
        "steps": steps,
        "memory-warmup-size": steps // 8,
        "test-steps": steps,
        "test-episodes": 1,
        "final-episodes": 1,
    }
    with tempfile.TemporaryDirectory() as folder:
        words = [f"--{name}={value}" for name, value in flags.items()]
        command = [sys.executable, "-m", "parl_apps", "dqn", "--no-board", "--output", folder, *words]
        peak = 0
        with psutil.Popen(command, stdout=sys.stderr) as run:
            while run.poll() is None:
                peak = max(peak, family_bytes(run))
                time.sleep(0.5)
        if run.returncode:
            raise subprocess.CalledProcessError(run.returncode, command)
        first, *_, last = map(json.loads, (Path(folder) / "metrics.jsonl").read_text().splitlines())
    unfilled_bytes = buffer_bytes * max(0.0, 1 - last["replay_buffer_size"] / settings.replay_buffer_size)
    seconds = last["wall_seconds"] - first["wall_seconds"]
    return {
        "env_steps_per_second": (last["env_steps"] - first["env_steps"]) / seconds,
        "peak_gb": peak / 1e9,
        "peak_plus_unfilled_replay_gb": (peak + unfilled_bytes) / 1e9,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--atari", type=int, nargs="?", const=1200, metavar="STEPS", help="train Pong instead"
    )
    args = parser.parse_args()
    if args.atari:
        results = {PONG: measure_atari(args.atari)}
    else:
        results = {"dqn": measure_updates("dqn", "paddle"), "ddpg": measure_updates("ddpg", "tennis")}
    if args.json:
        print(json.dumps(results))
        return
    for title, figures in results.items():
        print(title, *(f"  {name:32}{value:12,.2f}" for name, value in figures.items()), sep="\n")


if __name__ == "__main__":
    main()
