"""`sweep smacv2` on the three smallest scenarios, beside the figures that were published for them."""

import argparse
from statistics import mean

from benchmarks.command import add_sweep_flags, swept
from benchmarks.tables import Tables, new_parser, run

# In percent: QMIX's, and HPN-VDN's.
PUBLISHED = {"zerg_5_vs_5": (40, 78), "protoss_5_vs_5": (69, 82), "terran_5_vs_5": (63, 77)}


def measure(args: argparse.Namespace) -> Tables:
    rows = []
    for name, runs in swept("smacv2", args).items():
        summaries = [each.read_summary() for each in runs["QMIX"]]
        qmix, hpn = [f"{each}%" for each in PUBLISHED.get(name, ())] or ["", ""]
        rows.append(
            {
                "Scenario": f"`{name}`",
                "Steps": f"{mean(each['env_steps'] for each in summaries) / 1e6:.2g}M",
                "Minutes of one core": f"{mean(each['wall_seconds'] for each in summaries) / 60:.0f}",
                "Wins": f"{mean(each['final']['win_rate'] for each in summaries):.0%}",
                "Published: QMIX": qmix,
                "Published: HPN-VDN": hpn,
            }
        )
    return {"smacv2": rows}


def main() -> None:
    parser = new_parser(__doc__, folder=True)
    add_sweep_flags(parser, [102], list(PUBLISHED))
    run(parser, measure)


if __name__ == "__main__":
    main()
