"""The zoo against SMAC-Hard's pools, beside that project's black-box figures.

Both are teams that trained against the stock AI alone. "Scripts alone" leaves out the members that its list
for testing leaves out: the plain attack-move, which is what such a team has learned to beat.
"""

import argparse
from statistics import mean

from benchmarks.tables import Tables, new_parser, run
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
_COLUMNS = ("Zoo: whole pool", "Zoo: scripts alone", "SMAC-Hard: QMIX", "SMAC-Hard: the best of four methods")


def percents(map_name: str, args: argparse.Namespace) -> tuple[float, ...]:
    how = {"episodes": args.episodes, "seed": args.seed}
    members = {
        script.name: 100 * api.evaluate(f"zoo:{map_name}", opponent=script.name, **how)["win_rate"]
        for script in scripts_named("hard", map_name)
    }
    plain = ("hard:nearest",) if map_name == "6h_vs_8z" else _PLAIN
    scripts = mean(rate for name, rate in members.items() if name not in plain)
    return mean(members.values()), scripts, *BLACK_BOX[map_name]


def measure(args: argparse.Namespace) -> Tables:
    found = {f"`{name}`": percents(name, args) for name in args.maps}
    means = {f"The mean of all {len(found)}": map(mean, zip(*found.values(), strict=True))}
    rows = [
        {"Map": name} | {title: f"{each:.0f}%" for title, each in zip(_COLUMNS, figures, strict=True)}
        for name, figures in (means | found).items()
    ]
    return {"hard-pools": rows}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--maps", nargs="+", choices=BLACK_BOX, default=list(BLACK_BOX), metavar="MAP")
    parser.add_argument("--episodes", type=int, default=64, help="against each member")
    parser.add_argument("--seed", type=int, default=0)
    run(parser, measure)


if __name__ == "__main__":
    main()
