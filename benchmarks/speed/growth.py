"""Time and memory of the main job at ten times its environments, its buffer and its steps.

    python -m benchmarks.speed.growth [--steps N] [--json]

`training_seconds` runs from the first update to the last evaluation, so fixed costs hide nothing.
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.command import timed_run
from parl_apps.config.presets import resolve
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import read_metrics
from parl_apps.tasks.base.lookup import find_task


def main() -> None:
    usual = resolve(find_task("qmix"), {})
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=usual.steps, help="the steps of the usual job")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    larger_buffer = ["--replay-buffer-size", 10 * usual.replay_buffer_size]
    jobs = {
        "usual": [],
        "10x environments": ["--envs-per-actor", 10 * usual.envs_per_actor],
        "10x buffer": larger_buffer,
        "10x steps": ["--steps", 10 * args.steps],
    }
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, flags in jobs.items():
            folder = Path(scratch) / name
            run = timed_run(["qmix", "--no-board", "--steps", args.steps, *flags], folder)
            last_row, summary = read_metrics(folder)[-1], RunFolder(folder).read_summary()
            results[name] = {
                "training_seconds": round(last_row["wall_seconds"] - summary["first_update_seconds"], 1),
                "episodes_held": last_row["replay_buffer_size"],
                **{key: run[key] for key in ("env_steps", "peak_mb", "saving_share")},
            }
    print(json.dumps(results) if args.json else "\n".join(f"{name}: {row}" for name, row in results.items()))


if __name__ == "__main__":
    main()
