"""SMAC's sizes, and users' map files."""

import numpy as np
import pytest

from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.maps import load_map
from parl_apps.envs.battle.units import unit_types
from parl_apps.errors import UserError
from tests.envs.play import reset

# Agents, step limit, observation, state and actions, as SMAC's own size methods give them.
SIZES = {
    "3m": (3, 60, 30, 48, 9),
    "8m": (8, 120, 80, 168, 14),
    "25m": (25, 150, 250, 950, 31),
    "5m_vs_6m": (5, 70, 55, 98, 12),
    "8m_vs_9m": (8, 120, 85, 179, 15),
    "10m_vs_11m": (10, 150, 105, 243, 17),
    "27m_vs_30m": (27, 180, 285, 1170, 36),
    "MMM": (10, 150, 160, 290, 16),
    "MMM2": (10, 180, 176, 322, 18),
    "2s3z": (5, 120, 80, 120, 11),
    "3s5z": (8, 150, 128, 216, 14),
    "3s5z_vs_3s6z": (8, 170, 136, 230, 15),
    "3s_vs_3z": (3, 150, 36, 54, 9),
    "3s_vs_4z": (3, 200, 42, 61, 10),
    "3s_vs_5z": (3, 250, 48, 68, 11),
    "1c3s5z": (9, 180, 162, 270, 15),
    "2m_vs_1z": (2, 150, 16, 26, 7),
    "corridor": (6, 400, 156, 282, 30),
    "6h_vs_8z": (6, 150, 78, 140, 14),
    "2s_vs_1sc": (2, 300, 17, 27, 7),
    "so_many_baneling": (7, 100, 202, 397, 38),
    "bane_vs_bane": (24, 200, 336, 984, 30),
    "2c_vs_64zg": (2, 400, 332, 342, 70),
    "terran_5_vs_5": (5, 200, 82, 120, 11),
    "protoss_10_vs_11": (10, 200, 191, 327, 17),
    "zerg_20_vs_23": (20, 200, 346, 858, 29),
}
MAP = """format_version: 1
limit: 40
allies:
  - {unit: Marine, count: 2, at: [9, 16]}
enemies:
  - {unit: spine crawler, at: [20, 16]}
"""


@pytest.mark.parametrize("name", SIZES)
def test_sizes(name):
    spec = BattleEnv(name, 1).spec
    assert (spec.n_agents, spec.max_steps, *spec.obs_shape, spec.state_size, spec.n_actions) == SIZES[name]


def test_a_mistyped_map_gets_the_nearest_name():
    assert BattleEnv("mmm2", 1).spec.name == "battle:MMM2"
    with pytest.raises(UserError, match="did you mean '5m_vs_6m'"):
        BattleEnv("5m_v_6m", 1)


def test_a_users_map(tmp_path):
    (tmp_path / "own.yaml").write_text(MAP)
    spec = BattleEnv(str(tmp_path / "own.yaml"), 1).spec
    assert (spec.n_agents, spec.max_steps, spec.n_actions) == (2, 40, 7)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Marine", "Marin", "allies, group 1: unknown unit 'Marin'; did you mean 'marine'"),
        ("count: 2", "count: 1e9", "over the limit of 64"),
        ("[9, 16]", "[9, 99]", "allies, group 1: at.1"),
        ("Marine", "medivac", "only healers"),
        ("limit: 40", "limt: 40", "did you mean 'limit'"),
        ("limit: 40", "terrain: stripe", "did you mean 'strip'"),
        ("limit: 40", "terrain: corridor", r"marine cannot stand at \[9, 16\]"),
        ("limit: 40", "terrain: ....", "terrain has 1 rows"),
        ("limit: 40", "units: {elite: {health: 60}}", "units, elite: like is missing"),
        ("limit: 40", "units: {elite: marine}", "units, elite: write it like"),
        ("limit: 40", "units: {elite: {like: marin}}", "did you mean 'marine'"),
        ("limit: 40", "units: {marine: {helth: 60}}", "did you mean 'health'"),
        ("limit: 40", "units: {marine: {speed: 50}}", "speed: .* 4.9"),
        ("limit: 40", "units: {stalker: {range: 20, period: 1}}", "period must be at least 1.3"),
        ("limit: 40", "units: {medivac: {damage: 5}}", "damage would have no effect"),
        ("limit: 40", "hunt: random\ngoal: [9, 16]", "either march to a goal or hunt"),
        ("limit: 40", "hunt: weakest", "hunt: .*nearest.* or .*random"),
        ("format_version: 1", "format_version: 4", "format_version"),
    ],
)
def test_mistakes_in_a_map_are_named(tmp_path, old, new, message):
    (tmp_path / "own.yaml").write_text(MAP.replace(old, new))
    with pytest.raises(UserError, match=f"own.yaml: .*{message}"):
        BattleEnv(str(tmp_path / "own.yaml"), 1)


def test_a_crowd_is_packed_tighter_before_it_is_refused(tmp_path):
    def crowd(terrain, count):
        side = f"[{{unit: colossus, count: {count}, at: [16, 17]}}]"
        (tmp_path / "crowd.yaml").write_text(f"terrain: {terrain}\nallies: {side}\nenemies: {side}\n")
        return BattleEnv(str(tmp_path / "crowd.yaml"), 1)

    env = crowd("plateau", 48)  # The most that version 2 of the rules had room for.
    reset(env, 0)
    assert len({*env.units_EU[0][["x", "y"]].tolist()}) == 96 and (env.units_EU["radius"] == 1).all()
    islet = ["#" * 14 + ("." if 13 <= row < 17 else "#") * 4 + "#" * 14 for row in range(32)]
    with pytest.raises(UserError, match=r"no room for all the units at \[16, 17\]"):
        crowd("\n  ".join(["|", *islet]), 20)


def test_a_map_of_version_3_says_whom_enemies_hunt(tmp_path):
    (tmp_path / "own.yaml").write_text(MAP.replace("format_version: 1", "format_version: 3\nHunt: Random"))
    assert load_map(str(tmp_path / "own.yaml"))[1].hunt == "random"


def test_a_maps_own_units(tmp_path):
    (tmp_path / "own.yaml").write_text(
        "format_version: 2\n"
        "units:\n"
        "  Sniper: {like: marine, damage: 2e1, range: 8, mask_range: 9, shield: 10}\n"
        "  marine: {health: 100, armour: 3}\n"
        "allies: [{unit: sniper, at: [16, 20]}, {unit: marine, at: [5, 5]}]\n"
        "enemies: [{unit: marine, at: [16, 12]}]\n"
    )
    env = BattleEnv(str(tmp_path / "own.yaml"), 1)
    reset(env, 0)
    step = env.step(np.array([[1, 6]]))
    assert env.units_EU["health"][0].tolist() == [100, 45, 100 - 17] and env.units_EU["y"][0, 1] == 20
    assert step.obs_ENO[0, 1, -4:].tolist() == [1, 1, 0, 1], "health, shield, and the bits marine and sniper"
    assert env.draw(0).any()
    assert unit_types()["marine"].health == 45
