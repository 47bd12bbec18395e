"""The zoo's league teams against opponents that they never met, beside its teams of the stock AI.

The opponents are the scripts that a team's league left out, and the networks that ended a real game's run.
"""

import argparse
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.catalogue import OUTSIDE
from benchmarks.fidelity.compare import evidence_folder
from benchmarks.fidelity.networks import described
from benchmarks.tables import Tables, new_parser, run
from parl_apps import api
from parl_apps.envs.battle.opponents.scripts import every_script
from parl_apps.policies.load import open_policy
from parl_apps.policies.opponents import open_game
from tools.train_zoo import LEAGUE_SETTINGS


def unmet(team: str, name: str, evidence: Path) -> list[str | Path]:
    league: Any = open_game(open_policy(team, {}).game, 1)
    met = {each.name for each in league.opponents}
    networks = [evidence / each["file"] for each in described(evidence) if each["map"] == name]
    return [*(script for script in every_script(name) if script not in met), *networks]


def _row(name: str, args: argparse.Namespace) -> dict[str, object]:
    def wins(team: str, opponent: str | Path) -> float:
        return api.evaluate(team, opponent=opponent, episodes=args.episodes, seed=args.seed)["win_rate"]

    league, opponents = f"zoo:{name}-league", unmet(f"zoo:{name}-league", name, args.evidence)
    ours, stock = ([wins(team, opponent) for opponent in opponents] for team in (league, f"zoo:{name}"))
    return {
        "Map": f"`{name}`",
        "Opponents": len(opponents),
        "League team: mean": f"{mean(ours):.0%}",
        "League team: worst": f"{min(ours):.0%}",
        "`zoo:MAP`: mean": f"{mean(stock):.0%}",
        "`zoo:MAP`: worst": f"{min(stock):.0%}",
        "League team against the stock AI": f"{wins(league, 'stock'):.0%}",
        "League team against `kite`": f"{wins(league, 'kite'):.0%}",
        "League team's steps": f"{LEAGUE_SETTINGS[name]['steps'] / 1e6:g}M",
    }


def measure(args: argparse.Namespace) -> Tables:
    return {"unmet-opponents": [_row(name, args) for name in args.maps]}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--maps", nargs="+", choices=LEAGUE_SETTINGS, default=list(LEAGUE_SETTINGS)[::-1])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=256, help="against each opponent")
    parser.add_argument("--evidence", type=evidence_folder, required=True, help=OUTSIDE["--evidence"])
    run(parser, measure)


if __name__ == "__main__":
    main()
