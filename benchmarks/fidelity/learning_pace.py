"""Whether QMIX and VDN, with PyMARL's settings, learn the simulator's battles as fast as the real game's.

Trains into --runs, or goes on with what is there, and then compares every run in that folder with the
real learning curves of game version 4.10. Exits with 1 if a point is missed, or was not run.
"""

import argparse
import csv
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.fidelity.compare import add_evidence_flag, table
from parl_apps import api
from parl_apps.envs.battle.battles import RULES_VERSION
from parl_apps.envs.contract import Array
from parl_apps.runs.folder import read_config
from parl_apps.runs.metrics import read_metrics

MAPS = ("2s3z", "5m_vs_6m", "2s_vs_1sc", "2c_vs_64zg")
COLOURS = {"QMIX": "tab:blue", "VDN": "tab:orange"}
COLUMNS = {250_000: "win_0.25M", 500_000: "win_0.5M", 1_000_000: "win_1M"}
WINDOW = 25_000
"""A run's score at a step is the mean of its tests within this many steps, as the real ones are."""
MAX_POINTS_OUTSIDE = 15

Row = dict[str, Any]
Curve = dict[int, float]
"""A run's wins in percent, by step."""


def train(folder: Path, map_name: str, algorithm: str, seed: int, steps: int) -> None:
    run, total = folder / f"{map_name}-{algorithm}-{seed}", steps + WINDOW
    if not run.exists():
        settings = {"env": f"battle:{map_name}", "mixer": algorithm.lower(), "seed": seed, "steps": total}
        api.train("qmix", config="qmix-pymarl", output=run, actors=0, **settings)
    elif not (run / "summary.json").exists() or read_metrics(run)[-1]["env_steps"] < total:
        api.resume(run, steps=total)


def under_other_rules(folder: Path) -> list[str]:
    """The runs there that say nothing of today's simulator, since any part of them was played in another."""
    rules = {
        path.parent.name: read_config(path)[1].get("facts", {}).get("battle_rules", ())
        for path in folder.glob("*/config.yaml")
    }
    return sorted(name for name, versions in rules.items() if set(map(int, versions)) != {RULES_VERSION})


def real_wins(evidence: Path, map_name: str, algorithm: str) -> Array:
    """In percent: a row for each source, and a column for each of `COLUMNS`."""
    with (evidence / "learning-curves.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["game_version"].startswith("4.10")]
    chosen = [row for row in rows if (row["map"], row["algorithm"]) == (map_name, algorithm)]
    return 100 * np.array([[float(row[column]) for column in COLUMNS.values()] for row in chosen])


def simulated_wins(folder: Path, map_name: str, algorithm: str) -> list[Curve]:
    """Of each run, every `WINDOW` steps as far as it has got."""
    curves = []
    for run in sorted(folder.glob(f"{map_name}-{algorithm}-*")):
        tests = {row["env_steps"]: 100 * row["eval_win_rate"] for row in read_metrics(run)}
        # A run that stopped inside a window has only its earlier, lower half.
        reached = min(max(COLUMNS), int(max(tests, default=0)) - WINDOW)
        curves.append(
            {
                step: float(np.mean([win for at, win in tests.items() if abs(at - step) <= WINDOW]))
                for step in range(0, reached + 1, WINDOW)
            }
        )
    return curves


def wins_at(curves: list[Curve], step: int) -> list[float]:
    return [curve[step] for curve in curves if step in curve]


def compare(folder: Path, evidence: Path) -> list[Row]:
    rows = []
    for map_name, algorithm in product(MAPS, COLOURS):
        curves = simulated_wins(folder, map_name, algorithm)
        for step, real in zip(COLUMNS, real_wins(evidence, map_name, algorithm).T, strict=True):
            if wins := wins_at(curves, step):
                median = float(np.median(wins))
                rows.append(
                    {
                        "map": map_name,
                        "algorithm": algorithm,
                        "steps": f"{step / 1e6:g}M",
                        "each run": " ".join(f"{win:.1f}" for win in wins),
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
            curves = simulated_wins(folder, map_name, algorithm)
            for curve in curves:
                axes.plot(np.array(list(curve)) / 1e6, list(curve.values()), color=colour, lw=0.7, alpha=0.4)
            steps = list(max(curves, key=len, default={}))
            medians = [np.median(wins_at(curves, step)) for step in steps]
            axes.plot(np.array(steps) / 1e6, medians, color=colour, label=f"{algorithm}, simulator")
        axes.set(title=map_name, xlabel="million steps", ylim=(-3, 103))
    all_axes[0].set_ylabel("test wins, %")
    handles, labels = all_axes[0].get_legend_handles_labels()
    lines = dict(zip(labels, handles, strict=True))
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
    if stale := under_other_rules(args.runs):
        parser.error(f"{args.runs} holds runs under other rules than version {RULES_VERSION}: {stale[0]}")
    for seed, map_name, algorithm in product(args.seeds, args.maps, args.algorithms):
        train(args.runs, map_name, algorithm, seed, args.steps)
    if not (rows := compare(args.runs, args.evidence)):
        parser.error(f"{args.runs} holds no run of {min(COLUMNS):,} steps")
    plot(args.runs, args.evidence, args.runs / "learning-pace.png")
    print(table(rows))
    n_met, n_points = sum(row["met"] for row in rows), len(MAPS) * len(COLOURS) * len(COLUMNS)
    print(f"\n{n_met} of {n_points} points are met, and {n_points - len(rows)} were not run")
    raise SystemExit(n_met < n_points)


if __name__ == "__main__":
    main()
