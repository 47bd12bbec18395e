"""The zoo against SMAC-Hard's pools, beside that project's black-box figures. Takes 15 seconds.

python -m benchmarks.fidelity.hard_pools [MAP ...] [--json]

Both are teams that trained against the stock AI alone. `scripts` leaves out the members that its list for
testing leaves out: the plain attack-move, which is what such a team has learned to beat.
"""

import argparse
import json
from statistics import mean

from parl_apps import api
from parl_apps.envs.battle.opponents.scripts import scripts_named

# In percent, from the README of devindeng94/smac-hard: QMIX's, and the best of four methods'.
BLACK_BOX = {
    "3m": (1, 10),
    "8m": (4, 12),
    "2s3z": (5, 12),
    "3s5z": (3, 7),
    "1c3s5z": (7, 10),
    "3s_vs_3z": (34, 41),
    "3s_vs_4z": (75, 75),
    "3s_vs_5z": (53, 86),
    "bane_vs_bane": (26, 35),
    "2c_vs_64zg": (62, 62),
    "6h_vs_8z": (9, 9),
    **dict.fromkeys(("5m_vs_6m", "8m_vs_9m", "10m_vs_11m", "25m", "27m_vs_30m", "3s5z_vs_3s6z"), (0, 0)),
    **dict.fromkeys(("so_many_baneling", "2s_vs_1sc", "2m_vs_1z", "MMM", "MMM2", "corridor"), (0, 0)),
}
_PLAIN = ("hard:attack-move", "hard:wait")
_COLUMNS = ("pool", "scripts", "their_qmix", "their_best")


def scores(map_name: str, episodes: int) -> dict:
    members = {
        script.name: 100
        * api.evaluate(f"zoo:{map_name}", opponent=script.name, episodes=episodes)["win_rate"]
        for script in scripts_named("hard", map_name)
    }
    plain = ("hard:nearest",) if map_name == "6h_vs_8z" else _PLAIN
    scripts = mean(rate for name, rate in members.items() if name not in plain)
    figures = mean(members.values()), scripts, *BLACK_BOX[map_name]
    return dict(zip(_COLUMNS, figures, strict=True)) | {"members": members}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("maps", nargs="*", default=list(BLACK_BOX), metavar="MAP")
    parser.add_argument("--episodes", type=int, default=64, help="against each member")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()
    results = {map_name: scores(map_name, args.episodes) for map_name in args.maps}
    results["mean"] = {column: mean(row[column] for row in results.values()) for column in _COLUMNS}
    if args.json:
        print(json.dumps(results))
        return
    print(" " * 16, *(f"{column:>10}" for column in _COLUMNS))
    for map_name, row in results.items():
        members = (
            f" {name.removeprefix('hard:')} {rate:.0f}" for name, rate in row.get("members", {}).items()
        )
        print(f"{map_name:16}", *(f"{row[column]:10.1f}" for column in _COLUMNS), *members)


if __name__ == "__main__":
    main()
