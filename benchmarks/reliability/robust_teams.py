"""Teams trained with --adversary, under fresh attackers of both forms, on ROMANCE's maps and budgets.

    python -m benchmarks.reliability.robust_teams FOLDER [--maps 3m ...] [--seed N]

A team trains as the zoo's robust one does, with another seed. Each attacker then trains for as many steps.
FOLDER keeps the runs and the attackers, so the command goes on where it stopped.
"""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

from parl_apps import api
from parl_apps.adversaries.attack import RESULT_FILE
from parl_apps.runs.folder import RunFolder
from tools.train_zoo import KINDS, ROBUST

FORMS = ("lowest", "any")


def measured(name: str, folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    team, run = KINDS["robust"][f"{name}-robust"], RunFolder(folder / "team")
    settings = team.settings | ({"steps": args.steps} if args.steps else {})
    if not run.config.exists():
        api.train("qmix", env=team.env, seed=args.seed, output=run.path, **settings)
    elif not run.summary.exists():
        api.resume(run.path)
    summary = run.read_summary()
    row = {"map": name, "steps": summary["env_steps"], "minutes": round(summary["wall_seconds"] / 60, 1)}
    for form in FORMS:
        if not (file := folder / form / RESULT_FILE).exists():
            powers = {"threat": "actions", "budget": ROBUST[name], "forced_action": form}
            how = {"steps": summary["env_steps"], "episodes": args.episodes, "seed": args.seed}
            api.attack(run.path, output=file.parent, **powers, **how)
        result = json.loads(file.read_bytes())
        row |= {"unattacked": result["unattacked"]["win_rate"], form: result["win_rate"]}
        row[f"{form}_at_random"] = result["random"]["win_rate"]
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--maps", nargs="+", choices=list(ROBUST), default=list(ROBUST))
    parser.add_argument("--steps", type=int, help="of each team; by default, as the zoo's")
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=101)
    args, rows = parser.parse_args(), []
    for name in args.maps:
        rows.append(measured(name, args.folder / f"{name}-seed-{args.seed}", args))
        print(json.dumps(rows[-1]), flush=True)
    print(json.dumps({key: statistics.mean(row[key] for row in rows) for key in ("unattacked", *FORMS)}))


if __name__ == "__main__":
    main()
