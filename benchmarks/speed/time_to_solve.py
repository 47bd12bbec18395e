"""Wall time, memory and final score of the real commands with their shipped presets.

    python -m benchmarks.speed.time_to_solve [JOB ...] [--seeds N ...] [--keep DIR] [--json]

Runs follow one another, each with its xparl cluster and its board. Use a quiet machine, and run any
command once beforehand so that Numba's caches are warm.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.command import timed_run

MAX_MB = 2000
Run = dict[str, Any]


@dataclass(frozen=True)
class Job:
    command: str
    seeds: int
    target: str
    met: Callable[[list[Run]], bool]


def median_seconds(runs: list[Run]) -> float:
    return statistics.median(run["solved_seconds"] or math.inf for run in runs)


def solving(command: str, seconds: int) -> Job:
    target = f"median time to solve within {seconds} s"
    return Job(f"{command} --stop-when-solved", 3, target, lambda runs: median_seconds(runs) <= seconds)


def battle(name: str, seconds: int, method: str = "qmix") -> Job:
    return solving(f"{method} --env battle:{name}", seconds)


def passes(run: Run, seconds: int, least: dict[str, float]) -> bool:
    scores_enough = all(run["final"][measure] >= value for measure, value in least.items())
    return scores_enough and run["command_seconds"] <= seconds and run["peak_mb"] < MAX_MB


def control(command: str, seconds: int, must_solve: bool = False, **least: float) -> Job:
    def met(runs: list[Run]) -> bool:
        good = [passes(run, seconds, least) and bool(run["solved_seconds"] or not must_solve) for run in runs]
        return sum(good) >= 0.8 * len(runs)

    return Job(command, 5, f"{least} within {seconds} s on 4 of 5 seeds", met)


JOBS = {
    "3m": Job(
        "qmix",
        3,
        "every seed ends within 120 s at 90% or more; median time to 90% within 45 s",
        lambda runs: all(passes(run, 120, {"win_rate": 0.9}) for run in runs) and median_seconds(runs) <= 45,
    ),
    "8m": battle("8m", 120),
    "2s3z": battle("2s3z", 120),
    "3s5z": battle("3s5z", 120),
    "5m_vs_6m": battle("5m_vs_6m", 300),
    "tennis": control("ddpg", 180, must_solve=True, mean_score=2.0),
    "paddle": control("dqn", 180, hit_rate=0.95, mean_return=8),
    "cartpole": control("dqn --env gym:CartPole-v1", 120, mean_return=475),
    "pendulum": control("ddpg --env gym:Pendulum-v1", 120, mean_return=-200),
    "mappo-3m": battle("3m", 30, "ppo"),
    "mappo-2s3z": battle("2s3z", 180, "ppo"),
    "mappo-3s5z": battle("3s5z", 600, "ppo"),
    "happo-2s3z": battle("2s3z", 180, "ppo --team-method happo"),
    "mat-2s3z": battle("2s3z", 180, "ppo --team-method mat"),
    "qplex-2s3z": battle("2s3z", 120, "qmix --mixer qplex"),
    "mappo-entity-5m_vs_6m": battle("5m_vs_6m", 300, "ppo --agent entity"),
    "ppo-tennis": control("ppo --env tennis", 180, mean_score=2.0),
}


def measure(name: str, seeds: list[int] | None, folder: Path) -> dict[str, Any]:
    job, runs = JOBS[name], []
    for seed in seeds or range(job.seeds):
        run = timed_run([*job.command.split(), "--seed", seed], folder / name / f"seed-{seed}")
        runs.append({"seed": seed, **run})
        print(name, runs[-1], file=sys.stderr, flush=True)
    return {"command": job.command, "target": job.target, "met": job.met(runs), "runs": runs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=" ".join(JOBS))
    parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("--keep", type=Path, help="keep the runs in this folder, for `report`")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as scratch:
        results = {name: measure(name, args.seeds, args.keep or Path(scratch)) for name in args.jobs or JOBS}
    if args.json:
        print(json.dumps(results))
        return
    for name, result in results.items():
        print(f"{name}: {'met' if result['met'] else 'MISSED'}: {result['target']}")


if __name__ == "__main__":
    main()
