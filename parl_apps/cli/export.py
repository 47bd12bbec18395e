"""`export`."""

import argparse

from parl_apps.cli.display import say
from parl_apps.training.export import FORMATS, export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="A run folder, or one of its .safetensors files.")
    parser.add_argument("--format", required=True, metavar="|".join(FORMATS), help="pymarl: a PyMARL agent.")
    parser.add_argument("--output", metavar="FILE", help="A new .th or .npz file; by default RUN/agent.th.")


def run(args: argparse.Namespace) -> None:
    say(f"Wrote {export(args.run, format=args.format, output=args.output)}")
