"""`sweep smac`, watched from outside: each map's time to 90% wins, its memory and its curves.

    python -m benchmarks.speed.every_map FOLDER [--seeds N ...] [--picture FILE] [--json]

The sweep goes on from what FOLDER holds. Its runs take a core each and play in their own processes, so a lone
`qmix --stop-when-solved` is quicker, and takes more memory for its actor and its board.
"""

import argparse
import csv
import json
import math
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.command import family, resident_mb, start
from parl_apps.runs.folder import RunFolder
from parl_apps.runs.metrics import read_metrics

Row = dict[str, Any]


def watch_sweep(folder: Path, seeds: list[str]) -> dict[str, float]:
    """The peak megabytes of each run that trained, by its folder."""
    sweep = start(["sweep", "smac", "--no-board", "--output", folder, "--seeds", *seeds])
    peaks: dict[str, float] = {}
    while sweep.poll() is None:
        for process in family(sweep)[1:]:
            with suppress(psutil.Error):
                for run in (word for word in process.cmdline() if word.startswith(str(folder))):
                    peaks[run] = max(peaks.get(run, 0), resident_mb([process]))
        time.sleep(1)
    if sweep.returncode:
        raise SystemExit(f"the sweep exited with {sweep.returncode}")
    return peaks


def measure(runs: list[RunFolder], peaks: dict[str, float]) -> Row:
    """Over one map's seeds. A run that is never solved counts as endless."""
    summaries = [run.read_summary() for run in runs]
    name, solved = summaries[0]["env"].removeprefix("battle:"), [one["solved_at"] or {} for one in summaries]
    seconds, steps = ([at.get(key, math.inf) for at in solved] for key in ("wall_seconds", "env_steps"))
    wins = [100 * summary["final"]["win_rate"] for summary in summaries]
    return {
        "map": name,
        "median steps": round(median(steps), 0),
        "median seconds": round(median(seconds), 1),
        "most seconds": round(max(seconds), 1),
        "median win %": round(median(wins), 1),
        "least win %": round(min(wins), 1),
        "peak MB": round(max(peaks.get(str(run.path), 0) for run in runs)) or None,
    }


def draw(results: list[tuple[Row, list[RunFolder]]], path: Path) -> None:
    figure = Figure(figsize=(12, 5.4), layout="constrained")
    figure.suptitle("QMIX on SMAC's 23 maps, in the built-in simulator (not StarCraft II)")
    figure.supxlabel("seconds on one core; each title has the median wins and time", fontsize=10)
    *panels, key = figure.subplots(4, 6, sharey=True).flat
    for axes, (row, runs) in zip(panels, results, strict=True):
        axes.axhline(0.9, color="#9aa5b1", linewidth=0.8, linestyle="--")
        for run in runs:
            metrics = read_metrics(run.path)
            seconds = [point["wall_seconds"] for point in metrics]
            axes.plot(seconds, [point["eval_win_rate"] for point in metrics], color="#1f6fb4", linewidth=0.8)
            final = run.read_summary()["final"]["win_rate"]
            axes.plot(seconds[-1], final, "o", color="#e08214", markersize=4, zorder=3)
        took = f"{row['median seconds']:.0f} s" if math.isfinite(row["median seconds"]) else "not confirmed"
        axes.set_title(f"{row['map']}: {row['median win %']:.0f}%, {took}", fontsize=9)
        axes.set(xlim=0, ylim=(-0.05, 1.08))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    key.axis("off")
    names = ["90% wins", "a seed's tests", "256 fresh battles"]
    key.legend(panels[0].lines[:3], names, loc="center", frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--seeds", nargs="+", default=["101", "102"])
    parser.add_argument("--picture", type=Path, help="draw the curves in this file")
    parser.add_argument("--json", action="store_true", help="print JSON in place of CSV")
    args = parser.parse_args()
    peaks, results = watch_sweep(args.folder, args.seeds), []
    for cell in {path.parent for path in args.folder.glob("*/*/seed-*")}:
        runs = [RunFolder(cell / f"seed-{seed}") for seed in args.seeds]
        results.append((measure(runs, peaks), runs))
    results.sort(key=lambda result: result[0]["median seconds"])
    rows = [row for row, _ in results]
    if args.json:
        print(json.dumps(rows))
    else:
        csv.writer(sys.stdout, lineterminator="\n").writerows([rows[0], *(row.values() for row in rows)])
    if args.picture:
        draw(results, args.picture)


if __name__ == "__main__":
    main()
