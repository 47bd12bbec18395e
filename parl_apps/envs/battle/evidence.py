"""How far the networks that were trained on the real game vouch for each map of the simulator."""

import json
from functools import cache
from typing import NamedTuple

from parl_apps.envs.battle.units import DATA

FILE = DATA / "evidence.json"
"""Written by `python -m benchmarks.fidelity --write`."""
MAX_MEAN_GAP, MAX_GAP = 12, 25
MIN_WINNERS, MIN_SOURCES = 3, 2
"""One author's networks, or one or two, can all win by luck under wrong rules."""


class Evidence(NamedTuple):
    """Gaps are between real and simulated win rates, in points."""

    networks: int = 0
    winners: int = 0
    """Those that win on the real game. One that fails there fails under almost any rules."""
    sources: int = 0
    """The repositories that the winners come from."""
    mean_gap: float = 0.0
    largest_gap: float = 0.0

    @property
    def misses(self) -> bool:
        return self.mean_gap > MAX_MEAN_GAP or self.largest_gap > MAX_GAP

    @property
    def is_enough(self) -> bool:
        return self.winners >= MIN_WINNERS and self.sources >= MIN_SOURCES


@cache
def evidence_by_map() -> dict[str, Evidence]:
    return {name: Evidence(**figures) for name, figures in json.loads(FILE.read_bytes()).items()}


def caveat(map_name: str) -> str:
    """What a run should know of its map, or nothing where a result can be trusted."""
    evidence = evidence_by_map().get(map_name, Evidence())
    if evidence.misses:
        return (
            "This map is known to differ from the real game: networks trained there miss their win rates "
            f"here by up to {evidence.largest_gap:.0f} points."
        )
    if not evidence.winners:
        return "No network that wins on the real game vouches for this map."
    return "" if evidence.is_enough else "Too few networks from the real game vouch for this map."
