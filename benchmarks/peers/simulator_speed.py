"""Steps per CPU second of the battle simulator on one core, observations and resets included, in random play.

With --jaxmarl-python, SMAX is timed in the same way. With --beside, so is another checkout's simulator, in
turns with ours. Choosing actions is never timed.
"""

import argparse
import inspect
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.catalogue import OUTSIDE
from benchmarks.tables import Tables, new_parser, place, run
from parl_apps.envs.battle.env import BattleEnv

_IMPORTS = "import time, numpy as np; from parl_apps.envs.battle.env import BattleEnv"
TRIES = 5
SMAX_CALLS = 100
"""As long as a SMAX battle may last, so that it covers every phase of one."""


def steps_per_second(map_name: str, n_envs: int, seconds: float) -> float:
    env, rng = BattleEnv(map_name, n_envs), np.random.default_rng(0)
    step = env.reset(np.ones(n_envs, bool), np.arange(n_envs, dtype=np.uint64))
    spent, calls = 0.0, 0
    while spent < seconds:
        action_EN = (rng.random(step.mask_ENA.shape, np.float32) + step.mask_ENA).argmax(2)
        seed_E = rng.integers(2**63, size=n_envs, dtype=np.uint64)
        started = time.process_time()
        step = env.step(action_EN)
        done_E = step.done_E
        if done_E.any():
            step = env.reset(done_E, seed_E)
        spent += time.process_time() - started
        calls += 1
    return calls * n_envs / spent


def steps_per_second_of(checkout: Path, map_name: str, n_envs: int, seconds: float) -> float:
    call = f"print(steps_per_second({map_name!r}, {n_envs}, {seconds}))"
    code = "\n".join([_IMPORTS, inspect.getsource(steps_per_second), call])
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    command = [sys.executable, "-c", code]
    return float(subprocess.check_output(command, env=environment, cwd=checkout))


def smax_steps_per_second(python: Path, map_name: str, n_envs: int) -> float:
    command = [
        python,
        Path(__file__).with_name("simulator_speed_smax.py"),
        map_name,
        str(n_envs),
        str(SMAX_CALLS),
    ]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(output.split()[-1])


def _row(map_name: str, args: argparse.Namespace) -> dict[str, str]:
    ours, theirs = [], []
    for _ in range(TRIES):
        ours.append(steps_per_second(map_name, args.slots, args.seconds))
        if args.beside:
            theirs.append(steps_per_second_of(args.beside, map_name, args.slots, args.seconds))
    speed = statistics.median(ours)
    row = {"Map": f"`{map_name}`", "Steps a second": f"{round(speed, -2):,.0f}"}
    if args.beside:
        row["Against the other checkout"] = f"{speed / statistics.median(theirs):.2f}x"
    if args.jaxmarl_python:
        row["Against SMAX"] = (
            f"{speed / smax_steps_per_second(args.jaxmarl_python, map_name, args.slots):.1f}x"
        )
    return row


def measure(args: argparse.Namespace) -> Tables:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    rows = [_row(name, args) for name in args.maps]
    os.sched_setaffinity(0, cores)
    return {"simulator-speed": rows}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--maps", nargs="+", default=["2s3z", "27m_vs_30m"], metavar="MAP")
    parser.add_argument("--slots", type=int, default=64, help="battles played side by side")
    parser.add_argument("--seconds", type=float, default=2, help="CPU time for each try")
    parser.add_argument("--jaxmarl-python", type=place, help=OUTSIDE["--jaxmarl-python"])
    parser.add_argument("--beside", type=place, metavar="CHECKOUT")
    parser.set_defaults(seed=0)
    run(parser, measure)


if __name__ == "__main__":
    main()
