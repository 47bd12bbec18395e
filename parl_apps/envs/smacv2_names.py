"""SMACv2's scenario names, `RACE_N_vs_M`, and their teams, which the simulator and the real game share."""

import re

from parl_apps.errors import UserError

MAX_UNITS_PER_SIDE = 64
RACES = {
    "protoss": ("stalker", "zealot", "colossus"),
    "terran": ("marine", "marauder", "medivac"),
    "zerg": ("zergling", "hydralisk", "baneling"),
}
"""Each race's units, in the order of their type bits."""
TEAM_WEIGHTS = (0.45, 0.45, 0.1)
"""The chance of each of them, for each place in a team."""
NEVER_A_WHOLE_TEAM = ("medivac", "baneling")
_PUBLISHED_SIZES = ("5_vs_5", "10_vs_10", "10_vs_11", "20_vs_20", "20_vs_23")
PUBLISHED = tuple(f"{race}_{sizes}" for race in RACES for sizes in _PUBLISHED_SIZES)


def parse_scenario(name: str) -> tuple[str, int, int] | None:
    """The race and the numbers of allies and enemies, or None if the name is of another form."""
    match = re.fullmatch(rf"({'|'.join(RACES)})_([0-9]{{1,18}})_vs_([0-9]{{1,18}})", name.lower())
    if match is None:
        return None
    n_allies, n_enemies = int(match[2]), int(match[3])
    if not (1 <= n_allies <= MAX_UNITS_PER_SIDE and 1 <= n_enemies <= MAX_UNITS_PER_SIDE):
        raise UserError(f"{name}: each side must have 1 to {MAX_UNITS_PER_SIDE} units")
    return match[1], n_allies, n_enemies
