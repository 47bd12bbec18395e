"""Steps per CPU second of the battle simulator on one core, observations and resets included, in random play.

With --smax-python, a Python that has jaxmarl, SMAX is timed in the same way. With --beside, so is another
checkout's simulator, in turns with ours. Choosing actions is never timed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from parl_apps.envs.battle.env import BattleEnv

TARGETS = {"2s3z": 150_000, "27m_vs_30m": 10_000}
TIMES_SMAX = 5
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
    code = f"from simulator_speed import *; print(steps_per_second({map_name!r}, {n_envs}, {seconds}))"
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    command = [sys.executable, "-c", code]
    return float(subprocess.check_output(command, env=environment, cwd=Path(__file__).parent))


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--slots", type=int, default=64, help="battles played side by side")
    parser.add_argument("--seconds", type=float, default=2, help="CPU time for each try")
    parser.add_argument("--smax-python", type=Path, metavar="PATH")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    results = {}
    for map_name, target in TARGETS.items():
        ours, theirs = [], []
        for _ in range(TRIES):
            ours.append(steps_per_second(map_name, args.slots, args.seconds))
            if args.beside:
                theirs.append(steps_per_second_of(args.beside, map_name, args.slots, args.seconds))
        speed = statistics.median(ours)
        figures = {
            "slots": args.slots,
            "steps_per_second": round(speed),
            "target": target,
            "met": speed >= target,
        }
        if args.beside:
            beside = statistics.median(theirs)
            figures |= {"beside": round(beside), "times_beside": round(speed / beside, 2)}
        if args.smax_python:
            smax = smax_steps_per_second(args.smax_python, map_name, args.slots)
            figures |= {
                "smax": round(smax),
                "times_smax": round(speed / smax, 1),
                "smax_met": speed >= TIMES_SMAX * smax,
            }
        results[map_name] = figures
    if args.json:
        print(json.dumps(results))
        return
    for map_name, figures in results.items():
        print(f"{map_name:12}", *(f"{name}={value}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
