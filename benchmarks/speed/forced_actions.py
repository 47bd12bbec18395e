"""The cost of `certify --method actions` with one forced action, where every search goes to its end.

A return of 0 counts as a win here, so every start is safe and no search stops early.
"""

import argparse
import tempfile

from benchmarks.command import watched
from benchmarks.tables import Tables, new_parser, run
from parl_apps.runs.certificate import read_certificate


def measure(args: argparse.Namespace) -> Tables:
    flags = ["--method", "actions", "--win-return", 0, "--m", args.starts, "--actors", 0, "--seed", args.seed]
    with tempfile.TemporaryDirectory() as folder:
        costs = watched(["certify", args.policy, *flags, "--output", folder])
        (result,) = read_certificate(folder).results
    row = {
        "Policy": f"`{args.policy}`",
        "Starts searched to the end": f"{sum(each.outcome == 'safe' for each in result.starts):,}",
        "Steps played": f"{result.nodes:,}",
        "Time": f"{costs['seconds']:.0f} s",
        "Processor time": f"{costs['cpu_seconds']:.0f} s",
        "Peak memory": f"{costs['peak_mb'] / 1e3:.1f} GB",
    }
    return {"forced-actions": [row]}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--policy", default="zoo:2s3z")
    parser.add_argument("--starts", type=int, default=500)
    parser.add_argument("--seed", type=int, default=42)
    run(parser, measure)


if __name__ == "__main__":
    main()
