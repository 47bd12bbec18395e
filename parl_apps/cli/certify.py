"""`certify`."""

import argparse
import math
import shlex
import signal

from parl_apps.certify.settings import CertifySettings
from parl_apps.cli.display import progress_display, say
from parl_apps.cli.flags import add_json, add_settings, given
from parl_apps.cli.json_output import print_json
from parl_apps.report.certify import certify
from parl_apps.report.text import aligned
from parl_apps.runs.certificate import Certificate

_COLUMNS = 6
_BUDGETS = (0, 0.5, 1, 1.5, 2, 3)
"""In units of the largest sigma."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [POLICY] [FLAGS]"
    parser.add_argument(
        "policy",
        metavar="POLICY",
        nargs="?",
        help="A run folder, a weights file, zoo:MAP, random or heuristic. With none, a DQN is trained first.",
    )
    parser.add_argument(
        "--output", metavar="DIR", help="A new folder; by default in the run's certificates/, or under logs/."
    )
    add_json(parser)
    add_settings(parser, CertifySettings)


def comparison(certificate: Certificate) -> str:
    """A row for each sigma: what is certified under perturbations of a few sizes."""
    from parl_apps.certify.wording import at_most  # loads SciPy

    results = certificate.results
    widest = max((point.epsilon or 0 for result in results for point in result.curve), default=0)
    sizes = sorted({0.0, *(float(at_most(0.99 * widest / 2**n, 2)) for n in range(_COLUMNS - 1))})
    rows = [["perturbation", *(f"{size:g}" for size in sizes), ""]]
    if certificate.method == "gre":
        budgets = [share * max(result.sigma for result in results) for share in _BUDGETS]
        sizes = [budget / math.sqrt(certificate.game.horizon) for budget in budgets]
        rows = [
            ["whole budget", *(f"{budget:g}" for budget in budgets), ""],
            ["at each step", *(at_most(size, 3) for size in sizes), ""],
        ]
    for result in results:
        values = (result.certified_at(size) for size in sizes)
        notes = [f"{result.abstentions} of {result.steps} steps abstained"] if result.steps else []
        notes += [f"stopped ({result.stopped_by})"] if result.stopped_by else []
        cells = ["-" if value is None else at_most(value) for value in values]
        rows.append([f"sigma {result.sigma:g}", *cells, "; ".join(notes)])
    table = aligned(rows, right=range(1, 1 + len(sizes)))
    return f"Certified {certificate.measure.replace('_', ' ')}, at least:\n{table}"


def starts_by_budget(certificate: Certificate) -> str:
    (result,), budgets = certificate.results, range((certificate.budget or 0) + 1)
    safe = [sum(start.safe_within >= budget for start in result.starts) for budget in budgets]
    shown = budgets[: safe.index(0) + 1] if 0 in safe else budgets
    rows = [["forced actions", "starts proved safe"], *([f"{k}", f"{safe[k]:,}"] for k in shown)]
    return aligned(rows, right=range(2))


def run(args: argparse.Namespace) -> int:
    with progress_display("certify") as progress:
        certificate = certify(args.policy, output=args.output, progress=progress, **given(args))
    if args.json:
        print_json(certificate.model_dump(mode="json"))
    say(starts_by_budget(certificate) if certificate.method == "actions" else comparison(certificate))
    for result in certificate.results:
        if result.attack and (point := result.attack[-1]).random_value is not None:
            budget = point.epsilon * math.sqrt(certificate.game.horizon)
            say(
                f"Measured at sigma {result.sigma:g}: {result.unattacked or 0:.4g} unattacked; with a budget "
                f"of {budget:.2g}, {point.random_value:.4g} under random changes and {point.value:.4g} "
                "under attack."
            )
    say(certificate.statement)
    abstains = certificate.smoothing == "mean" and all(result.abstentions for result in certificate.results)
    if abstains and "--smoothing" not in certificate.statement:
        say("For fewer abstentions, raise --m or try --smoothing vote.")
    say(f"Saved in {certificate.folder}")
    if any(start.outcome == "lost" for start in certificate.stated.starts):
        say(f"To see the losing lines: replay {shlex.quote(str(certificate.folder))} --output lost.html")
    return 128 + signal.SIGINT if certificate.interrupted else 0
