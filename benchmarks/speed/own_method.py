"""What a user's own classes cost: a whole run's wall time for each replayed transition, on 2s3z.

    python -m benchmarks.speed.own_method [--beside CHECKOUT] [--seeds N ...] [--json]

CHECKOUT is another release, whose stock tasks then run beside ours and give the unit of cost. Use a quiet
machine, and run each task once beforehand, in both, so that Numba's caches are warm.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.command import timed_run

QMIX = "qmix --env battle:2s3z --steps 6e5 --rnn-hidden-dim 64 --mixing-embed-dim 32 --hypernet-embed-dim 64"
STOCK = {"qmix": QMIX, "dqn": "dqn --steps 5e5", "ddpg": "ddpg --steps 2e5"}
OWN = {
    "own mixer": f"{QMIX} --mixer examples.own_mixer:AttentionMixer",
    "own network and loss": (
        f"{QMIX} --model examples.own_network:DeeperAgent --algorithm examples.own_loss:OptimisticQMIX"
    ),
}


def measure(command: str, seed: int, checkout: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, environment = Path(scratch) / "run", {**os.environ, "PYTHONPATH": str(checkout)}
        run = timed_run([*command.split(), "--seed", seed], folder, cwd=checkout, env=environment)
        summary = json.loads((folder / "summary.json").read_bytes())
    return {
        "microseconds": 1e6 * run["command_seconds"] / summary["replayed_transitions"],
        "peak_mb": run["peak_mb"],
        "score": run["final"][summary["headline"]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102, 103])
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    jobs = {}
    for name, command in (STOCK | OWN).items():
        if args.beside and name in STOCK:
            jobs[f"{name}, beside"] = command, args.beside.resolve()
        jobs[name] = command, Path(__file__).resolve().parents[2]
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in jobs}
    for seed in args.seeds:  # by turns, so that a machine's drift falls on all alike
        for name, (command, checkout) in jobs.items():
            runs[name].append(measure(command, seed, checkout))
            print(name, runs[name][-1], file=sys.stderr, flush=True)
    medians = {
        name: {key: statistics.median(run[key] for run in done) for key in done[0]}
        for name, done in runs.items()
    }
    for name, median in medians.items():
        unit = ("qmix" if name in OWN else name.partition(",")[0]) + (", beside" if args.beside else "")
        median["cost"] = median["microseconds"] / medians[unit]["microseconds"]
    lines = (f"{name}: " + ", ".join(f"{k} {v:.4g}" for k, v in row.items()) for name, row in medians.items())
    print(json.dumps({"medians": medians, "runs": runs}) if args.json else "\n".join(lines))


if __name__ == "__main__":
    main()
