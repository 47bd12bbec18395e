"""`eval`."""

import argparse

from parl_apps.cli.display import progress_display, say
from parl_apps.cli.flags import add_json, add_policy, add_settings, given
from parl_apps.cli.json_output import print_json
from parl_apps.cli.scores import score_table
from parl_apps.policies.evaluate import EvalSettings, evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_policy(parser)
    add_json(parser)
    add_settings(parser, EvalSettings)


def run(args: argparse.Namespace) -> None:
    with progress_display("eval") as progress:
        result = evaluate(args.policy, progress=progress, **given(args))
    if args.json:
        print_json(result)
    else:
        say(score_table(result))
