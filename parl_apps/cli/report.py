"""`report`."""

import argparse

from parl_apps.cli.display import progress_display, say
from parl_apps.cli.flags import add_settings, given
from parl_apps.report.compare import ReportSettings, report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN... [FLAGS]"
    parser.add_argument(
        "runs", metavar="RUN", nargs="+", help="A run folder, or any folder of runs: an experiment, or logs."
    )
    parser.add_argument(
        "--output", metavar="DIR", help="A new folder for the report; by default under logs/."
    )
    add_settings(parser, ReportSettings)


def run(args: argparse.Namespace) -> None:
    with progress_display("report") as progress:
        folder = report(args.runs, args.output, progress=progress, **given(args))
    say(f"Open {folder / 'report.html'}; its figures and tables lie beside it.")
