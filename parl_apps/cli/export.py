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
        help="A Paddle inference model, or a checkpoint for one of those projects. [paddle]",
    )
    parser.add_argument(
        "--output",
        metavar="PATH",
        help="A new folder, or a .th or .npz file for PyMARL's agent alone; by default in RUN.",
    )
    parser.add_argument("--env", metavar="GAME", help="The game whose shapes it takes; by default the run's.")
    parser.add_argument(
        "--device", default="auto", metavar="auto|cpu|gpu", help="Where Paddle computes. [auto]"
    )


def run(args: argparse.Namespace) -> None:
    written = export(args.run, format=args.format, output=args.output, device=args.device, env=args.env)
    say(f"Wrote {written}")
