"""`sweep baselines`: each method's wins at the end of its run, and the report's figure of the curves."""

import argparse
import shutil
from statistics import median

from benchmarks.command import add_sweep_flags, swept
from benchmarks.tables import Tables, new_parser, run


def measure(args: argparse.Namespace) -> Tables:
    rows: dict[str, dict[str, str]] = {}
    for name, methods in swept("baselines", args).items():
        for method, runs in methods.items():
            wins = median(each.read_summary()["last"]["win_rate"] for each in runs)
            rows.setdefault(method, {"Method": method})[f"`{name}`"] = f"{wins:.0%}"
    figures = args.folder / "runs" / "report" / "figures"
    # The report of one game has no figure of all games.
    picture, *_ = [*figures.rglob("all-games.png"), *figures.rglob("*median.png")]
    shutil.copyfile(picture, args.folder / "baselines.png")
    return {"baselines": list(rows.values())}


def main() -> None:
    parser = new_parser(__doc__, folder=True)
    add_sweep_flags(parser, [101, 102, 103])
    run(parser, measure)


if __name__ == "__main__":
    main()
