"""The public wrappers' speed in random play, and the memory of many battles. It takes about a minute.

python -m benchmarks.speed.wrappers [--beside CHECKOUT] [--map 2s3z] [--cpu-time]

Each figure has a process, and they take turns, a short burst each, so that a change in the machine's speed
meets all alike. A speed is the median over the bursts. Resets are timed, and choosing actions is not.
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
IN_BOTH = ("engine", "StarCraft2Env", "PettingZooEnv", "GymnasiumEnv")
OURS = ("VectorEnv", "VectorEnv:copy=False", "VectorEnv:threads=2")
RATIOS = [("VectorEnv", "engine"), ("VectorEnv:threads=2", "VectorEnv"), ("VectorEnv:threads=2", "engine")]


def _player(checkout: Path, *arguments: str) -> subprocess.Popen:
    command = [sys.executable, str(Path(__file__).with_name("wrappers_player.py")), *arguments]
    environment = {**os.environ, "PYTHONPATH": str(checkout)}
    return subprocess.Popen(
        command, env=environment, cwd=checkout, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _burst(player: subprocess.Popen) -> float:
    print(file=player.stdin, flush=True)
    return float(player.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="Also time what it has of these.")
    parser.add_argument("--map", default="2s3z")
    parser.add_argument("--bursts", type=int, default=25)
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="For a busy machine: count CPU time, and leave out the figure for two threads.",
    )
    args = parser.parse_args()
    wanted = {name: (CHECKOUT, name) for name in IN_BOTH + OURS}
    if args.cpu_time:
        del wanted["VectorEnv:threads=2"]
    if args.beside:
        wanted |= {f"{name} beside": (args.beside.resolve(), name) for name in IN_BOTH}
    players = {}
    for label, (checkout, name) in wanted.items():
        players[label] = _player(checkout, name, args.map, "thread_time" if args.cpu_time else "perf_counter")
        _burst(players[label])
    bursts = [{name: _burst(player) for name, player in players.items()} for _ in range(args.bursts)]
    for name, player in players.items():
        player.communicate()
        print(f"{name:24}{statistics.median(burst[name] for burst in bursts):12,.0f} steps a second")
    for a, b in RATIOS + [(name, f"{name} beside") for name in IN_BOTH]:
        if a in players and b in players:
            print(f"{a} / {b}: {statistics.median(burst[a] / burst[b] for burst in bursts):.2f}")
    print(_player(CHECKOUT, "memory", args.map, "perf_counter").communicate()[0], end="")


if __name__ == "__main__":
    main()
