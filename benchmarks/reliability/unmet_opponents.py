"""League teams against opponents that they never met, beside teams that trained on the stock AI alone.

    python -m benchmarks.reliability.unmet_opponents [MAP ...] [--train FOLDER [--seed N]] [--json]

The opponents are the scripts that a team's league left out, and the networks that ended a real game's run.
It scores `zoo:MAP-league` in about a minute. With --train it first trains new teams as those were, one at a
time and on two cores, which takes up to 20 minutes a map; it goes on from the runs in FOLDER.
"""

import argparse
import json
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.fidelity.compare import add_evidence_flag
from benchmarks.fidelity.networks import described
from parl_apps import api
from parl_apps.envs.battle.opponents.scripts import every_script
from parl_apps.policies.load import open_policy
from parl_apps.policies.opponents import open_game
from tools.train_zoo import KINDS, LEAGUE_SETTINGS

_COLUMNS = ("mean", "worst", "stock")


def unmet(team: str | Path, name: str, evidence: Path) -> list[str | Path]:
    league: Any = open_game(open_policy(str(team), {}).game, 1)
    met = {each.name for each in league.opponents}
    networks = [evidence / each["file"] for each in described(evidence) if each["map"] == name]
    return [*(script for script in every_script(name) if script not in met), *networks]


def scores(team: str | Path, opponents: list[str | Path], episodes: int) -> dict[str, Any]:
    def wins(opponent: str | Path) -> float:
        return 100 * api.evaluate(team, opponent=opponent, episodes=episodes)["win_rate"]

    each = {Path(opponent).stem: wins(opponent) for opponent in opponents}
    return {"mean": mean(each.values()), "worst": min(each.values()), "stock": wins("stock"), "each": each}


def trained(name: str, folder: Path, seed: int) -> dict[str, Any]:
    team = KINDS["league"][f"{name}-league"]
    if (folder / "config.yaml").exists():
        return api.resume(folder)
    return api.train("qmix", output=folder, env=team.env, seed=seed, **team.settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("maps", nargs="*", default=list(LEAGUE_SETTINGS), metavar="MAP")
    parser.add_argument("--train", type=Path, metavar="FOLDER")
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--episodes", type=int, default=256, help="against each opponent")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_evidence_flag(parser)
    args = parser.parse_args()
    results = {}
    for name in args.maps:
        summary = trained(name, args.train / f"{name}-seed-{args.seed}", args.seed) if args.train else {}
        team = summary.get("run", f"zoo:{name}-league")
        opponents = unmet(team, name, args.evidence)
        results[f"{name}-league"] = scores(team, opponents, args.episodes)
        results[f"{name}-league"]["training_seconds"] = summary.get("wall_seconds")
        results[name] = scores(f"zoo:{name}", opponents, args.episodes)
    if args.json:
        print(json.dumps(results))
        return
    print("Win rates in the built-in simulator (not StarCraft II), in percent")
    print(" " * 12, *(f"{column:>6}" for column in _COLUMNS))
    for name, row in results.items():
        took = f", after {row['training_seconds'] / 60:.0f} min" if row.get("training_seconds") else ""
        worst = f" worst of {len(row['each'])}: {min(row['each'], key=row['each'].get)}{took}"
        print(f"{name:12}", *(f"{row[column]:6.1f}" for column in _COLUMNS), worst)


if __name__ == "__main__":
    main()
