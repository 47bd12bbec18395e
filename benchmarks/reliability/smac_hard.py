"""`sweep smac-hard`: teams that trained against SMAC-Hard's pools, beside the zoo's and published ones."""

import argparse
from statistics import mean

from benchmarks.command import add_sweep_flags, swept
from benchmarks.tables import Tables, new_parser, run
from parl_apps import api

# In percent, from the README of devindeng94/smac-hard: QMIX's, and the best of five methods'.
PUBLISHED = {
    "3m": (99, 100),
    "2s3z": (41, 87),
    "3s5z": (36, 72),
    "5m_vs_6m": (44, 62),
    "corridor": (31, 31),
    "MMM2": (28, 53),
    "3s5z_vs_3s6z": (0, 26),
    "6h_vs_8z": (2, 6),
    "27m_vs_30m": (3, 12),
    "All 23": (58, 71),
}
EPISODES = 256


def _row(name: str, trained: float, seconds: float, zoo: float) -> dict[str, str]:
    qmix, best = [f"{each}%" for each in PUBLISHED.get(name, ())] or ["", ""]
    return {
        "Map": name if name.startswith("All ") else f"`{name}`",
        "Trained against the pool": f"{trained:.0%}",
        "Minutes of one core": f"{seconds / 60:.1f}",
        "`zoo:MAP`": f"{zoo:.0%}",
        "Published: QMIX": qmix,
        "Published: the best of five methods": best,
    }


def measure(args: argparse.Namespace) -> Tables:
    figures = {}
    for name, runs in swept("smac-hard", args).items():
        summaries = [each.read_summary() for each in runs["QMIX"]]
        figures[name] = (
            mean(summary["last"]["win_rate"] for summary in summaries),
            mean(summary["wall_seconds"] for summary in summaries),
            api.evaluate(f"zoo:{name}", opponent="hard", episodes=EPISODES, seed=args.seeds[0])["win_rate"],
        )
    trained, seconds, zoo = zip(*figures.values(), strict=True)
    whole = _row(f"All {len(figures)}", mean(trained), sum(seconds), mean(zoo))
    return {"smac-hard": [whole, *(_row(name, *each) for name, each in figures.items())]}


def main() -> None:
    parser = new_parser(__doc__, folder=True)
    add_sweep_flags(parser, [103])
    run(parser, measure)


if __name__ == "__main__":
    main()
