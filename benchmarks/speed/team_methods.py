"""Steps and processor time until 90% wins, for the methods that a preset does not choose.

python -m benchmarks.speed.team_methods [JOB ...] [--seeds N ...] [--keep DIR]

Each run is one process on one thread, so a busy machine changes the figures little. The time is the whole
command's, with start-up and the final scores. All the jobs take about eighteen minutes of one core.
"""

import argparse
import os
import resource
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.command import timed_run
from parl_apps.nets.threads import THREADS_VARIABLE

_CALL = "--env battle:distress_call"
JOBS = {
    "mappo": "ppo --env battle:2s3z",
    "happo": "ppo --env battle:2s3z --team-method happo",
    "happo-shared": "ppo --env battle:2s3z --team-method happo --share-weights",
    "mat": "ppo --env battle:2s3z --team-method mat",
    "qmix": "qmix --env battle:2s3z",
    "qmix-prioritised": "qmix --env battle:2s3z --prioritised-replay",
    "qmix-silent": f"qmix {_CALL}",
    **{f"qmix-{place}": f"qmix {_CALL} --messages {place}" for place in ("before", "after", "inside")},
    "ppo-silent": f"ppo {_CALL}",
    "ppo-before": f"ppo {_CALL} --messages before",
}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: str, seed: int, folder: Path) -> dict[str, Any]:
    before = children_seconds()
    run = timed_run(
        [*command.split(), "--stop-when-solved", "--no-board", "--actors", 0, "--seed", seed], folder
    )
    return {
        "steps to 90%": run["solved_steps"],
        "processor seconds": round(children_seconds() - before),
        "win rate": run["final"]["win_rate"],
        "peak MB": run["peak_mb"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=" ".join(JOBS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[201, 202, 203])
    parser.add_argument("--keep", type=Path, help="keep the runs in this folder, for `report`")
    args = parser.parse_args()
    if unknown := set(args.jobs) - set(JOBS):
        parser.error(f"no such job: {', '.join(unknown)}")
    os.environ[THREADS_VARIABLE] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.jobs or JOBS:
            folder = (args.keep or Path(scratch)) / name
            runs = [measure(JOBS[name], seed, folder / f"seed-{seed}") for seed in args.seeds]
            print(name, *(f"{what}: {[run[what] for run in runs]}" for what in runs[0]), sep="; ", flush=True)


if __name__ == "__main__":
    main()
