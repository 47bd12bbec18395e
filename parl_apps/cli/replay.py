"""`replay`."""

import argparse

from parl_apps.cli.display import say
from parl_apps.cli.flags import add_policy, add_settings, given
from parl_apps.policies.evaluate import PlaySettings
from parl_apps.report.video import replay


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_policy(parser)
    parser.add_argument(
        "--output", metavar="FILE", help="A new .gif or .mp4 file; by default a GIF named for the game."
    )
    add_settings(parser, PlaySettings)


def run(args: argparse.Namespace) -> None:
    say(f"Wrote {replay(args.policy, output=args.output, **given(args))}")
