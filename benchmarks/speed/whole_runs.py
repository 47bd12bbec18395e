"""Whole default runs: wall time, peak memory and final score.

With --beside, another checkout's runs take turns with ours.
"""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.command import timed_run
from benchmarks.record import ROOT
from benchmarks.tables import Tables, new_parser, place, run, span

GAMES = {"qmix": "3m", "ppo": "3m", "dqn": "The paddle game", "ddpg": "Tennis"}


def one_run(command: str, seed: int, checkout: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, environment = Path(scratch) / "run", {**os.environ, "PYTHONPATH": str(checkout)}
        return timed_run([*command.split(), "--seed", seed], folder, cwd=checkout, env=environment)


def _row(runs: list[dict[str, Any]]) -> dict[str, str]:
    headline = runs[0]["headline"]
    form = "{:.1%}" if headline == "win_rate" else "{:.3g}"
    return {
        "Whole run": span((each["seconds"] for each in runs), "{:.0f}") + " s",
        "Peak memory": f"{max(each['peak_mb'] for each in runs) / 1e3:.1f} GB",
        "The best policy's score": span((each["final"][headline] for each in runs), form),
        "The last policy's lowest": form.format(min(each["last"][headline] for each in runs)),
    }


def measure(args: argparse.Namespace) -> Tables:
    checkouts, rows = {"": ROOT} | ({", beside": args.beside} if args.beside else {}), []
    for command in args.commands:
        # The first turn does not count, since it may compile.
        _, *turns = (
            {label: one_run(command, seed, checkout) for label, checkout in checkouts.items()}
            for seed in [args.seeds[0], *args.seeds]
        )
        for label in checkouts:
            named = {"Command": f"`{command}`{label}", "Game": GAMES.get(command, "")}
            rows.append(named | _row([turn[label] for turn in turns]))
    return {"default-runs": rows}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--commands", nargs="+", default=list(GAMES), metavar="COMMAND")
    parser.add_argument("--beside", type=place, metavar="CHECKOUT")
    parser.add_argument("--seeds", nargs="+", type=int, default=[301, 302, 303])
    run(parser, measure)


if __name__ == "__main__":
    main()
