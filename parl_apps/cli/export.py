"""`export`."""

import argparse

from parl_apps.cli.display import say
from parl_apps.policies.export import FORMATS, export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="A run folder, or one of its .safetensors files.")
    parser.add_argument(
        "--format",
        default="paddle",
        metavar="|".join(FORMATS),
        help="A folder with a Paddle inference model, or a PyMARL agent as .th or .npz. [paddle]",
    )
    parser.add_argument(
        "--output", metavar="PATH", help="A new path; by default RUN/inference or RUN/agent.th."
    )


def run(args: argparse.Namespace) -> None:
    say(f"Wrote {export(args.run, format=args.format, output=args.output)}")
