"""Reruns the benchmarks behind docs/results.md, and writes their figures and pictures into the manual.

FOLDER keeps the work of one commit on one machine, so the command goes on where it stopped. Leave the
machine and the source alone while it runs.
"""

import argparse
import json
import sys
from pathlib import Path

from benchmarks import record
from benchmarks.catalogue import BENCHMARKS, OUTSIDE, Benchmark
from benchmarks.tables import place
from parl_apps.errors import UserError
from parl_apps.runs.files import write_json
from parl_apps.runs.folder import exclusive
from parl_apps.runtime.children import Child


def _listed(chosen: list[Benchmark]) -> str:
    rows = [
        {
            "Benchmark": each.name,
            "Minutes of two cores": each.minutes,
            "Needs": " ".join(each.needs),
            "Can use": " ".join(each.takes),
        }
        for each in chosen
    ]
    total = {"Benchmark": "In all", "Minutes of two cores": sum(each.minutes for each in chosen)}
    return record.markdown([*rows, total])


def rerun(benchmark: Benchmark, folder: Path, outside: dict[str, Path]) -> str:
    """Returns how it went."""
    takes = benchmark.takes if set(benchmark.takes) <= set(outside) else ()
    given = [flag for flag in (*benchmark.needs, *takes) if flag in outside]
    work, kept = folder / benchmark.name, folder / f"{benchmark.name}.json"
    figures = json.loads(kept.read_bytes()) if kept.exists() else None
    if figures and set(given) <= set(figures["command"].split()):
        record.store(benchmark.name, figures, work)
    elif missing := [flag for flag in benchmark.needs if flag not in given]:
        return f"not run, since it needs {' and '.join(missing)}"
    else:
        print(f"\n{benchmark.name} takes about {benchmark.minutes} min.", flush=True)
        # A process each, since peers must be timed without the CPU settings that loading Paddle applies.
        command = [sys.executable, "-m", f"benchmarks.{benchmark.module}", *[work] * benchmark.keeps_work]
        flags = [word for flag in given for word in (flag, outside[flag])]
        with Child([*command, *flags, "--store"], cwd=record.ROOT) as child:
            status = child.wait()
        if status:
            return f"failed with status {status}"
        write_json(kept, figures := record.stored()[benchmark.name])
    lacking = [flag for flag in benchmark.takes if flag not in figures["command"].split()]
    return "stored" + f", without the figures that need {' and '.join(lacking)}" * bool(lacking)


def rerun_all(chosen: list[Benchmark], folder: Path, outside: dict[str, Path]) -> dict[str, str]:
    record.page_for(record.stored())
    record.claim(folder, record.origin())
    outcomes = {}
    with exclusive(folder):
        for benchmark in chosen:
            record.claim(folder, record.origin())
            outcomes[benchmark.name] = rerun(benchmark, folder, outside)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=[each.name for each in BENCHMARKS], metavar="NAME")
    parser.add_argument("--list", action="store_true", help="only show each benchmark's rough cost")
    for flag, about in OUTSIDE.items():
        parser.add_argument(flag, dest=flag, type=place, metavar="PATH", help=about)
    args = parser.parse_args()
    chosen = [each for each in BENCHMARKS if not args.only or each.name in args.only]
    if args.list:
        print(_listed(chosen))
        return
    if not args.folder:
        parser.error("give a FOLDER, or --list")
    outside = {flag: vars(args)[flag] for flag in OUTSIDE if vars(args)[flag]}
    try:
        outcomes = rerun_all(chosen, args.folder.resolve(), outside)
    except UserError as error:
        parser.exit(2, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. The same command goes on from here.\n")
    print("", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    sys.exit(any(outcome.startswith("failed") for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
