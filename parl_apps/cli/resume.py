"""`resume`."""

import argparse

from parl_apps.cli.display import progress_display
from parl_apps.cli.train import add_launch_arguments, launch, print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN [FLAGS]"
    parser.add_argument("run", metavar="RUN", help="The folder of a run, or of an experiment.")
    parser.add_argument("--steps", metavar="N", help="A new, larger total of environment steps.")
    parser.add_argument("--updates", metavar="N", help="Likewise of updates, for a run on a dataset.")
    parser.add_argument(
        "--device", metavar="auto|cpu|gpu", help="Where the learner computes; by default as before."
    )
    parser.add_argument(
        "--sides",
        nargs="+",
        metavar="SIDE",
        help="One name, if the run stopped to ask and its agents are a team.",
    )
    parser.add_argument(
        "--allow-code-change", action="store_true", help="Go on although your own code was edited since."
    )
    add_launch_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from parl_apps import api  # loads libraries that --help does without

    with progress_display("resume", "steps") as progress:
        summary = api.resume(
            args.run,
            steps=args.steps,
            updates=args.updates,
            device=args.device,
            sides=args.sides,
            allow_code_change=args.allow_code_change,
            progress=progress,
            **launch(args),
        )
    print_summary(summary, args)
