"""The scores of each `zoo:MAP`, and of `zoo:all` on SMAC's maps and on maps that it never saw."""

import argparse
from statistics import mean

from benchmarks.tables import Tables, new_parser, run, span
from parl_apps import api

UNSEEN = {
    "Unseen marines": ("4m", "12m", "40m", "7m_vs_8m", "13m_vs_15m", "10m_vs_12m"),
    "Unseen stalkers and zealots": ("1s3z", "4s6z", "5s3z", "4s_vs_5z"),
    "SMACv2, whose starts and ranges it never met": ("protoss_5_vs_5", "terran_5_vs_5", "zerg_5_vs_5"),
}
N_WORST = 4


def _row(title: str, wins: dict[str, float]) -> dict[str, str]:
    names = ", ".join(f"`{name}`" for name in wins)
    return {"Maps": f"{title}: {names}", "Wins": ", ".join(f"{each:.0%}" for each in wins.values())}


def measure(args: argparse.Namespace) -> Tables:
    how = {"episodes": args.episodes, "seed": args.seed}
    smac = {name: each["win_rate"] for name, each in api.evaluate("zoo:all", **how)["by_map"].items()}
    rows = [
        {"Maps": f"The mean of SMAC's {len(smac)}", "Wins": f"{mean(smac.values()):.1%}"},
        _row("Its worst", {name: smac[name] for name in sorted(smac, key=smac.get)[:N_WORST]}),
    ]
    for title, names in UNSEEN.items():
        wins = {name: api.evaluate("zoo:all", env=f"battle:{name}", **how)["win_rate"] for name in names}
        rows.append(_row(title, wins))
    own = [api.evaluate(f"zoo:{name}", **how)["win_rate"] for name in smac]
    stock = {"Teams": f"The {len(own)} of `zoo:MAP`", "Wins": span(own, "{:.0%}")}
    return {"stock-teams": [stock], "generalist": rows}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--episodes", type=int, default=256, help="on each map")
    parser.add_argument("--seed", type=int, default=7)
    run(parser, measure)


if __name__ == "__main__":
    main()
