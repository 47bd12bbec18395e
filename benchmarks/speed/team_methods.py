"""Steps and processor time until 90% wins, for the methods that a preset does not choose, and for messages.

Each run is one process on one thread, with a core to itself. The time is the whole command's, with start-up
and the final scores.
"""

import argparse
import math
import re
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.command import side_by_side
from benchmarks.tables import Tables, new_parser, run, span

_2S3Z, _CALL = "--env battle:2s3z", "--env battle:distress_call"
METHODS = {
    "MAPPO": f"ppo {_2S3Z}",
    "HAPPO": f"ppo {_2S3Z} --team-method happo",
    "HAPPO, with shared weights": f"ppo {_2S3Z} --team-method happo --share-weights",
    "MAT": f"ppo {_2S3Z} --team-method mat",
    "QMIX": f"qmix {_2S3Z}",
    "QMIX, with prioritised replay": f"qmix {_2S3Z} --prioritised-replay",
}
TALKERS = {
    "QMIX, silent": f"qmix {_CALL}",
    **{f"QMIX, `--messages {at}`": f"qmix {_CALL} --messages {at}" for at in ("before", "after", "inside")},
    "MAPPO, silent": f"ppo {_CALL}",
    "MAPPO, `--messages before`": f"ppo {_CALL} --messages before",
}


def _method(runs: list[dict[str, Any]]) -> dict[str, str]:
    steps = median((each["solved_at"] or {}).get("env_steps", math.inf) for each in runs)
    return {
        "Steps": f"{round(steps, -3):,.0f}" if steps < math.inf else "Not confirmed",
        "Processor time": f"{median(each['cpu_seconds'] for each in runs):.0f} s",
        "Wins": span((each["final"]["win_rate"] for each in runs), "{:.1%}"),
    }


def _talker(runs: list[dict[str, Any]]) -> dict[str, str]:
    return {"Wins of each seed": ", ".join(f"{each['final']['win_rate']:.0%}" for each in runs)}


def measure(args: argparse.Namespace) -> Tables:
    def folder(command: str, seed: int) -> Path:
        return args.folder / re.sub(r"\W+", "-", f"{command} {args.flags}").strip("-") / f"seed-{seed}"

    flags = [*args.flags.split(), "--stop-when-solved", "--no-board", "--actors", 0, "--seed"]
    jobs = [(command, seed) for command in (METHODS | TALKERS).values() for seed in args.seeds]
    done = side_by_side({folder(command, seed): [*command.split(), *flags, seed] for command, seed in jobs})

    def runs(command: str) -> list[dict[str, Any]]:
        return [done[folder(command, seed)] for seed in args.seeds]

    return {
        "team-methods": [{"Method": name, **_method(runs(command))} for name, command in METHODS.items()],
        "talking-teams": [{"Team": name, **_talker(runs(command))} for name, command in TALKERS.items()],
    }


def main() -> None:
    parser = new_parser(__doc__, folder=True)
    parser.add_argument("--seeds", nargs="+", type=int, default=[301, 302, 303])
    parser.add_argument("--flags", default="", help="more flags for every run, as one word")
    run(parser, measure)


if __name__ == "__main__":
    main()
