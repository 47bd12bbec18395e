"""One update of each task, with its preset: stock, through a user's classes, and in another checkout.

python -m benchmarks.speed.updates [--beside CHECKOUT] [--threads N] [TASK:GAME ...]

Every learner replays the same episodes of random play. They take turns, a short burst each, so that a change
in the machine's speed meets all alike. A time is the median over the bursts, and takes in the sampling.
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

CASES = ("qmix:battle:3m", "qmix:battle:2s3z", "qmix:battle:MMM2", "qmix:battle:27m_vs_30m")
CHECKOUT = Path(__file__).resolve().parents[2]
VARIANTS = ("stock", "subclass", "copy")


def _learner(checkout: Path, case: str, variant: str, threads: int) -> subprocess.Popen:
    environment = {**os.environ, "PYTHONPATH": str(checkout), "PARL_APPS_THREADS": str(threads)}
    command = [sys.executable, str(Path(__file__).with_name("updates_learner.py")), case, variant]
    return subprocess.Popen(
        command, env=environment, cwd=checkout, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _burst(learner: subprocess.Popen) -> float:
    print(file=learner.stdin, flush=True)
    return float(learner.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="TASK:GAME")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="Also time its stock update.")
    parser.add_argument("--variants", nargs="+", default=VARIANTS, choices=[*VARIANTS, "layers"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--bursts", type=int, default=25)
    args = parser.parse_args()
    for case in args.cases:
        variants = args.variants if case.startswith("qmix") else ["stock"]
        learners = {variant: _learner(CHECKOUT, case, variant, args.threads) for variant in variants}
        if args.beside:
            learners["beside"] = _learner(args.beside.resolve(), case, "stock", args.threads)
        for learner in learners.values():
            _burst(learner)
        bursts = [{name: _burst(learner) for name, learner in learners.items()} for _ in range(args.bursts)]
        for learner in learners.values():
            learner.communicate()
        times = (f"{name} {1e3 * statistics.median(b[name] for b in bursts):.2f} ms" for name in learners)
        pairs = [(name, "stock") for name in variants[1:]] + [("stock", "beside")] * bool(args.beside)
        ratios = (f"{a}/{b} {statistics.median(t[a] / t[b] for t in bursts):.3f}" for a, b in pairs)
        print(f"{case}: {', '.join(times)}; {', '.join(ratios)}", flush=True)


if __name__ == "__main__":
    main()
