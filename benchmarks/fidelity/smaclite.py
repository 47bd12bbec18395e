"""Teams in SMAClite, an engine that others wrote, beside their win rates in ours.

python -m benchmarks.fidelity.smaclite [TEAM ...] [--evidence [FOLDER]] [--maps MAP ...] [--json]

A team is a run's folder, a policy file or zoo:MAP, and by default they are the zoo's. The controls are
networks that were trained on the real game: what they lose there is SMAClite's own distance from it.
SMAClite (uoe-agents/smaclite) and its C++ steering (micadam/SMAClite-Python-RVO2) must be on PYTHONPATH.
"""

import argparse
import contextlib
import io
import json
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.fidelity.compare import EVIDENCE, evidence_folder, table
from benchmarks.fidelity.networks import FAILURE_BELOW, described
from benchmarks.fidelity.smaclite_view import HEALER, Placed, View, agent_order, enemy_order, has_won
from parl_apps import api
from parl_apps.envs.battle.maps import load_map
from parl_apps.envs.opponents import STOCK
from parl_apps.errors import UserError
from parl_apps.policies.load import open_policy
from parl_apps.policies.player import Player

MAPS = (
    *("10m_vs_11m", "27m_vs_30m", "MMM", "MMM2", "2s3z", "3s5z", "3s5z_vs_3s6z", "3s_vs_5z"),
    *("corridor", "2s_vs_1sc", "bane_vs_bane", "2c_vs_64zg"),
)
FASTER = 1.4
"""SMAClite's units do in 16 ticks what takes the real game's this many times as long."""
NUDGE = 0.02
"""In cells, and less than half the gap that SMAClite leaves between units."""
EPISODES_HERE = 256

Row = dict[str, Any]


class Team(NamedTuple):
    source: str
    map_name: str
    real_win_rate: float | None = None


def _slowed(map_info: Any) -> Any:
    """The map with units that move, fire and mend as much in a step as the real game's."""
    from smaclite.env.units.unit_type import CustomUnitType

    def slow(kind: Any) -> Any:
        stats = kind.stats
        rates = {"speed": stats.speed / FASTER, "hp_regen": stats.hp_regen / FASTER}
        return CustomUnitType(replace(stats, cooldown=stats.cooldown * FASTER, **rates), stats.name)

    groups = [replace(group, units=[(slow(kind), n) for kind, n in group.units]) for group in map_info.groups]
    bits = {slow(kind): bit for kind, bit in (map_info.unit_type_ids or {}).items()}
    return replace(map_info, groups=groups, unit_type_ids=bits)


def open_smaclite(map_name: str, *, as_shipped: bool) -> Any:
    from smaclite.env import SMACliteEnv
    from smaclite.env.maps.map import MapPreset

    map_info = MapPreset[f"MAP_{map_name.upper()}"].value
    with contextlib.redirect_stdout(io.StringIO()):  # It announces its steering.
        return SMACliteEnv(map_info if as_shipped else _slowed(map_info), use_cpp_rvo2=True)


def _placed(units: dict[int, Any]) -> list[Placed]:
    return [Placed(unit.type.stats.name, *unit.pos.tolist()) for unit in units.values()]


def _view(lite: Any, map_name: str, seed: int) -> View:
    """The real game lists enemies anew in each battle, so they are listed as in one of ours."""
    battle_map, here = load_map(map_name)[1], api.StarCraft2Env(map_name, seed=seed)
    kinds = here.get_unit_types()[here.n_agents :]
    listed = [Placed(kinds[m], unit.pos.x, unit.pos.y) for m, unit in here.enemies.items()]
    bit_of = {kind.stats.name: bit for kind, bit in (lite.map_info.unit_type_ids or {}).items()}
    agent_N = agent_order(agents := _placed(lite.agents))
    return View(
        agent_N,
        enemy_order(_placed(lite.enemies), listed),
        ally_bit_B=[bit_of[kind] for kind in battle_map.type_bits],
        enemy_bit_B=[bit_of[kind] for kind in battle_map.foe_bits],
        heals_N=[agents[its].kind == HEALER for its in agent_N],
        enemy_row=lite.enemy_feat_size,
        ally_row=lite.ally_feat_size,
    )


def _nudge(lite: Any, seed: int) -> None:
    """SMAClite's only chance is the order of play, so from its one start it would repeat a few battles."""
    rng = np.random.default_rng(seed)
    for unit in lite.all_units.values():
        unit.pos += rng.uniform(-NUDGE, NUDGE, 2)
    for finder in (lite.neighbour_finder_ally, lite.neighbour_finder_enemy, lite.neighbour_finder_all):
        finder.update()


def wins(player: Player, lite: Any, map_name: str, seed: int) -> bool:
    """One battle, under SMAC's time limit and its rule for who has won."""
    lite.reset(seed=seed)
    view = _view(lite, map_name, seed)
    _nudge(lite, seed)
    obs_NO = lite.get_obs()
    player.reset()
    for _ in range(load_map(map_name)[1].limit):
        mask_NA = np.array(lite.get_avail_actions())
        action_N = player.act(view.observations(np.array(obs_NO), mask_NA), view.masks(mask_NA))
        obs_NO, *_ = lite.step(view.orders(action_N))
        won = has_won(*([unit.kind for unit in _placed(army)] for army in (lite.agents, lite.enemies)))
        if won is not None:
            return won
    return False


def score(team: Team, episodes: int, *, as_shipped: bool) -> Row:
    game: dict[str, Any] = {"env": f"battle:{team.map_name}", "opponent": STOCK}
    player, lite = api.load_policy(team.source, **game), open_smaclite(team.map_name, as_shipped=as_shipped)
    is_control = team.real_win_rate is not None
    return {
        "map": team.map_name,
        "team": Path(team.source).stem.split("__", 1)[1].replace("__", " ") if is_control else team.source,
        "real win %": None if team.real_win_rate is None else 100 * team.real_win_rate,
        "win % here": 100 * api.evaluate(team.source, episodes=EPISODES_HERE, **game)["win_rate"],
        "win % in SMAClite": 100.0
        * mean(wins(player, lite, team.map_name, seed) for seed in range(episodes)),
    }


def named_team(source: str) -> Team:
    game = open_policy(source, {}).game.env
    if (map_name := game.partition(":")[2]) not in MAPS or not game.startswith("battle:"):
        raise UserError(f"{source} plays {game}, and SMAClite has only these battles: {', '.join(MAPS)}")
    return Team(source, map_name)


def controls(evidence: Path) -> list[Team]:
    """A network that fails in the real game fails anywhere, so only those that win are played."""
    return [
        Team(str(evidence / policy["file"]), policy["map"], policy["real_win_rate"])
        for policy in described(evidence)
        if policy["map"] in MAPS and 100 * policy["real_win_rate"] >= FAILURE_BELOW
    ]


def by_map(rows: list[Row]) -> list[Row]:
    """Each map's teams beside its controls, and then the mean over the maps that have both."""

    def average(some: list[Row], column: str) -> float | None:
        return mean(row[column] for row in some) if some else None

    found = []
    for map_name in dict.fromkeys(row["map"] for row in rows):
        teams = [row for row in rows if row["map"] == map_name and row["real win %"] is None]
        real = [row for row in rows if row["map"] == map_name and row["real win %"] is not None]
        found.append(
            {
                "Map": f"`{map_name}`",
                "Team, here": average(teams, "win % here"),
                "Team, SMAClite": average(teams, "win % in SMAClite"),
                "Controls": len(real),
                "Controls, real game": average(real, "real win %"),
                "Controls, here": average(real, "win % here"),
                "Controls, SMAClite": average(real, "win % in SMAClite"),
            }
        )
    if both := [row for row in found if None not in row.values()]:
        means = {column: average(both, column) for column in found[0] if "," in column}
        found.append(both[0] | means | {"Map": "Mean of the maps with both", "Controls": None})
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("teams", nargs="*", default=[f"zoo:{name}" for name in MAPS], metavar="TEAM")
    parser.add_argument("--maps", nargs="+", choices=MAPS, default=MAPS, metavar="MAP", help="only these")
    parser.add_argument("--episodes", type=int, default=20, help="battles in SMAClite for each team")
    parser.add_argument("--as-shipped", action="store_true", help="leave its units 1.4 times too fast")
    parser.add_argument(
        "--evidence",
        type=evidence_folder,
        nargs="?",
        const=str(EVIDENCE),
        help="also play the real game's networks in this folder, as controls",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()
    if args.episodes < 1:
        parser.error("--episodes must be at least 1")
    try:
        teams = [team for team in map(named_team, args.teams) if team.map_name in args.maps]
    except UserError as error:
        parser.error(str(error))
    if not teams:
        parser.error("none of the teams plays one of --maps")
    if missing := [name for name in ("smaclite", "rvo2") if not find_spec(name)]:
        parser.error(f"{missing[0]} is not on PYTHONPATH; --help says where it is from")
    if args.evidence:
        played = {team.map_name for team in teams}
        teams += [control for control in controls(args.evidence) if control.map_name in played]
    rows = []
    for team in sorted(teams, key=lambda team: MAPS.index(team.map_name)):
        rows.append(row := score(team, args.episodes, as_shipped=args.as_shipped))
        print(f"{row['map']}, {row['team']}: {row['win % in SMAClite']:.0f}%", file=sys.stderr, flush=True)
    results = {"teams": rows, "maps": by_map(rows)} if args.evidence else {"teams": rows}
    print(json.dumps(results) if args.json else "\n\n".join(map(table, results.values())))


if __name__ == "__main__":
    main()
