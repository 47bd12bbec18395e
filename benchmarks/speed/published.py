"""Steps for each second of one core under the published presets, by turns with another checkout.

python -m benchmarks.speed.published [--beside CHECKOUT] [--steps N] [CASE ...]

Each run plays in its own process, with no actors and one thread. The runs take turns, a few hundred steps
each, so that a change in the machine's speed meets both alike. The clock starts after two updates, and
takes in acting, learning and evaluation.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CASES = (
    "qmix-pymarl 2s3z",
    "qmix-pymarl 3s5z",
    "qmix-pymarl 5m_vs_6m",
    "qmix-pymarl 2s_vs_1sc",
    "qmix-pymarl 3s5z mixer=qplex qplex_heads=10 qplex_layers=3",
    "qmix-pymarl2 MMM2",
)


class Run:
    def __init__(self, checkout: Path, case: str) -> None:
        command = [sys.executable, str(Path(__file__).with_name("published_run.py")), *case.split()]
        environment = {**os.environ, "PYTHONPATH": str(checkout), "PARL_APPS_THREADS": "1"}
        self.process = subprocess.Popen(
            command, env=environment, cwd=checkout, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._listen()

    def take_turn(self) -> None:
        print(file=self.process.stdin, flush=True)
        self._listen()

    def _listen(self) -> None:
        self.steps, self.seconds, self.peak_mb = map(float, self.process.stdout.readline().split())

    def __str__(self) -> str:
        return f"{self.steps / self.seconds:,.0f} steps/s and {self.peak_mb:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="'PRESET MAP [SETTING=VALUE ...]'")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT")
    parser.add_argument("--steps", type=int, default=10_000)
    args = parser.parse_args()
    for case in args.cases:
        runs = [Run(checkout.resolve(), case) for checkout in (CHECKOUT, args.beside) if checkout]
        while (behind := min(runs, key=lambda run: run.steps)).steps < args.steps:
            behind.take_turn()
        for run in runs:
            run.process.communicate()
        ours, other = runs[0], runs[-1]
        ratio = ours.steps / ours.seconds * other.seconds / other.steps
        print(f"{case}: {ours}" + f"; beside, {other}; {ratio:.2f} times" * bool(args.beside), flush=True)


if __name__ == "__main__":
    main()
