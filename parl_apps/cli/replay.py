"""`replay`."""

import argparse

from parl_apps.cli.display import progress_display, say
from parl_apps.cli.flags import add_policy, add_settings, given
from parl_apps.report.replay import replay
from parl_apps.report.viewer.choice import ViewerSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_policy(parser)
    parser.add_argument(
        "--output",
        metavar="FILE",
        help="A new .gif, .mp4 or .html file; by default a GIF named for the game.",
    )
    add_settings(parser, ViewerSettings)


def run(args: argparse.Namespace) -> None:
    with progress_display("replay") as progress:
        path = replay(args.policy, output=args.output, progress=progress, **given(args))
    say(f"Wrote {path}")
