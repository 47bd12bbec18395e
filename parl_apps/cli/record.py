"""`record`."""

import argparse

from parl_apps.cli.display import progress_display, say
from parl_apps.cli.flags import add_policy, add_settings, given
from parl_apps.policies.record import RecordSettings, record


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_policy(parser)
    parser.add_argument("--output", metavar="FILE", help="A new .npz file; by default named for the game.")
    add_settings(parser, RecordSettings)


def run(args: argparse.Namespace) -> None:
    with progress_display("record") as progress:
        path = record(args.policy, output=args.output, progress=progress, **given(args))
    say(f"Wrote {path}")
