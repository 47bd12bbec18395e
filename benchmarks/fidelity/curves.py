"""Learning curves of the real game and of our runs, and two ways to compare them. Wins are in percent."""

import csv
from collections.abc import Iterable, Sequence
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np

from parl_apps.runs.metrics import read_metrics

COLUMNS = {250_000: "win_0.25M", 500_000: "win_0.5M", 1_000_000: "win_1M", 2_000_000: "win_2M"}
WINDOW = 25_000
"""A run's score at a step is the mean of its tests within this many steps, as the real ones are."""
PYMARL2 = "PyMARL2"
"""QMIX with that project's settings."""
CLEAR_LEAD = 15
"""Methods that are closer than this on the real game have no order to keep."""

Row = dict[str, Any]
Curve = dict[int, float]
"""Wins by step."""


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def real_curves(evidence: Path, map_name: str, method: str) -> list[Curve]:
    """One for each source on game version 4.10. Without any, as for IQL, those on 4.6.2.

    The other methods in more-curves.csv are runs that learning-curves.csv has too, and would count twice.
    """
    if method == PYMARL2:
        file, name, version = "more-curves.csv", "qmix_env=8_adam_td_lambda", "game"
    else:
        file, name, version = "learning-curves.csv", method, "game_version"
    rows = [row for row in _rows(evidence / file) if (row["map"], row["algorithm"]) == (map_name, name)]
    return [
        {step: 100 * float(row[column]) for step, column in COLUMNS.items() if row[column]}
        for row in [row for row in rows if row[version].startswith("4.10")] or rows
    ]


def simulated_curves(folder: Path, map_name: str, method: str) -> list[Curve]:
    """Of each run in a sweep's folder, every `WINDOW` steps as far as it has got."""
    curves = []
    for run in sorted(folder.glob(f"battle-{map_name}/{method}/seed-*")):
        tests = {row["env_steps"]: 100 * row["eval_win_rate"] for row in read_metrics(run)}
        # A run that stopped inside a window has only its earlier, lower half.
        reached = int(max(tests, default=0)) - WINDOW
        curves.append(
            {
                step: float(np.mean([win for at, win in tests.items() if abs(at - step) <= WINDOW]))
                for step in range(0, reached + 1, WINDOW)
            }
        )
    return curves


def wins_at(curves: list[Curve], step: int) -> list[float]:
    return [curve[step] for curve in curves if step in curve]


def median_at(curves: list[Curve], step: int) -> float | None:
    return float(np.median(wins)) if (wins := wins_at(curves, step)) else None


def closeness(
    folder: Path, evidence: Path, cells: Iterable[tuple[str, str]], steps: Sequence[int], allowed: float
) -> list[Row]:
    """Whether the median run is within `allowed` of the real sources' range; None where none got so far."""
    rows = []
    for map_name, method in cells:
        ours, theirs = simulated_curves(folder, map_name, method), real_curves(evidence, map_name, method)
        for step in steps:
            median, real = median_at(ours, step), sorted(wins_at(theirs, step))
            rows.append(
                {
                    "map": map_name,
                    "method": method,
                    "steps": f"{step / 1e6:g}M",
                    "each run": " ".join(f"{win:.1f}" for win in wins_at(ours, step)),
                    "simulated win %": median,
                    "real win %": " to ".join(dict.fromkeys(f"{win:.0f}" for win in real)),
                    "met": None if median is None else real[0] - allowed <= median <= real[-1] + allowed,
                }
            )
    return rows


def orders(
    folder: Path, evidence: Path, maps: Sequence[str], methods: Sequence[str], steps: Sequence[int]
) -> list[Row]:
    """Each pair that the real game sets clearly apart, and whether the same one leads here. A tie misses."""
    rows = []
    for map_name in maps:
        ours = {method: simulated_curves(folder, map_name, method) for method in methods}
        theirs = {method: real_curves(evidence, map_name, method) for method in methods}
        for step, pair in product(steps, combinations(methods, 2)):
            real = {method: float(np.median(wins_at(theirs[method], step))) for method in pair}
            behind, ahead = sorted(pair, key=real.__getitem__)
            if (real_lead := round(real[ahead] - real[behind], 6)) <= CLEAR_LEAD:
                continue
            first, second = median_at(ours[ahead], step), median_at(ours[behind], step)
            lead = None if first is None or second is None else round(first - second, 6)
            rows.append(
                {
                    "map": map_name,
                    "steps": f"{step / 1e6:g}M",
                    "ahead": ahead,
                    "behind": behind,
                    "real lead": real_lead,
                    "simulated lead": lead,
                    "met": None if lead is None else lead > 0,
                }
            )
    return rows
