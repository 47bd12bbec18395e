"""One update of each task, with its preset: stock, through a user's classes, and in another checkout.

Every learner replays the same episodes of random play. They take turns, a short burst each, so that a change
in the machine's speed meets all alike. A time is the median over the bursts, and takes in the sampling.
"""

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.record import ROOT
from benchmarks.tables import Tables, new_parser, place, run

CASES = ("qmix:battle:3m", "qmix:battle:2s3z", "qmix:battle:MMM2", "qmix:battle:27m_vs_30m")
VARIANTS = ("subclass", "copy")
RATIOS = {
    "subclass": "Through a subclass",
    "copy": "Through a copy",
    "layers": "A layer at a time",
    "beside": "In the other checkout",
}


def _learner(checkout: Path, case: str, variant: str, threads: int) -> subprocess.Popen:
    environment = {**os.environ, "PYTHONPATH": str(checkout), "PARL_APPS_THREADS": str(threads)}
    command = [sys.executable, str(Path(__file__).with_name("updates_learner.py")), case, variant]
    return subprocess.Popen(
        command, env=environment, cwd=checkout, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _burst(learner: subprocess.Popen) -> float:
    print(file=learner.stdin, flush=True)
    return float(learner.stdout.readline())


def _row(case: str, args: argparse.Namespace) -> dict[str, str]:
    variants = args.variants if case.startswith("qmix") else []
    learners = {variant: _learner(ROOT, case, variant, 1) for variant in ["stock", *variants]}
    learners["two"] = _learner(ROOT, case, "stock", 2)
    if args.beside:
        learners["beside"] = _learner(args.beside, case, "stock", 1)
    for learner in learners.values():
        _burst(learner)
    bursts = [{name: _burst(learner) for name, learner in learners.items()} for _ in range(args.bursts)]
    for learner in learners.values():
        learner.communicate()
    row = {"Game": f"`{case.removeprefix('qmix:battle:')}`"}
    for name, title in (("stock", "Stock, on one thread"), ("two", "On two")):
        row[title] = f"{1e3 * statistics.median(burst[name] for burst in bursts):.1f} ms"
    for name in (name for name in RATIOS if name in learners):
        row[RATIOS[name]] = f"{statistics.median(burst[name] / burst['stock'] for burst in bursts):.2f}x"
    return row


def measure(args: argparse.Namespace) -> Tables:
    return {"updates": [_row(case, args) for case in args.cases]}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--cases", nargs="+", default=CASES, metavar="TASK:GAME")
    parser.add_argument("--beside", type=place, metavar="CHECKOUT", help="also time its stock update")
    parser.add_argument("--variants", nargs="*", default=VARIANTS, choices=[*VARIANTS, "layers"])
    parser.add_argument("--bursts", type=int, default=25)
    parser.set_defaults(seed=0)
    run(parser, measure)


if __name__ == "__main__":
    main()
