"""The battle simulator beside the real StarCraft II: networks trained there, random play, the heuristic, and
recorded steps. Prints the tables of docs/fidelity.md, and exits with 1 if a target is missed."""

import argparse
import csv
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.fidelity.networks import (
    FAILURE_BELOW,
    by_map,
    gaps_by_kind,
    map_rows,
    networks,
)
from benchmarks.fidelity.recorded_battles import Recording, one_step_errors
from benchmarks.fidelity.recorded_wounds import surprise
from parl_apps.envs.battle.evidence import FILE
from parl_apps.envs.battle.maps import map_names
from parl_apps.policies.evaluate import evaluate

EVIDENCE = Path(__file__).resolve().parents[3] / "shared" / "real-sc2"
DATA = Path(__file__).resolve().parents[2] / "docs" / "data"
MAX_MEAN_GAP, MAX_LEFT_OUT_GAP = 6, 9
MIN_REAL_EPISODES = 8

Row = dict[str, Any]


def baselines(evidence: Path, episodes: int) -> list[Row]:
    """Random play and the heuristic on each of SMAC's maps."""
    statistics = json.loads((evidence / "statistics.json").read_bytes())
    rows = []
    for name in map_names()[:23]:
        real = statistics["maps"].get(name, {}).get("random_play", {})
        score = evaluate("random", env=f"battle:{name}", episodes=episodes)
        row = {"map": name, "real episodes": real.get("episodes", 0)}
        for measure in ("return", "length"):
            simulated, seen = score[f"mean_{measure}"], real.get(measure, {})
            row |= {f"real {measure}": seen.get("mean"), f"simulated {measure}": simulated}
        row["within bounds"] = None
        if row["real episodes"] >= MIN_REAL_EPISODES:
            seen = real["return"]
            allowed = max(0.1 * seen["mean"], 3 * seen["std"] / math.sqrt(seen["n"]))
            row["within bounds"] = abs(score["mean_return"] - seen["mean"]) <= allowed
        row["heuristic: reported win %"] = statistics["heuristic"]["win_rates"].get(name, {}).get("percent")
        row["simulated win %"] = (
            100 * evaluate("heuristic", env=f"battle:{name}", episodes=episodes)["win_rate"]
        )
        rows.append(row)
    return rows


def targets(network_rows: list[Row], baseline_rows: list[Row]) -> list[Row]:
    gaps = [row["gap"] for row in network_rows]
    left_out_gaps = [abs(row["win % if left out"] - row["real win %"]) for row in network_rows]
    failures = [row["simulated win %"] for row in network_rows if row["real win %"] < FAILURE_BELOW]
    measured = [
        ("mean gap, each repository left out of the fit", np.mean(left_out_gaps).item(), MAX_LEFT_OUT_GAP),
        (f"mean gap over all {len(gaps)}", np.mean(gaps).item(), MAX_MEAN_GAP),
        ("maps that miss", sum(each.misses for each in by_map(network_rows).values()), 0),
        ("highest win % of a real failure", max(failures, default=0.0), FAILURE_BELOW),
        (
            "maps with random play out of bounds",
            sum(row["within bounds"] is False for row in baseline_rows),
            0,
        ),
    ]
    return [
        {"target": name, "measured": value, "at most": limit, "met": value <= limit}
        for name, value, limit in measured
    ]


def smacv2(episodes: int) -> list[Row]:
    """Random play, beside the one real figure there is: the mean of OG-MARL's 37,874 episodes."""
    score = evaluate("random", env="battle:terran_5_vs_5", episodes=episodes)
    row: Row = {"map": "terran_5_vs_5"}
    for measure, real in (("return", 2.43), ("length", 39.6)):
        row |= {f"real {measure}": real, f"simulated {measure}": score[f"mean_{measure}"]}
    return [row]


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.{3 if 0 < value < 0.1 else 2 if abs(value) < 5 else 1}f}"
    return "" if value is None else str(value)


def _write(network_rows: list[Row], baseline_rows: list[Row]) -> None:
    figures = {name: each._asdict() for name, each in by_map(network_rows).items()}
    FILE.write_text(json.dumps(figures, indent=1) + "\n")
    for name, rows in (("networks", network_rows), ("baselines", baseline_rows)):
        with (DATA / f"fidelity-{name}.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(
                [rows[0], *(map(_cell, row.values()) for row in rows)]
            )


def table(rows: list[Row]) -> str:
    lines = [
        list(rows[0]),
        ["---"] * len(rows[0]),
        *([_cell(value) for value in row.values()] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def evidence_folder(text: str) -> Path:
    if not Path(text, "policies.json").is_file():
        raise argparse.ArgumentTypeError(f"{text} has no policies.json; it is not part of this repository")
    return Path(text)


def add_evidence_flag(parser: argparse.ArgumentParser) -> None:
    about = "the real game's networks and recordings"
    parser.add_argument("--evidence", type=evidence_folder, default=str(EVIDENCE), help=about)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--episodes", type=int, default=256, help="battles for each figure")
    parser.add_argument(
        "--write", action="store_true", help="renew the docs' data, and what runs say of maps"
    )
    add_evidence_flag(parser)
    args = parser.parse_args()
    network_rows, baseline_rows = (
        networks(args.evidence, args.episodes),
        baselines(args.evidence, args.episodes),
    )
    if args.write:
        _write(network_rows, baseline_rows)
    recording = Recording(args.evidence)
    results = {
        "targets": targets(network_rows, baseline_rows),
        "gaps": gaps_by_kind(network_rows),
        "maps": map_rows(by_map(network_rows)),
        "networks": network_rows,
        "baselines": baseline_rows,
        "smacv2": smacv2(8 * args.episodes),  # Random teams make its returns vary more.
        "one_step": [{"side": side, **errors} for side, errors in one_step_errors(recording).items()],
        "wounds": [{"surprise, nats a battle": surprise(recording)}],
    }
    print(json.dumps(results) if args.json else "\n\n".join(table(rows) for rows in results.values()))
    raise SystemExit(not all(row["met"] for row in results["targets"]))
