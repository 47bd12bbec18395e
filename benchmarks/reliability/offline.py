"""Learning from Good, Medium and Poor sets whose mean returns are OG-MARL's, and from real battles.

    python -m benchmarks.reliability.offline FOLDER [--real FILE] [--sets 3m-poor ...] [--seeds N ...]

FOLDER keeps the players, the sets and the runs, so the command goes on where it stopped. FILE is ODIS's 3m
medium set. Flags that it does not know, such as --offline icq, are passed to each run.
"""

import argparse
import json
import os
import shutil
import statistics
from pathlib import Path
from typing import Any

from benchmarks.command import start, timed_run

LEVELS = ("good", "medium", "poor")
RETURNS = {"3m": (16.5, 10.0, 4.7), "2s3z": (18.3, 12.6, 6.9), "5m_vs_6m": (16.6, 12.6, 7.5)}
"""On the dataset cards of instadeepai/og-marl."""
PUBLISHED = {"3m": (19.6, 18.9, 14.4), "2s3z": (19.6, 17.4, 12.1), "5m_vs_6m": (18.0, 17.5, 10.7)}
"""The best of any decentralised method in zbzhu99/madiff's table, on the real game."""
PLAYERS = {"3m": (200_000, 4000), "2s3z": (600_000, 10_000), "5m_vs_6m": (1_500_000, 20_000)}
"""The steps of each map's run, and those between the policies that it keeps."""
SETS = {f"{name}-{level}": (name, place) for name in RETURNS for place, level in enumerate(LEVELS)}
EPISODES = 10_000
LEAST_EXPLORATION = dict.fromkeys(SETS, 0.05) | {"5m_vs_6m-good": 0.02}
"""With 0.05, no player of 5m_vs_6m returns that much."""


def _run(*arguments: object) -> None:
    if status := start(arguments).wait():
        raise SystemExit(f"{arguments} exited with {status}")


def recorded(folder: Path, name: str) -> Path:
    map_name, place = SETS[name]
    players, path = folder / "players" / map_name, folder / "data" / f"{name}.npz"
    if not (players / "summary.json").exists():
        shutil.rmtree(players, ignore_errors=True)
        steps, between = PLAYERS[map_name]
        keeping = ["--keep-policies", "--steps", steps, "--test-steps", between, "--test-episodes", 32]
        _run("qmix", "--env", f"battle:{map_name}", *keeping, "--no-board", "--output", players)
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        level = ["--exploration", LEAST_EXPLORATION[name], "--mean-return", RETURNS[map_name][place]]
        _run("record", players, "--episodes", EPISODES, *level, "--output", path)
    return path


def _cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def learned(run: Path, arguments: list[object]) -> dict[str, Any]:
    if not (figures := run / "benchmark.json").exists():
        shutil.rmtree(run, ignore_errors=True)
        began = _cpu_seconds()
        timed = timed_run(["qmix", *arguments], run)
        data_return = json.loads((run / "summary.json").read_bytes())["data"]["mean_return"]
        found = {"data": data_return, "cpu_seconds": _cpu_seconds() - began, **timed, **timed["final"]}
        figures.write_text(json.dumps(found))
    return json.loads(figures.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--real", type=Path, metavar="FILE")
    parser.add_argument("--sets", nargs="*", choices=list(SETS), default=list(SETS), metavar="SET")
    parser.add_argument("--seeds", nargs="+", type=int, default=[401, 402, 403])
    args, flags = parser.parse_known_args()
    print("| Set | Data | Return (range) | Wins | Published | Seconds | CPU seconds | Peak MB |", flush=True)
    for name in ["real"] * bool(args.real) + args.sets:
        source = [args.real, "--env", "battle:3m"] if name == "real" else [recorded(args.folder, name)]
        cell = args.folder / ("_".join(["runs", *flags]).replace("/", "-")) / name
        arguments = ["--dataset", *source, *flags, "--seed"]
        runs = [learned(cell / f"seed-{seed}", [*arguments, seed]) for seed in args.seeds]
        data, returns, wins, *costs = (
            [run[key] for run in runs]
            for key in ("data", "mean_return", "win_rate", "command_seconds", "cpu_seconds", "peak_mb")
        )
        cells = [
            f"{data[0]:.1f}",
            f"{statistics.median(returns):.1f} ({min(returns):.1f} to {max(returns):.1f})",
            f"{statistics.median(wins):.0%}",
            "" if name == "real" else PUBLISHED[SETS[name][0]][SETS[name][1]],
            *(round(max(cost)) for cost in costs),
        ]
        print("|", " | ".join(map(str, [name, *cells])), "|", flush=True)


if __name__ == "__main__":
    main()
