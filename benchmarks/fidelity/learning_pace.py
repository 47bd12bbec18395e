"""Whether methods learn the simulator's battles as fast as the real game's, and in the same order.

pace     QMIX and VDN are within 15 points of the real curves, up to 1M steps.
order    Of IQL, VDN, QMIX and QPLEX, the same one leads in 4 of 5 pairs that really differ by over 15 points.
pymarl2  QMIX with PyMARL2's settings is within 20 points on three hard maps, at 1M and 2M steps.

Trains into --runs, a run on each core, or goes on with what is there. Then compares the runs, and exits with
1 if a study misses or is unfinished. The filters choose both what is trained and what is judged.
"""

import argparse
import json
import logging
import sys
import tempfile
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.fidelity.compare import add_evidence_flag, table
from benchmarks.fidelity.curves import (
    COLUMNS,
    PYMARL2,
    WINDOW,
    Row,
    closeness,
    median_at,
    orders,
    real_curves,
    simulated_curves,
)
from parl_apps import api
from parl_apps.envs.battle.battles import RULES_VERSION
from parl_apps.errors import RunError, UserError
from parl_apps.runs.folder import read_config

METHODS: dict[str, dict[str, Any]] = {
    "QMIX": {"config": "qmix-pymarl"},
    "VDN": {"config": "qmix-pymarl", "mixer": "vdn"},
    "IQL": {"config": "qmix-pymarl", "mixer": "none"},
    # The real runs have this larger mixer, and not that of qmix-qplex.
    "QPLEX": {"config": "qmix-pymarl", "mixer": "qplex", "qplex_heads": 10, "qplex_layers": 3},
    # The real runs keep these settings on 6h_vs_8z too, where PyMARL2's authors change two.
    PYMARL2: {"config": "qmix-pymarl2"},
}


@dataclass(frozen=True)
class Study:
    maps: tuple[str, ...]
    methods: tuple[str, ...]
    steps: tuple[int, ...]
    allowed: float | None = None
    """Points outside the real range; None compares the methods' order instead."""
    share: float = 1
    """Of the comparisons, which must be met."""

    def within(self, maps: list[str], methods: list[str], last_step: int) -> "Study":
        return replace(
            self,
            maps=tuple(name for name in self.maps if name in maps),
            methods=tuple(name for name in self.methods if name in methods),
            steps=tuple(step for step in self.steps if step <= last_step),
        )

    def sweep(self) -> dict[str, Any]:
        return {
            "algorithms": [{method: METHODS[method]} for method in self.methods],
            "games": [f"battle:{name}" for name in self.maps],
            "settings": {"steps": max(self.steps) + WINDOW},
        }

    def compare(self, folder: Path, evidence: Path) -> list[Row]:
        if self.allowed is None:
            return orders(folder, evidence, self.maps, self.methods, self.steps)
        return closeness(folder, evidence, product(self.maps, self.methods), self.steps, self.allowed)

    def verdict(self, rows: list[Row]) -> Row:
        n_met, n_not_run = (sum(row["met"] is value for row in rows) for value in (True, None))
        return {
            "comparisons": len(rows),
            "met": n_met,
            "not run": n_not_run,
            "passes": n_met > 0 and not n_not_run and n_met / len(rows) >= self.share,
        }


_TO_1M = (250_000, 500_000, 1_000_000)
STUDIES = {
    "pace": Study(("2s3z", "5m_vs_6m", "2s_vs_1sc", "2c_vs_64zg"), ("QMIX", "VDN"), _TO_1M, allowed=15),
    "order": Study(
        ("3s5z", "5m_vs_6m", "2s_vs_1sc", "3s_vs_5z"), ("QMIX", "VDN", "IQL", "QPLEX"), _TO_1M, share=4 / 5
    ),
    "pymarl2": Study(("corridor", "MMM2", "6h_vs_8z"), (PYMARL2,), (1_000_000, 2_000_000), allowed=20),
}


def train(study: Study, folder: Path, seed: int) -> None:
    """Studies share the runs that they have in common."""
    with tempfile.TemporaryDirectory() as scratch:
        (file := Path(scratch, "study.yaml")).write_text(json.dumps(study.sweep()))
        try:
            api.sweep(file, folder, seeds=[seed])
        except RunError as error:  # Hours of other runs need not wait for the one that failed.
            print(error, file=sys.stderr)


def under_other_rules(folder: Path) -> list[str]:
    """The runs there that say nothing of today's simulator, since any part of them was played in another."""
    rules = {
        str(path.parent.relative_to(folder)): read_config(path)[1].get("facts", {}).get("battle_rules", ())
        for path in folder.glob("*/*/seed-*/config.yaml")
    }
    return sorted(name for name, versions in rules.items() if set(map(int, versions)) != {RULES_VERSION})


def plot(study: Study, folder: Path, evidence: Path, path: Path) -> None:
    figure = Figure(figsize=(10, 3.1), layout="constrained")
    all_axes = figure.subplots(1, len(study.maps), sharey=True, squeeze=False)[0]
    for axes, map_name in zip(all_axes, study.maps, strict=True):
        for method in study.methods:
            colour = f"C{list(METHODS).index(method)}"
            for real in real_curves(evidence, map_name, method):
                millions = np.array([0, *real]) / 1e6
                axes.plot(millions, [0, *real.values()], "o:", color=colour, label=f"{method}, StarCraft II")
            curves = simulated_curves(folder, map_name, method)
            for curve in curves:
                axes.plot(np.array(list(curve)) / 1e6, list(curve.values()), color=colour, lw=0.7, alpha=0.4)
            steps = list(max(curves, key=len, default={}))
            medians = [median_at(curves, step) for step in steps]
            axes.plot(np.array(steps) / 1e6, medians, color=colour, label=f"{method}, simulator")
        end = max(study.steps) / 1e6
        axes.set(title=map_name, xlabel="million steps", xlim=(-0.04 * end, 1.04 * end), ylim=(-3, 103))
    all_axes[0].set_ylabel("test wins, %")
    handles, labels = all_axes[0].get_legend_handles_labels()
    lines = dict(zip(labels, handles, strict=True))
    figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    maps = list(dict.fromkeys(name for study in STUDIES.values() for name in study.maps))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=Path, required=True, help="the folder of runs, and of the plots")
    parser.add_argument("--studies", nargs="+", choices=list(STUDIES), default=list(STUDIES))
    parser.add_argument("--maps", nargs="+", choices=maps, default=maps, metavar="MAP")
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="to train; all there count")
    parser.add_argument("--steps", type=int, choices=list(COLUMNS), default=max(COLUMNS), help="at most")
    parser.add_argument("--compare-only", action="store_true", help="train nothing")
    add_evidence_flag(parser)
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("parl_apps.experiments").setLevel(logging.INFO)
    studies = {name: STUDIES[name].within(args.maps, args.methods, args.steps) for name in args.studies}
    studies = {name: study for name, study in studies.items() if study.maps and study.methods and study.steps}
    if not studies:
        parser.error("no study has those maps, methods and steps together")
    if args.compare_only and not args.runs.is_dir():
        parser.error(f"{args.runs} is not a folder of runs")
    try:
        if stale := under_other_rules(args.runs):
            parser.error(f"{args.runs} holds runs under other rules than version {RULES_VERSION}: {stale[0]}")
        # A seed at a time, so that every study has an early answer.
        for seed, study in product([] if args.compare_only else args.seeds, studies.values()):
            train(study, args.runs, seed)
    except UserError as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        parser.exit(130, "Every run is saved, and this same command goes on with them.\n")
    verdicts = []
    for name, study in studies.items():
        if rows := study.compare(args.runs, args.evidence):
            print(f"{name}\n\n{table(rows)}\n")
        plot(study, args.runs, args.evidence, args.runs / f"learning-{name}.png")
        verdicts.append({"study": name, **study.verdict(rows)})
    print(table(verdicts))
    raise SystemExit(not all(verdict["passes"] for verdict in verdicts))


if __name__ == "__main__":
    main()
