"""The public wrappers' speed in random play, and the memory of many battles.

Each figure has a process, and they take turns, a short burst each, so that a change in the machine's speed
meets all alike. A speed is the median over the bursts. Resets are timed, and choosing actions is not.
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.record import ROOT
from benchmarks.tables import Tables, new_parser, place, run

IN_BOTH = ("engine", "StarCraft2Env", "PettingZooEnv", "GymnasiumEnv")
TITLES = {
    "engine": "The engine itself, with 256 battles",
    "VectorEnv": "`VectorEnv`, with 256 battles",
    "VectorEnv:threads=2": "The same, with `threads=2`",
    "StarCraft2Env": "`StarCraft2Env`",
    "PettingZooEnv": "`PettingZooEnv`",
    "GymnasiumEnv": "`GymnasiumEnv`, on the paddle game",
}


def _player(checkout: Path, *arguments: str) -> subprocess.Popen:
    command = [sys.executable, str(Path(__file__).with_name("wrappers_player.py")), *arguments]
    environment = {**os.environ, "PYTHONPATH": str(checkout)}
    return subprocess.Popen(
        command, env=environment, cwd=checkout, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _burst(player: subprocess.Popen) -> float:
    print(file=player.stdin, flush=True)
    return float(player.stdout.readline())


def measure(args: argparse.Namespace) -> Tables:
    wanted = {title: (ROOT, name) for name, title in TITLES.items()}
    if args.beside:
        wanted |= {f"{TITLES[name]}, beside": (args.beside, name) for name in IN_BOTH}
    players = {}
    for title, (checkout, name) in wanted.items():
        players[title] = _player(checkout, name, args.map)
        _burst(players[title])
    bursts = [{title: _burst(player) for title, player in players.items()} for _ in range(args.bursts)]
    rows = []
    for title, player in players.items():
        player.communicate()
        speed = statistics.median(burst[title] for burst in bursts)
        rows.append({"Interface": title, "Steps a second": f"{round(speed, -3):,.0f}"})
    n_battles, megabytes = map(float, _player(ROOT, "memory", args.map).communicate()[0].split())
    memory = {"Battles in one `VectorEnv`": f"{n_battles:,.0f}", "The process's peak": f"{megabytes:.0f} MB"}
    return {"wrappers": rows, "many-battles": [memory]}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--beside", type=place, metavar="CHECKOUT", help="also time what it has of these")
    parser.add_argument("--map", default="2s3z")
    parser.add_argument("--bursts", type=int, default=25)
    parser.set_defaults(seed=0)
    run(parser, measure)


if __name__ == "__main__":
    main()
