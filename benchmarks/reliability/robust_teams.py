"""The zoo's robust teams under fresh attackers of both forms, and their certificates against forced actions.

Each attacker has ROMANCE's budget for the map, and trains for as many steps as the team did.
"""

import argparse
import json
import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from statistics import mean

from benchmarks.tables import Tables, new_parser, run
from parl_apps import api
from parl_apps.adversaries.attack import RESULT_FILE
from parl_apps.nets.threads import THREADS_VARIABLE, n_cores
from parl_apps.runs.certificate import CERTIFICATE_FILE, read_certificate
from tools.train_zoo import ROBUST_SETTINGS

FORMS = {"lowest": "Lowest-valued", "any": "Any action"}
STARTS_AGAINST_TWO = {"3m": 60}
"""On the other maps, a safe start has too many lines of two actions."""


def attacked(name: str, form: str, args: argparse.Namespace) -> dict[str, float]:
    folder = args.folder / f"{name}-seed-{args.seed}" / form
    if not (folder / RESULT_FILE).exists():
        shutil.rmtree(folder, ignore_errors=True)
        like_the_team = {key: ROBUST_SETTINGS[name][key] for key in ("budget", "steps")}
        how = {"threat": "actions", "forced_action": form, "episodes": args.episodes, "seed": args.seed}
        api.attack(f"zoo:{name}-robust", output=folder, **like_the_team, **how)
    result = json.loads((folder / RESULT_FILE).read_bytes())
    return {
        "Unattacked": result["unattacked"]["win_rate"],
        f"{FORMS[form]}, at random": result["random"]["win_rate"],
        f"{FORMS[form]}, learned": result["win_rate"],
    }


def certified(name: str, budget: int, starts: int, args: argparse.Namespace) -> dict[str, float]:
    folder = args.folder / f"{name}-seed-{args.seed}" / f"certificate-{budget}"
    if not (folder / CERTIFICATE_FILE).exists() or read_certificate(folder).interrupted:
        shutil.rmtree(folder, ignore_errors=True)
        how = {"method": "actions", "budget": budget, "m": starts, "seed": args.seed}
        api.certify(f"zoo:{name}-robust", output=folder, **how)
    if (certificate := read_certificate(folder)).interrupted:
        raise KeyboardInterrupt
    return {f"Certified against {budget}": certificate.certified_win_rate or 0.0}


def win_rates(args: argparse.Namespace) -> dict[str, dict[str, float]]:
    """By map. Each attacker and each certificate has a core."""
    os.environ[THREADS_VARIABLE] = "1"
    with ProcessPoolExecutor(n_cores()) as pool:
        jobs = {
            name: [
                *(pool.submit(attacked, name, form, args) for form in FORMS),
                *(
                    pool.submit(certified, name, budget, starts, args)
                    for budget, starts in ((1, args.starts), (2, STARTS_AGAINST_TWO.get(name)))
                    if starts
                ),
            ]
            for name in args.maps
        }
        try:
            return {name: dict(item for job in jobs[name] for item in job.result().items()) for name in jobs}
        finally:
            pool.shutdown(cancel_futures=True)


def measure(args: argparse.Namespace) -> Tables:
    found, rows = win_rates(args), []
    for name, rates in found.items():
        team = ROBUST_SETTINGS[name]
        named = {"Map": f"`{name}`", "Budget": team["budget"], "Steps": f"{team['steps'] / 1e6:g}M"}
        rows.append(named | {title: f"{rate:.1%}" for title, rate in rates.items()})
    common = [title for title in found[args.maps[0]] if all(title in each for each in found.values())]
    means = {title: f"{mean(each[title] for each in found.values()):.1%}" for title in common}
    return {"robust-teams": [*rows, {"Map": "The mean", **means}]}


def main() -> None:
    parser = new_parser(__doc__, folder=True)
    parser.add_argument("--maps", nargs="+", choices=list(ROBUST_SETTINGS), default=list(ROBUST_SETTINGS))
    parser.add_argument("--episodes", type=int, default=1000, help="for each score")
    parser.add_argument("--starts", type=int, default=200, help="for each certificate")
    parser.add_argument("--seed", type=int, default=101)
    run(parser, measure)


if __name__ == "__main__":
    main()
