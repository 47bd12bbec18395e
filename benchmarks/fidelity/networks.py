"""The networks that ended a run on the real game, played here, and what they say of each map."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.fidelity.left_out import left_out
from parl_apps.envs.battle.evidence import Evidence
from parl_apps.envs.battle.maps import map_names
from parl_apps.policies.evaluate import evaluate

FAILURE_BELOW = 10
"""A network that wins less often than this, in percent, fails."""

Row = dict[str, Any]


def described(evidence: Path) -> Iterator[Row]:
    """Earlier checkpoints are left out, since they would count one run many times."""
    yield from json.loads((evidence / "policies.json").read_bytes())["policies"]
    for policy in json.loads((evidence / "more-policies.json").read_bytes()):
        if policy["last_of_run"]:
            yield policy | {
                "real": {"mean_return": policy.get("real_return"), "length": policy.get("real_length")}
            }


def networks(evidence: Path, episodes: int) -> list[Row]:
    policies = sorted(described(evidence), key=lambda policy: map_names().index(policy["map"]))
    unseen, rows = left_out(Path(policy["file"]).stem for policy in policies), []
    for policy in policies:
        score = evaluate(evidence / policy["file"], env=f"battle:{policy['map']}", episodes=episodes)
        name, real = Path(policy["file"]).stem, policy.get("real", {})
        rows.append(
            {
                "map": policy["map"],
                "network": name.split("__", 1)[1].replace("__", " "),
                "repository": policy["repo"],
                "left out": "yes" if name in unseen else "",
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


def _winning(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["real win %"] >= FAILURE_BELOW]


def of_unseen_repositories(rows: list[Row]) -> list[Row]:
    """An author's networks share habits, so one that was left out says little if its siblings were fitted."""
    seen = {row["repository"] for row in rows if not row["left out"]}
    return [row for row in rows if row["repository"] not in seen]


def gaps_by_kind(rows: list[Row]) -> list[Row]:
    """A network that fails in both games has a small gap for free, so those that win are shown apart."""
    kinds = {
        "all": rows,
        "winning": _winning(rows),
        "in the fit": [row for row in rows if not row["left out"]],
        "of repositories left out of the fit": of_unseen_repositories(rows),
    }
    return [
        {
            "networks": kind,
            "number": len(some),
            "mean gap": mean(row["gap"] for row in some),
            "simulated less real": mean(row["simulated win %"] - row["real win %"] for row in some),
        }
        for kind, some in kinds.items()
        if some
    ]


def by_map(rows: list[Row]) -> dict[str, Evidence]:
    found = {}
    for name in dict.fromkeys(row["map"] for row in rows):
        own = [row for row in rows if row["map"] == name]
        gaps, winners = [row["gap"] for row in own], _winning(own)
        sources = len({row["repository"] for row in winners})
        found[name] = Evidence(len(own), len(winners), sources, round(mean(gaps), 1), round(max(gaps), 1))
    return found


def map_rows(evidence_by_map: dict[str, Evidence]) -> list[Row]:
    """The table that opens docs/fidelity.md."""
    return [
        {
            "Map": f"`{name}`",
            "Networks": each.networks,
            "Those that win": each.winners,
            "Their repositories": each.sources,
            "Mean gap": f"{each.mean_gap:.1f}",
            "Largest gap": f"{each.largest_gap:.0f}",
            "Can a result be trusted?": "**No**" if each.misses else "Yes" if each.is_enough else "Unproven",
        }
        for name, each in evidence_by_map.items()
    ]
