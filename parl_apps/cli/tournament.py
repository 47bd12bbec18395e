"""`tournament`."""

import argparse

from parl_apps.cli.display import progress_display, say
from parl_apps.cli.flags import add_json, add_settings, given
from parl_apps.cli.json_output import print_json
from parl_apps.experiments.tournament_settings import TournamentSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s POLICY... --env MAP [FLAGS]"
    parser.add_argument(
        "entrants",
        metavar="POLICY",
        nargs="+",
        help="Anything that --opponent takes: stock, a script or a policy.",
    )
    parser.add_argument(
        "--output",
        metavar="DIR",
        help="A new folder for the tables and the heat map; by default under logs/.",
    )
    add_json(parser)
    add_settings(parser, TournamentSettings)


def run(args: argparse.Namespace) -> None:
    from parl_apps.experiments.tournament import tournament  # loads Numba

    with progress_display("tournament") as progress:
        result = tournament(args.entrants, output=args.output, progress=progress, **given(args))
    if args.json:
        print_json(result)
        return
    from parl_apps.report.tournament import as_text  # matplotlib and pandas take a second to load

    say(f"{as_text(result)}\nThe tables and the heat map are in {result['folder']}.")
