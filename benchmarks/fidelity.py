"""The battle simulator beside the real StarCraft II: networks trained there, random play, the heuristic, and
recorded steps. Prints the tables of docs/fidelity.md, and exits with 1 if a target is missed."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.recorded_battles import Recording, one_step_errors
from parl_apps.envs.battle.maps import map_names
from parl_apps.policies.evaluate import evaluate

EVIDENCE = Path(__file__).resolve().parents[2] / "shared" / "real-sc2"
MAX_MEAN_GAP, MAX_CORE_GAP = 15, 25
CORE_MAPS = ("3m", "8m", "2s3z", "3s5z", "5m_vs_6m")
FAILURE_BELOW = 10
"""A network that wins less often than this, in percent, fails."""
MIN_REAL_EPISODES = 25

Row = dict[str, Any]


def networks(evidence: Path, episodes: int) -> list[Row]:
    rows = []
    for policy in json.loads((evidence / "policies.json").read_bytes())["policies"]:
        score = evaluate(evidence / policy["file"], env=f"battle:{policy['map']}", episodes=episodes)
        real = policy.get("real", {})
        rows.append(
            {
                "map": policy["map"],
                "network": Path(policy["file"]).stem.split("__", 1)[1].replace("__", " "),
                "real win %": 100 * policy["real_win_rate"],
                "simulated win %": 100 * score["win_rate"],
                "gap": 100 * abs(score["win_rate"] - policy["real_win_rate"]),
                "real return": real.get("mean_return"),
                "simulated return": score["mean_return"],
                "real length": real.get("length"),
                "simulated length": score["mean_length"],
            }
        )
    return rows


def baselines(evidence: Path, episodes: int) -> list[Row]:
    """Random play and the heuristic on each of SMAC's maps."""
    statistics = json.loads((evidence / "statistics.json").read_bytes())
    rows = []
    for name in map_names()[:23]:
        real = statistics["maps"].get(name, {}).get("random_play", {})
        score = evaluate("random", env=f"battle:{name}", episodes=episodes)
        row, close = {"map": name, "real episodes": real.get("episodes", 0)}, []
        for measure in ("return", "length"):
            simulated, seen = score[f"mean_{measure}"], real.get(measure, {})
            row |= {f"real {measure}": seen.get("mean"), f"simulated {measure}": simulated}
            if row["real episodes"] >= MIN_REAL_EPISODES:
                allowed = max(0.1 * seen["mean"], 2 * seen["std"] / math.sqrt(seen["n"]))
                close.append(abs(simulated - seen["mean"]) <= allowed)
        row["within bounds"] = all(close) if close else None
        row["heuristic: reported win %"] = statistics["heuristic"]["win_rates"].get(name, {}).get("percent")
        row["simulated win %"] = (
            100 * evaluate("heuristic", env=f"battle:{name}", episodes=episodes)["win_rate"]
        )
        rows.append(row)
    return rows


def targets(network_rows: list[Row], baseline_rows: list[Row]) -> list[Row]:
    def mean_gap(maps: tuple[str, ...] | list[str]) -> float:
        return float(np.mean([row["gap"] for row in network_rows if row["map"] in maps]))

    failures = [row["simulated win %"] for row in network_rows if row["real win %"] < FAILURE_BELOW]
    measured = [
        ("mean gap over all networks", mean_gap(map_names()), MAX_MEAN_GAP),
        *((f"mean gap on {name}", mean_gap([name]), MAX_CORE_GAP) for name in CORE_MAPS),
        ("highest win % of a real failure", max(failures), FAILURE_BELOW),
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


def table(rows: list[Row]) -> str:
    def cell(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "**no**"
        if isinstance(value, float):
            return f"{value:.{3 if 0 < value < 0.1 else 2 if value < 5 else 1}f}"
        return "" if value is None else str(value)

    lines = [
        list(rows[0]),
        ["---"] * len(rows[0]),
        *([cell(value) for value in row.values()] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--episodes", type=int, default=256, help="battles for each figure")
    parser.add_argument(
        "--evidence", type=Path, default=EVIDENCE, help="the folder of networks and recordings"
    )
    args = parser.parse_args()
    if not (args.evidence / "policies.json").is_file():
        parser.error(f"{args.evidence} has no policies.json; the evidence is not part of this repository")
    network_rows, baseline_rows = (
        networks(args.evidence, args.episodes),
        baselines(args.evidence, args.episodes),
    )
    results = {
        "targets": targets(network_rows, baseline_rows),
        "networks": network_rows,
        "baselines": baseline_rows,
        "one_step": [
            {"side": side, **errors} for side, errors in one_step_errors(Recording(args.evidence)).items()
        ],
    }
    print(json.dumps(results) if args.json else "\n\n".join(table(rows) for rows in results.values()))
    raise SystemExit(not all(row["met"] for row in results["targets"]))


if __name__ == "__main__":
    main()
