"""`report`."""

import argparse

from parl_apps.cli.display import progress_display, say
from parl_apps.cli.flags import add_settings, given
from parl_apps.report.compare import ReportSettings, report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN... [FLAGS]"
    parser.add_argument(
        "runs",
        metavar="RUN",
        nargs="+",
        help="A run folder, or any folder of runs: an experiment, logs, or sacred's results.",
    )
    parser.add_argument(
        "--output", metavar="DIR", help="A new folder for the report; by default under logs/."
    )
    parser.add_argument(
        "--labels", nargs="+", default=(), metavar="TEXT", help="A name for the runs of each RUN, in order."
    )
    parser.add_argument(
        "--rename",
        nargs=2,
        action="append",
        default=[],
        metavar=("OLD", "NEW"),
        help="Another name for an algorithm or a game; may be repeated.",
    )
    add_settings(parser, ReportSettings)


def run(args: argparse.Namespace) -> None:
    with progress_display("report") as progress:
        folder = report(
            args.runs,
            args.output,
            labels=args.labels,
            rename=dict(args.rename),
            progress=progress,
            **given(args),
        )
    say(f"Open {folder / 'report.html'}; its figures and tables lie beside it.")
