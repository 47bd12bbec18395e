"""What teams lose under constants that they never met. The zoo takes 20 seconds.

python -m benchmarks.fidelity.varied_rules [TEAM ...] [--episodes 256]
"""

import argparse
from statistics import mean

from benchmarks.fidelity.compare import table
from parl_apps import api
from parl_apps.envs.battle.maps import map_names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("teams", nargs="*", default=[f"zoo:{name}" for name in map_names()[:23]])
    parser.add_argument("--episodes", type=int, default=256)
    args = parser.parse_args()
    columns = {"win %, fitted": False, "win %, varied": True}
    rows = [
        {"team": team}
        | {
            column: 100 * api.evaluate(team, episodes=args.episodes, vary_rules=varied)["win_rate"]
            for column, varied in columns.items()
        }
        for team in args.teams
    ]
    print(
        table([*rows, {"team": "mean"} | {column: mean(row[column] for row in rows) for column in columns}])
    )


if __name__ == "__main__":
    main()
