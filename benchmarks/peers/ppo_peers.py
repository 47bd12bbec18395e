"""PPO beside other libraries' on the same cores, one run at a time.

Stable-Baselines3: seconds from launch to solving a Gymnasium game. JaxMARL: MAPPO's steps a second on 2s3z,
each in its own simulator, with JaxMARL's widths and epochs. A peer whose Python is not given is left out.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.command import timed_run
from parl_apps.runs.metrics import read_metrics

HERE = Path(__file__).parent
GAMES = ("CartPole-v1", "LunarLander-v3")
N_GAMES, ROUND_STEPS, N_ROUNDS = 64, 128, 6
LIKE_JAXMARL = (
    "ppo --env battle:2s3z --recurrent --hidden-sizes 128 128 --agent-specific-state --optimizer adam "
    f"--lr 2e-3 --epochs 4 --minibatches 4 --envs-per-actor {N_GAMES} --round-steps {ROUND_STEPS} "
    f"--chunk-length {ROUND_STEPS} --steps {N_ROUNDS * N_GAMES * ROUND_STEPS} "
    f"--test-steps {N_GAMES * ROUND_STEPS} --test-episodes 1 --final-episodes 1"
)


def _last_number(*command: object) -> float:
    printed = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(printed.split()[-1])


def beside_sb3(python: Path, game: str, seeds: list[int], patience: float, folder: Path) -> dict[str, Any]:
    """A run of theirs that is given up counts as solved then, which favours it."""
    ours, theirs = [], []
    for seed in seeds:
        command = ["ppo", "--env", f"gym:{game}", "--stop-when-solved", "--seed", seed]
        ours.append(timed_run(command, folder / f"{game}-{seed}"))
        launched, most = time.time(), patience * (ours[-1]["solved_seconds"] or math.inf)
        solved = _last_number(python, HERE / "ppo_peers_sb3.py", game, seed, launched + most)
        theirs.append(round(min(solved - launched, most), 1))
        print(game, ours[-1], theirs[-1], file=sys.stderr, flush=True)
    share = statistics.median(run["solved_seconds"] or math.inf for run in ours) / statistics.median(theirs)
    return {"ours": ours, "sb3_seconds": theirs, "share_of_its_time": share, "met": share <= 0.5}


def beside_jaxmarl(python: Path, checkout: Path, folder: Path) -> dict[str, Any]:
    """Neither side's first round counts, since it compiles."""
    timed_run(LIKE_JAXMARL.split(), folder / "mappo")
    first, *_, last = [row for row in read_metrics(folder / "mappo") if row.get("train_loss") is not None]
    ours = (last["env_steps"] - first["env_steps"]) / (last["wall_seconds"] - first["wall_seconds"])
    theirs = _last_number(python, HERE / "ppo_peers_jaxmarl.py", checkout, N_GAMES, ROUND_STEPS, N_ROUNDS)
    return {"steps_a_second": ours, "jaxmarl": theirs, "times": ours / theirs, "met": ours >= 2 * theirs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sb3-python", type=Path, help="a Python with stable-baselines3 and Box2D")
    parser.add_argument("--games", nargs="+", choices=GAMES, default=GAMES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[104, 105, 106])
    parser.add_argument(
        "--patience", type=float, default=4, help="give up on Stable-Baselines3 after so many times our time"
    )
    parser.add_argument(
        "--jaxmarl", nargs=2, type=Path, metavar=("PYTHON", "CHECKOUT"), help="its baselines are not on PyPI"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()
    if not (args.sb3_python or args.jaxmarl):
        parser.error("give --sb3-python, --jaxmarl or both")
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        for game in args.games if args.sb3_python else ():
            results[game] = beside_sb3(args.sb3_python, game, args.seeds, args.patience, Path(scratch))
        if args.jaxmarl:
            results["mappo"] = beside_jaxmarl(args.jaxmarl[0], args.jaxmarl[1], Path(scratch))
    print(json.dumps(results, indent=None if args.json else 2))


if __name__ == "__main__":
    main()
