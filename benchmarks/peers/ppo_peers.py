"""MAPPO on 2s3z beside JaxMARL's, each in its own simulator, with JaxMARL's widths and epochs."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from benchmarks.catalogue import OUTSIDE
from benchmarks.command import timed_run
from benchmarks.tables import Tables, new_parser, place, run
from parl_apps.runs.metrics import read_metrics

N_GAMES, ROUND_STEPS, N_ROUNDS = 64, 128, 6
LIKE_JAXMARL = (
    "ppo --env battle:2s3z --recurrent --hidden-sizes 128 128 --agent-specific-state --optimizer adam "
    f"--lr 2e-3 --epochs 4 --minibatches 4 --envs-per-actor {N_GAMES} --round-steps {ROUND_STEPS} "
    f"--chunk-length {ROUND_STEPS} --steps {N_ROUNDS * N_GAMES * ROUND_STEPS} "
    f"--test-steps {N_GAMES * ROUND_STEPS} --test-episodes 1 --final-episodes 1"
)


def measure(args: argparse.Namespace) -> Tables:
    """Neither side's first round counts, since it compiles."""
    with tempfile.TemporaryDirectory() as scratch:
        timed_run([*LIKE_JAXMARL.split(), "--seed", args.seed], folder := Path(scratch, "run"))
        first, *_, last = [row for row in read_metrics(folder) if row.get("train_loss") is not None]
    ours = (last["env_steps"] - first["env_steps"]) / (last["wall_seconds"] - first["wall_seconds"])
    peer = [args.jaxmarl_python, Path(__file__).with_name("ppo_peers_jaxmarl.py"), args.jaxmarl_checkout]
    printed = subprocess.check_output(list(map(str, [*peer, N_GAMES, ROUND_STEPS, N_ROUNDS])))
    speeds = {"Ours": ours, "JaxMARL's": float(printed.split()[-1])}
    rows = [{"MAPPO": name, "Steps a second": f"{round(each, -2):,.0f}"} for name, each in speeds.items()]
    return {"mappo-speed": rows}


def main() -> None:
    parser = new_parser(__doc__)
    for flag in ("--jaxmarl-python", "--jaxmarl-checkout"):
        parser.add_argument(flag, type=place, required=True, help=OUTSIDE[flag])
    parser.add_argument("--seed", type=int, default=104)
    run(parser, measure)


if __name__ == "__main__":
    main()
