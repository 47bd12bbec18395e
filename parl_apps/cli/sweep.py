"""`sweep`."""

import argparse

from parl_apps.cli.display import progress_display, say
from parl_apps.cli.json_output import print_json
from parl_apps.cli.train import add_launch_arguments, launch
from parl_apps.config.presets import shipped_sweeps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [FLAGS]"
    parser.add_argument(
        "file", metavar="FILE", help=f"A YAML file (see docs/report.md), or {' or '.join(shipped_sweeps())}."
    )
    parser.add_argument(
        "--output", metavar="DIR", help="A new folder, or the sweep's own to go on with [logs/sweep-NAME]."
    )
    parser.add_argument("--seeds", nargs="+", metavar="N", help="In place of the file's seeds.")
    parser.add_argument("--steps", metavar="N", help="In place of every cell's steps.")
    parser.add_argument("--device", metavar="auto|cpu|gpu", help="In place of every cell's device.")
    parser.add_argument(
        "--allow-code-change",
        action="store_true",
        help="Go on although your own code was edited since. The report keeps the versions apart.",
    )
    parser.add_argument(
        "--check", action="store_true", help="Check the cells and list what is left to train."
    )
    add_launch_arguments(parser, "Train each run, whole, as a job of this xparl cluster.")


def run(args: argparse.Namespace) -> None:
    from parl_apps.experiments.sweep import sweep

    options = {"seeds": args.seeds, "steps": args.steps, "check": args.check, **launch(args)}
    options |= {"device": args.device, "allow_code_change": args.allow_code_change}
    with progress_display("sweep", "steps") as progress:
        result = sweep(args.file, args.output, progress=progress, **options)
    if args.json:
        print_json(result)
    elif args.check:
        say("\n".join(["Every cell is sound.", *(f"  {name}" for name in result["unfinished"])]))
    else:
        say(f"Open {result['report']}/report.html; its figures and tables lie beside it.")
