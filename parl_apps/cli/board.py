"""`board`."""

import argparse
import signal
from pathlib import Path

from parl_apps.cli.display import say
from parl_apps.errors import UserError
from parl_apps.runs.board import USUAL_PORT, serve_board
from parl_apps.runs.folder import logs_root


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, metavar="DIR", help="A run, or a folder of runs [logs/]."
    )
    parser.add_argument(
        "--port", type=int, help=f"By default {USUAL_PORT}, or any free port if that is taken."
    )


def run(args: argparse.Namespace) -> None:
    folder = args.folder or logs_root()
    if not folder.is_dir():
        raise UserError(
            f"there is no folder {folder}; train something first, or name the folder of your runs"
        )
    with serve_board(folder, args.port) as address:
        say(f"VisualDL: {address} shows {folder}; Ctrl-C stops it")
        signal.pause()
