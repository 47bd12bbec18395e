"""`attack`."""

import argparse
import shlex

from parl_apps.adversaries.attack import AttackSettings, attack
from parl_apps.cli.display import progress_display, say
from parl_apps.cli.flags import add_json, add_policy, add_settings, given
from parl_apps.cli.json_output import print_json
from parl_apps.cli.scores import attack_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_policy(parser)
    parser.add_argument(
        "--output",
        metavar="DIR",
        help="A new folder for the attacker and its scores; by default under logs/.",
    )
    add_json(parser)
    add_settings(parser, AttackSettings)


def run(args: argparse.Namespace) -> None:
    with progress_display("attack") as progress:
        result = attack(args.policy, output=args.output, progress=progress, **given(args))
    if args.json:
        print_json(result)
    else:
        folder = shlex.quote(result["folder"])
        say(f"{attack_table(result)}\nTo use it again, give `eval`, `replay` or `record` --attacker {folder}")
