"""Whether QMIX and VDN, with PyMARL's settings, learn the simulator's battles as fast as the real game's.

Trains into --runs, or goes on with what is there, and then compares every run in that folder with the
real learning curves of game version 4.10. Exits with 1 if a point is missed.
"""

import argparse
import csv
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.fidelity import add_evidence_flag, table
from parl_apps import api
from parl_apps.envs.contract import Array
from parl_apps.runs.metrics import read_metrics

MAPS = ("2s3z", "5m_vs_6m", "2s_vs_1sc", "2c_vs_64zg")
COLOURS = {"QMIX": "tab:blue", "VDN": "tab:orange"}
COLUMNS = {250_000: "win_0.25M", 500_000: "win_0.5M", 1_000_000: "win_1M"}
WINDOW = 25_000
"""A run's score at a step is the mean of its tests within this many steps, as the real ones are."""
MAX_POINTS_OUTSIDE = 15

Row = dict[str, Any]


def train(folder: Path, map_name: str, algorithm: str, seed: int, steps: int) -> None:
    run, total = folder / f"{map_name}-{algorithm}-{seed}", steps + WINDOW
    if not run.exists():
        settings = {"env": f"battle:{map_name}", "mixer": algorithm.lower(), "seed": seed, "steps": total}
        api.train("qmix", config="qmix-pymarl", output=run, actors=0, **settings)
    elif not (run / "summary.json").exists() or read_metrics(run)[-1]["env_steps"] < total:
        api.resume(run, steps=total)


def real_wins(evidence: Path, map_name: str, algorithm: str) -> Array:
    """In percent: a row for each source, and a column for each of `COLUMNS`."""
    with (evidence / "learning-curves.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["game_version"].startswith("4.10")]
    chosen = [row for row in rows if (row["map"], row["algorithm"]) == (map_name, algorithm)]
    return 100 * np.array([[float(row[column]) for column in COLUMNS.values()] for row in chosen])


def simulated_wins(folder: Path, map_name: str, algorithm: str, step: int) -> list[float]:
    """In percent, of each run that has got that far."""
    wins = []
    for run in sorted(folder.glob(f"{map_name}-{algorithm}-*")):
        rows = read_metrics(run)
        if rows and rows[-1]["env_steps"] >= step:
            near = [row["eval_win_rate"] for row in rows if abs(row["env_steps"] - step) <= WINDOW]
            wins.append(100 * float(np.mean(near)))
    return wins


def compare(folder: Path, evidence: Path) -> list[Row]:
    rows = []
    for map_name, algorithm in product(MAPS, COLOURS):
        for step, real in zip(COLUMNS, real_wins(evidence, map_name, algorithm).T, strict=True):
            if wins := simulated_wins(folder, map_name, algorithm, step):
                median = float(np.median(wins))
                rows.append(
                    {
                        "map": map_name,
                        "algorithm": algorithm,
                        "steps": f"{step / 1e6:g}M",
                        "runs": len(wins),
                        "simulated win %": median,
                        "real win %": " to ".join(dict.fromkeys(f"{win:.0f}" for win in sorted(real))),
                        "met": bool(
                            abs(median - np.clip(median, min(real), max(real))) <= MAX_POINTS_OUTSIDE
                        ),
                    }
                )
    return rows


def plot(folder: Path, evidence: Path, path: Path) -> None:
    figure = Figure(figsize=(10, 2.9), layout="constrained")
    all_axes = figure.subplots(1, len(MAPS), sharey=True)
    for axes, map_name in zip(all_axes, MAPS, strict=True):
        for algorithm, colour in COLOURS.items():
            for real in real_wins(evidence, map_name, algorithm):
                millions = np.array([0, *COLUMNS]) / 1e6
                axes.plot(millions, [0, *real], "o:", color=colour, label=f"{algorithm}, StarCraft II")
            steps = range(0, max(COLUMNS) + 1, WINDOW)
            wins = [simulated_wins(folder, map_name, algorithm, step) for step in steps]
            medians = [np.median(each) if each else np.nan for each in wins]
            axes.plot(np.array(steps) / 1e6, medians, color=colour, label=f"{algorithm}, simulator")
        axes.set(title=map_name, xlabel="million steps", ylim=(-3, 103))
    all_axes[0].set_ylabel("test wins, %")
    lines = {line.get_label(): line for line in all_axes[0].lines}
    figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, required=True, help="the folder of runs, and of the plot")
    parser.add_argument(
        "--maps", nargs="*", choices=MAPS, default=MAPS, help="to train on; none only compares"
    )
    parser.add_argument("--algorithms", nargs="+", choices=list(COLOURS), default=list(COLOURS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int, choices=list(COLUMNS), default=max(COLUMNS))
    add_evidence_flag(parser)
    args = parser.parse_args()
    args.runs.mkdir(parents=True, exist_ok=True)
    for seed, map_name, algorithm in product(args.seeds, args.maps, args.algorithms):
        train(args.runs, map_name, algorithm, seed, args.steps)
    if not (rows := compare(args.runs, args.evidence)):
        parser.error(f"{args.runs} holds no run of {min(COLUMNS):,} steps")
    plot(args.runs, args.evidence, args.runs / "learning-pace.png")
    print(table(rows))
    raise SystemExit(not all(row["met"] for row in rows))


if __name__ == "__main__":
    main()
