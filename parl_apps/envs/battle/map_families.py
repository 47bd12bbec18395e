"""Maps of any size, made from their names: marines, stalkers with zealots, and stalkers against zealots."""

import re
from typing import Any

from parl_apps.envs.smacv2_names import MAX_UNITS_PER_SIDE
from parl_apps.errors import UserError

FORMS = ("Nm", "Nm_vs_Km", "NsKz", "NsKz_vs_PsQz", "Ns_vs_Kz")
_FORM = re.compile(r"#m(_vs_#m)?|#s#z(_vs_#s#z)?|#s_vs_#z".replace("#", "[0-9]{1,18}"))
_UNITS = {"m": "marine", "s": "stalker", "z": "zealot"}
_OURS, _THEIRS = [9, 16], [23, 16]
_PUBLISHED_LIMITS = {
    60: "4m_vs_5m",
    75: "4m",
    80: "6m_vs_7m",
    90: "5m 7m_vs_8m",
    100: "6m",
    110: "7m",
    120: "9m 10m 1s3z",
    130: "1s4z 2s4z",
    140: "9m_vs_10m 1s5z 3s3z 3s4z",
    150: "11m 12m 2s5z 4s3z 4s4z",
    160: "11m_vs_12m 10m_vs_12m 13m_vs_15m 4s5z",
    170: "4s6z",
    180: "3s6z_vs_3s7z 4s5z_vs_4s6z",
    200: "4s6z_vs_4s7z 4s_vs_5z",
    250: "4s_vs_6z",
    300: "3s_vs_6z 4s_vs_7z",
}
"""Of the maps that ODIS (Zhang et al., 2023) added to SMAC, on which transfer is measured."""
_LIMITS = {name: limit for limit, names in _PUBLISHED_LIMITS.items() for name in names.split()}

_Army = dict[str, int]


def _name(army: _Army) -> str:
    return "".join(f"{count}{letter}" for letter, count in army.items())


def _limit(allies: _Army, enemies: _Army) -> int:
    """A little above SMAC's own for battles of that size."""
    n_units = sum(allies.values()) + sum(enemies.values())
    if "m" in allies:
        return min(60 + 5 * n_units, 200)
    return min(100 + 5 * n_units, 300) if "z" in allies else min(100 + 50 * enemies["z"], 400)


def generated_map(name: str) -> tuple[str, dict[str, Any]] | None:
    """Its proper name and its content, as in a map file; or None if the name is of no family."""
    if not _FORM.fullmatch(name.lower()):
        return None
    armies = [
        {letter: int(count) for count, letter in re.findall(r"([0-9]+)([msz])", army)}
        for army in name.lower().split("_vs_")
    ]
    allies, enemies = armies[0], armies[-1]
    if not all(all(army.values()) and sum(army.values()) <= MAX_UNITS_PER_SIDE for army in armies):
        raise UserError(f"{name}: each number must be 1 or more, with {MAX_UNITS_PER_SIDE} a side at most")
    name = _name(allies) if allies == enemies else f"{_name(allies)}_vs_{_name(enemies)}"
    return name, {
        "limit": _LIMITS.get(name) or _limit(allies, enemies),
        "terrain": "strip" if allies.keys() == enemies.keys() else "open",
        "allies": [{"unit": _UNITS[each], "count": count, "at": _OURS} for each, count in allies.items()],
        "enemies": [{"unit": _UNITS[each], "count": count, "at": _THEIRS} for each, count in enemies.items()],
        "goal": _OURS,
        "enemy_type_bits": ["zealot", "stalker"] if len(enemies) > 1 else [],
    }
