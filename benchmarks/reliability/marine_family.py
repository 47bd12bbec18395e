"""One team trains on three maps of ODIS's "marine-hard" family, and plays the nine that it has never seen."""

import argparse

from benchmarks.command import side_by_side
from benchmarks.tables import Tables, new_parser, run
from parl_apps import api

TRAINED_ON = "battle:3m,5m_vs_6m,9m_vs_10m"
# In percent: BiKT's, which learns from recorded battles alone.
UNSEEN = {"4m": 99, "5m": 100, "10m": 99, "12m": 99, "7m_vs_8m": 68, "8m_vs_9m": 50}
UNSEEN |= {"10m_vs_11m": 91, "10m_vs_12m": 15, "13m_vs_15m": 4}


def measure(args: argparse.Namespace) -> Tables:
    team, length = args.folder / "team", ["--steps", args.steps, "--lr-anneal-steps", args.steps]
    side_by_side({team: ["qmix", "--env", TRAINED_ON, "--seed", args.seed, *length]})
    scores = api.evaluate(team, env=f"battle:{','.join(UNSEEN)}", episodes=256)
    rows = [("The mean of the nine", scores["win_rate"], sum(UNSEEN.values()) / len(UNSEEN))]
    pairs = zip(UNSEEN.items(), scores["by_map"].values(), strict=True)
    rows += [(f"`{name}`", each["win_rate"], published) for (name, published), each in pairs]
    return {
        "marine-family": [
            {"Map": name, "Wins": f"{won:.0%}", "Published: BiKT": f"{published:.0f}%"}
            for name, won, published in rows
        ]
    }


def main() -> None:
    parser = new_parser(__doc__, folder=True)
    parser.add_argument("--steps", type=int, default=3_000_000)
    parser.add_argument("--seed", type=int, default=102)
    run(parser, measure)


if __name__ == "__main__":
    main()
