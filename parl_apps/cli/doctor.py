"""`doctor`."""

import argparse
from dataclasses import asdict

from parl_apps.cli.display import say
from parl_apps.cli.flags import add_json
from parl_apps.cli.json_output import print_json
from parl_apps.doctor import doctor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        type=str.lower,
        choices=("auto", "cpu", "gpu"),
        default="auto",
        help="The device to try a computation on [auto].",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    findings = []
    for finding in doctor(args.device):
        findings.append(finding)
        if not args.json:
            say(f"{finding.state:8}{finding.name:14} {finding.detail}")
    if args.json:
        print_json({"findings": [asdict(finding) for finding in findings]})
    return int(any(finding.state == "broken" for finding in findings))
