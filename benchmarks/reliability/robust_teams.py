"""The zoo's robust teams under fresh attackers of both forms, and their certificates against forced actions.

    python -m benchmarks.reliability.robust_teams FOLDER [--maps 3m ...] [--seed N]

Each attacker has ROMANCE's budget for the map, and trains for as many steps as the team did. FOLDER keeps the
attackers and the certificates, so the command goes on where it stopped. All six maps take about an hour.
"""

import argparse
import json
from pathlib import Path
from statistics import mean
from typing import Any

from parl_apps import api
from parl_apps.adversaries.attack import RESULT_FILE
from parl_apps.runs.certificate import CERTIFICATE_FILE, read_certificate
from tools.train_zoo import ROBUST_SETTINGS

FORMS = ("lowest", "any")


def attacked(name: str, form: str, folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    if not (folder / RESULT_FILE).exists():
        like_the_team = {key: ROBUST_SETTINGS[name][key] for key in ("budget", "steps")}
        how = {"threat": "actions", "forced_action": form, "episodes": args.episodes, "seed": args.seed}
        api.attack(f"zoo:{name}-robust", output=folder, **like_the_team, **how)
    return dict(json.loads((folder / RESULT_FILE).read_bytes()))


def certified(name: str, folder: Path, args: argparse.Namespace) -> float | None:
    if not (folder / CERTIFICATE_FILE).exists():
        api.certify(f"zoo:{name}-robust", method="actions", m=args.starts, seed=args.seed, output=folder)
    return read_certificate(folder).certified_win_rate


def measured(name: str, args: argparse.Namespace) -> dict[str, Any]:
    folder, row = args.folder / f"{name}-seed-{args.seed}", {}
    for form in FORMS:
        result = attacked(name, form, folder / form, args)
        row |= {"unattacked": result["unattacked"]["win_rate"], form: result["win_rate"]}
        row[f"{form}_at_random"] = result["random"]["win_rate"]
    return row | {"certified": certified(name, folder / "certificate", args)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--maps", nargs="+", choices=list(ROBUST_SETTINGS), default=list(ROBUST_SETTINGS))
    parser.add_argument("--episodes", type=int, default=1000, help="for each score")
    parser.add_argument("--starts", type=int, default=200, help="for each certificate")
    parser.add_argument("--seed", type=int, default=101)
    args, rows = parser.parse_args(), []
    for name in args.maps:
        rows.append(measured(name, args))
        print(json.dumps({"map": name} | rows[-1]), flush=True)
    print(json.dumps({key: mean(row[key] for row in rows) for key in ("unattacked", *FORMS)}))


if __name__ == "__main__":
    main()
