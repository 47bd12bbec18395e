"""Whole default runs, by turns with those of another checkout: wall time, peak memory and final score.

    python -m benchmarks.speed.whole_runs [COMMAND ...] [--beside CHECKOUT] [--seeds N ...]

Use a quiet machine, and run each task once beforehand, in both checkouts, so that Numba's caches are warm.
"""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

from benchmarks.command import timed_run


def measure(command: str, seed: int, checkout: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, environment = Path(scratch) / "run", {**os.environ, "PYTHONPATH": str(checkout)}
        run = timed_run([*command.split(), "--seed", seed], folder, cwd=checkout, env=environment)
        summary = json.loads((folder / "summary.json").read_bytes())
    scores = {which: summary[which][summary["headline"]] for which in ("final", "last")}
    return {"seconds": run["command_seconds"], "peak_mb": run["peak_mb"], **scores}


def _told(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in figures.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commands", nargs="*", default=["qmix", "ppo", "dqn", "ddpg"], metavar="COMMAND")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--seeds", nargs="+", type=int, default=[301, 302, 303])
    args = parser.parse_args()
    checkouts = {"ours": Path(__file__).resolve().parents[2]}
    checkouts |= {"beside": args.beside.resolve()} if args.beside else {}
    for command in args.commands:
        runs: dict[str, list[dict[str, float]]] = {name: [] for name in checkouts}
        for seed in args.seeds:  # by turns, so that a machine's drift falls on all alike
            for name, checkout in checkouts.items():
                runs[name].append(measure(command, seed, checkout))
                print(f"  {command}, seed {seed}, {name}: {_told(runs[name][-1])}", flush=True)
        for name, done in runs.items():
            medians = {key: statistics.median(run[key] for run in done) for key in done[0]}
            print(f"{command}, median, {name}: {_told(medians)}", flush=True)


if __name__ == "__main__":
    main()
