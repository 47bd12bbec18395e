"""The networks that ended a run on the real game, played here, and what they say of each map."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from parl_apps.envs.battle.evidence import Evidence
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.envs.battle.maps import map_names
from parl_apps.policies.evaluate import evaluate
from tools import real_networks

LEFT_OUT = Path(__file__).with_name("left_out.json")
"""For each repository, the constants that `tools.fit_rules --search` fits without its networks."""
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
    fits, rows = json.loads(LEFT_OUT.read_bytes()), []
    for policy in policies:
        score = evaluate(evidence / policy["file"], env=f"battle:{policy['map']}", episodes=episodes)
        name, real = Path(policy["file"]).stem, policy.get("real", {})
        unfitted = Fitted(**fits.get(policy["repo"], {}))  # A repository that is not there was in no fit.
        left_out = real_networks.play_network(evidence / policy["file"], policy["map"], unfitted, episodes, 0)
        rows.append(
            {
                "map": policy["map"],
                "network": name.split("__", 1)[1].replace("__", " "),
                "repository": policy["repo"],
                "real win %": 100 * policy["real_win_rate"],
                "simulated win %": 100 * score["win_rate"],
                "gap": 100 * abs(score["win_rate"] - policy["real_win_rate"]),
                "win % if left out": 100 * left_out["win_rate"],
                "real return": real.get("mean_return"),
                "simulated return": score["mean_return"],
                "real length": real.get("length"),
                "simulated length": score["mean_length"],
            }
        )
    return rows


def _winning(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["real win %"] >= FAILURE_BELOW]


def gaps_by_kind(rows: list[Row]) -> list[Row]:
    """A network that fails in both games has a small gap for free, so those that win are shown apart.

    An author's networks share habits, so a fit leaves out a whole repository at a time.
    """
    kinds = {
        "all": (rows, "simulated win %"),
        "winning": (_winning(rows), "simulated win %"),
        "each repository left out of the fit": (rows, "win % if left out"),
    }
    return [
        {
            "networks": kind,
            "number": len(some),
            "mean gap": mean(abs(row[column] - row["real win %"]) for row in some),
            "simulated less real": mean(row[column] - row["real win %"] for row in some),
        }
        for kind, (some, column) in kinds.items()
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
