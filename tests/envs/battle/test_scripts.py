"""Scripts, by the orders that they give in positions whose answer is plain."""

import numpy as np
import pytest

from parl_apps.envs.battle.battles import Battles
from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.maps import map_names
from parl_apps.envs.battle.opponents.contract import Stock
from parl_apps.envs.battle.opponents.scripts import POOLS, SCRIPT_NAMES, scripts_named
from parl_apps.envs.battle.orders import ATTACK, ATTACK_MOVE, CARRY_ON, HALT, HOLD, MOVE
from parl_apps.envs.battle.units import HEAL
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError


def opened(map_name, n_envs=1):
    battles = Battles(GameSettings(env=f"battle:{map_name}"), n_envs)
    battles.reset(np.ones(n_envs, bool), np.arange(n_envs), (False, False))
    return battles


def blank_memory(battles, army, script):
    return np.zeros((len(battles.units_EU), battles.specs[army].n_agents, script.memory_size), np.float32)


class Position:
    """One battle, whose second army a script commands."""

    def __init__(self, map_name, script_name):
        self.battles, (self.script,) = opened(map_name), scripts_named(script_name, map_name)
        self.foes, self.own = (self.battles.units_EU[0, army] for army in self.battles.armies)
        self.memory_ENM = blank_memory(self.battles, 1, self.script)

    def orders(self, step=0):
        self.battles.battles_E["steps"] = step
        self.script.command(self.battles, 1, np.ones(1, bool), self.memory_ENM)
        return self.battles.order_EU[0, self.battles.armies[1]].copy()

    def targets(self, step=0):
        orders = self.orders(step)
        return np.where(orders["kind"] == ATTACK, orders["target"], -1).tolist()

    def of_kind(self, units, name):
        return np.flatnonzero(units["kind"] == self.battles.unit_names.index(name))


def face_to_face(script_name):
    at = Position("3m", script_name)
    at.own["x"], at.own["y"], at.foes["x"], at.foes["y"] = 20, (15, 16, 17), (15, 16, 5), 16
    at.own["since_hit"] = 100
    return at


def play(battles, commanders, n_steps=10_000):
    memories = [blank_memory(battles, army, each) for army, each in enumerate(commanders)]
    for _ in range(n_steps):
        if not battles.live_E.any():
            break
        for army, each in enumerate(commanders):
            each.command(battles, army, battles.live_E, memories[army])
        check_orders(battles)
        battles.advance()
    return battles.battles_E["won"].mean(0)


def check_orders(battles):
    units_EU, order_EU = battles.units_EU, battles.order_EU
    assert np.isfinite(order_EU["x"] + order_EU["y"]).all()
    slot_K, index_K = np.nonzero(order_EU["kind"] == ATTACK)
    unit_K, target_K = units_EU[slot_K, index_K], units_EU[slot_K, order_EU["target"][slot_K, index_K]]
    heals_K = unit_K["weapon"] == HEAL
    assert (target_K["health"] > 0).all()
    assert ((target_K["army"] == unit_K["army"]) == heals_K).all()
    assert np.where(heals_K, target_K["biological"], unit_K["hits_planes"] & target_K["plane"]).all()


def test_focus_fire_keeps_to_one_target_until_it_dies():
    at = face_to_face("focus-fire")
    assert at.targets() == [1, 1, 1]
    at.foes["x"][2] = 19
    assert at.targets(1) == [1, 1, 1]
    at.foes["health"][1] = 0
    assert at.targets(2) == [2, 2, 2]


def test_weakest_takes_the_weakest_in_reach_and_else_the_nearest():
    at = face_to_face("weakest")
    at.foes["health"] = 20, 30, 1
    assert at.targets() == [0, 0, 0]
    at.own["x"] = 28
    assert at.targets() == [1, 1, 1]


def test_a_hurt_unit_pulls_back_only_while_it_is_hit_and_has_cover():
    at = face_to_face("kite")
    at.own["health"][1] = 10
    assert at.targets() == [1, 1, 1]
    at.own["since_hit"][1] = 2
    assert at.orders()[1].tolist()[::2] == (MOVE, 22.5)
    at.own["health"] = 10
    assert at.targets() == [1, 1, 1]


def test_kiting_stalkers_beat_the_zealots_that_beat_the_stock_ai():
    (kite,) = scripts_named("kite", "3s_vs_4z")
    assert play(opened("3s_vs_4z", 4), (kite, Stock())).tolist() == [1, 0]
    assert play(opened("3s_vs_4z", 4), (Stock(), Stock())).tolist() == [0, 1]


def test_a_line_forms_with_melee_in_front_and_waits():
    at = Position("2s3z", "hold-line")
    at.battles.order_EU["kind"][0, :5] = HOLD
    for step in range(10):
        at.orders(step)
        at.battles.advance()
    zealots, stalkers = (at.own[at.of_kind(at.own, name)] for name in ("zealot", "stalker"))
    assert 20 < zealots["x"].min() <= zealots["x"].max() < stalkers["x"].min()
    assert (at.orders(10)["kind"] == HOLD).all()


def test_a_healer_heals_the_worst_hurt_and_only_those_that_can_shoot_a_flyer():
    at = Position("MMM", "focus-fire")
    (healer,), marines = at.of_kind(at.own, "medivac"), at.of_kind(at.own, "marine")
    (flyer,), marauders = at.of_kind(at.foes, "medivac"), at.of_kind(at.own, "marauder")
    at.foes["x"][flyer], at.own["health"][marines[:2]] = 20, (30, 20)
    targets = np.array(at.targets())
    assert targets[healer] == len(at.foes) + marines[1]
    assert set(targets[marines]) == {flyer}
    assert not {flyer, -1} & set(targets[marauders])


@pytest.mark.parametrize("map_name", ["terran_5_vs_5", "zerg_5_vs_5", "2s_vs_1sc", "1c3s5z"])
def test_scripts_give_only_possible_orders_to_either_army(map_name):
    scripts = [scripts_named(name, map_name)[0] for name in SCRIPT_NAMES if name != "hard"]
    battles = opened(map_name, 2)
    for pair in zip(scripts, scripts[1:] + scripts[:1], strict=True):
        battles.reset(np.ones(2, bool), np.arange(2), (False, False))
        play(battles, pair, 60)
        assert (
            pair[0].name in ("hold-line", "lurk")
            or (battles.units_EU["health"] < battles.units_EU["max_health"]).any()
        )


def test_a_lurker_steps_aside_waits_and_then_attacks_as_its_battle_draws():
    at, plans = Position("3m", "lurk"), set()
    for seed in range(0, 12 * 64, 64):
        at.battles.battles_E["seed"] = seed
        first, waiting, late = (at.orders(step)[0] for step in (0, 11, 12))
        assert (first["kind"], waiting["kind"]) == (MOVE, HALT)
        plans.add((round(float(first["y"] - at.own["y"][0])), int(late["kind"])))
    assert plans == {(aside, late) for aside in (-2, 0, 2) for late in (HALT, ATTACK)}
    at.foes["x"] = at.own["x"].min() - 6
    assert (at.orders(11)["kind"] == ATTACK).all()


def test_the_pools_have_smac_hards_sizes():
    sizes = {
        2: "3m 3s5z_vs_3s6z 1c3s5z 2m_vs_1z 2s_vs_1sc so_many_baneling 6h_vs_8z bane_vs_bane 2c_vs_64zg",
        3: "8m 5m_vs_6m 8m_vs_9m 10m_vs_11m 3s5z 2s3z 3s_vs_3z 3s_vs_4z 3s_vs_5z MMM MMM2 corridor",
        4: "25m 27m_vs_30m",
    }
    expected = {name: size for size, names in sizes.items() for name in names.split()}
    assert {name: len(scripts_named("hard", name)) for name in map_names()[:23]} == expected


@pytest.mark.parametrize("map_name", {str(pool): name for name, pool in POOLS.items()}.values())
def test_every_member_of_a_pool_fights_the_stock_ai_to_an_end(map_name):
    battles = opened(map_name)
    for script in scripts_named("hard", map_name):
        battles.reset(np.ones(1, bool), np.zeros(1), (False, False))
        play(battles, (Stock(), script))
        assert battles.battles_E["terminated"].all(), script.name


def test_a_ring_beyond_the_maps_edge_is_not_waited_for():
    for seed in range(6):
        battles = opened("3s_vs_5z")
        battles.reset(np.ones(1, bool), np.array([seed]), (False, False))
        play(battles, (Stock(), *scripts_named("hard:encircle", "3s_vs_5z")))
        assert battles.battles_E["steps"][0] < 50


def test_marines_line_up_advance_and_then_never_stop_fighting():
    at = Position("3m", "hard:line-nearest")
    assert at.orders(4)[["kind", "x", "y"]].tolist() == [(MOVE, 25, y) for y in (14.5, 15.5, 16.5)]
    assert at.orders(5)["x"] == pytest.approx(at.own["x"] - 1)
    at.foes["x"], at.foes["y"] = (18, 19, 5), (16, 23, 16)
    assert at.targets(6) == [1, 1, 1]  # the nearest along x
    at.foes["x"] = 5, 4, 3
    assert at.targets(7) == [0, 0, 0]


def test_a_long_line_takes_the_weakest_of_the_five_nearest():
    at = Position("25m", "hard:line-weakest")
    at.own["x"], at.own["y"], at.foes["x"], at.foes["y"] = 24, 16, 20 - np.arange(25) / 2, 16
    at.foes["health"][[1, 4, 5]] = 30, 20, 1
    assert at.targets(5) == [4] * 25


def test_zealots_share_out_the_foes_and_a_colossus_fires_into_the_crowd():
    at = Position("6h_vs_8z", "hard:spread")
    assert at.targets() == [0, 1, 2, 3, 4, 5, 0, 1]
    assert set(Position("6h_vs_8z", "hard:nearest").orders()["kind"]) == {ATTACK_MOVE}
    at = Position("1c3s5z", "hard:splash")
    at.foes["x"], at.foes["y"] = (20, 16, 12, 8, 3, 5, 3, 20, 20), (16, 16, 16, 8, 16, 16, 18.9, 22, 10)
    assert at.targets()[at.of_kind(at.own, "colossus")[0]] == 4


def test_a_script_that_knows_places_plays_the_first_army_in_the_mirror():
    battles, (script,) = opened("3m"), scripts_named("hard:line-nearest", "3m")
    script.command(battles, 0, np.ones(1, bool), blank_memory(battles, 0, script))
    assert battles.order_EU[0, :3]["x"].tolist() == [7, 7, 7]


def test_a_script_writes_only_in_its_own_slots_and_memory():
    battles, (script,) = opened("3m", 2), scripts_named("focus-fire", "3m")
    memory_ENM = np.zeros((2, 3, script.memory_size + 1), np.float32)
    script.command(battles, 1, np.array([False, True]), memory_ENM[..., :-1])
    assert (battles.order_EU["kind"] != CARRY_ON).sum(1).tolist() == [0, 3]
    assert memory_ENM[1].any()
    assert not memory_ENM[0].any()


def test_battles_against_a_pool_go_on_from_a_snapshot():
    first, second = (BattleEnv("3s_vs_3z", 6, opponents=scripts_named("hard", "3s_vs_3z")) for _ in range(2))
    step = first.reset(np.ones(6, bool), np.arange(6))
    for number in range(30):
        if number == 9:
            second.restore(first.snapshot())
        action_EN = step.mask_ENA.argmax(2)
        step = first.step(action_EN)
        if number >= 9:
            assert (second.step(action_EN).state_ES == step.state_ES).all()
    assert len(set(first.drawn_E)) == 3


@pytest.mark.parametrize(
    ("name", "map_name", "message"),
    [
        ("hard", "protoss_5_vs_5", "only for SMAC's 23 maps, and protoss_5_vs_5 is not one; focus-fire"),
        ("hard:rush", "3m", "choose from hard:line-nearest, hard:attack-move"),
    ],
)
def test_a_pool_that_does_not_exist_is_refused(name, map_name, message):
    with pytest.raises(UserError, match=message):
        scripts_named(name, map_name)
