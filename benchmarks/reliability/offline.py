"""Learning from Good, Medium and Poor sets whose mean returns are OG-MARL's, and from real battles."""

import argparse
import shutil
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.catalogue import OUTSIDE
from benchmarks.command import side_by_side, watched
from benchmarks.tables import Tables, new_parser, place, run, span

LEVELS = ("good", "medium", "poor")
RETURNS = {"3m": (16.5, 10.0, 4.7), "2s3z": (18.3, 12.6, 6.9), "5m_vs_6m": (16.6, 12.6, 7.5)}
"""On the dataset cards of instadeepai/og-marl."""
PUBLISHED = {"3m": (19.6, 18.9, 14.4), "2s3z": (19.6, 17.4, 12.1), "5m_vs_6m": (18.0, 17.5, 10.7)}
"""The best of any decentralised method in zbzhu99/madiff's table, on the real game."""
PLAYERS = {"3m": (200_000, 4000), "2s3z": (600_000, 10_000), "5m_vs_6m": (1_500_000, 20_000)}
"""The steps of each map's run, and those between the policies that it keeps."""
SETS = {f"{name}-{level}": (name, rank) for name in RETURNS for rank, level in enumerate(LEVELS)}
EPISODES = 10_000
LEAST_EXPLORATION = dict.fromkeys(SETS, 0.05) | {"5m_vs_6m-good": 0.02}
"""With 0.05, no player of 5m_vs_6m returns that much."""


def recorded(folder: Path, name: str) -> Path:
    map_name, rank = SETS[name]
    players, path = folder / "players" / map_name, folder / "data" / f"{name}.npz"
    if not (players / "summary.json").exists():
        shutil.rmtree(players, ignore_errors=True)
        steps, between = PLAYERS[map_name]
        keeping = ["--keep-policies", "--steps", steps, "--test-steps", between, "--test-episodes", 32]
        watched(["qmix", "--env", f"battle:{map_name}", *keeping, "--no-board", "--output", players])
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        level = ["--exploration", LEAST_EXPLORATION[name], "--mean-return", RETURNS[map_name][rank]]
        watched(["record", players, "--episodes", EPISODES, *level, "--output", path])
    return path


def _row(name: str, runs: list[dict[str, Any]]) -> dict[str, object]:
    map_name, rank = SETS.get(name, ("3m", None))
    returns, wins = ([each["final"][key] for each in runs] for key in ("mean_return", "win_rate"))
    return {
        "Map": f"`{map_name}`",
        "Set": "ODIS's real battles" if rank is None else LEVELS[rank].capitalize(),
        "The data's return": f"{runs[0]['data']['mean_return']:.1f}",
        "Learned": f"{median(returns):.1f} ({span(returns, '{:.1f}')})",
        "Wins": f"{median(wins):.0%}",
        "Best published": "" if rank is None else PUBLISHED[map_name][rank],
    }


def measure(args: argparse.Namespace) -> Tables:
    sources = {name: [recorded(args.folder, name)] for name in args.sets}
    sources |= {"real": [args.odis, "--env", "battle:3m"]} if args.odis else {}
    cell = args.folder / "_".join(["runs", *args.flags.split()]).replace("/", "-")
    flags = [*args.flags.split(), "--no-board", "--seed"]
    done = side_by_side(
        {
            cell / name / f"seed-{seed}": ["qmix", "--dataset", *source, *flags, seed]
            for name, source in sources.items()
            for seed in args.seeds
        }
    )
    costs = {
        "The longest run's processor time": f"{max(each['cpu_seconds'] for each in done.values()):.0f} s",
        "Peak memory": f"{max(each['peak_mb'] for each in done.values()) / 1e3:.1f} GB",
    }
    rows = [_row(name, [done[cell / name / f"seed-{seed}"] for seed in args.seeds]) for name in sources]
    return {"offline": rows, "offline-costs": [costs]}


def main() -> None:
    parser = new_parser(__doc__, folder=True)
    parser.add_argument("--odis", type=place, help=OUTSIDE["--odis"])
    parser.add_argument("--sets", nargs="*", choices=list(SETS), default=list(SETS), metavar="SET")
    parser.add_argument("--seeds", nargs="+", type=int, default=[401, 402, 403])
    parser.add_argument("--flags", default="", help="for every run, as in --flags='--offline icq'")
    run(parser, measure)


if __name__ == "__main__":
    main()
