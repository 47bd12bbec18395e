"""Rules whose outcome can be worked out on paper, in duels that are written as users' maps."""

import numpy as np
import pytest

from parl_apps.envs.battle.battles import RULES_VERSION
from parl_apps.envs.battle.combat import shortest_period
from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.maps import map_names
from parl_apps.envs.battle.units import unit_types
from tests.envs.play import at_random, finish, reset

NO_OP, STOP, NORTH, SOUTH, EAST, WEST, ATTACK = range(7)


@pytest.fixture
def duel(tmp_path):
    def open_duel(allies, enemies, terrain="open", passive=True, hunt="nearest", own="{}"):
        """Units are (name, x, y). Passive enemies neither move nor do harm."""
        sides = [
            ", ".join(f"{{unit: {unit}, at: [{x}, {y}]}}" for unit, x, y in side)
            for side in (allies, enemies)
        ]
        path = tmp_path / "duel.yaml"
        path.write_text(
            f"terrain: {terrain}\nhunt: {hunt}\nunits: {own}\nallies: [{sides[0]}]\nenemies: [{sides[1]}]\n"
        )
        env = BattleEnv(str(path), 1)
        reset(env, 0)
        units = env.units_EU[0]
        if passive:
            for name in ("speed", "damage", "armoured_bonus", "light_bonus"):
                units[name][len(allies) :] = 0
        return env, units

    return open_duel


def play(env, *actions, steps=1):
    return [env.step(np.array([actions])) for _ in range(steps)][-1]


@pytest.mark.parametrize(
    ("attacker", "victim", "distance", "health_lost", "shield_lost"),
    [
        ("marine", "marine", 5, 6, 0),
        ("marine", "marauder", 5, 5, 0),
        ("marauder", "marauder", 3, 19, 0),
        ("stalker", "stalker", 3, 0, 18),
        ("zealot", "marauder", 1.2, 14, 0),
    ],
)
def test_one_attack(duel, attacker, victim, distance, health_lost, shield_lost):
    env, units = duel([(attacker, 16, 20)], [(victim, 16, 20 - distance)])
    play(env, ATTACK)
    step = play(env, STOP)
    assert units["max_health"][1] - units["health"][1] == health_lost
    assert units["max_shield"][1] - units["shield"][1] == shield_lost
    assert not step.done_E[0]


def test_shields_return_after_ten_seconds_and_smac_pays_for_that(duel):
    env, units = duel([("marine", 16, 20)], [("zealot", 16, 16)])
    play(env, ATTACK)
    assert play(env, STOP, steps=18).reward_EN[0, 0] == 0 and units["shield"][1] == 44
    assert play(env, STOP, steps=3).reward_EN[0, 0] == pytest.approx(1 * 20 / 360)


def test_a_step_covers_half_a_second_and_walls_stop_it(duel):
    env, units = duel([("marine", 5, 9.5)], [("marine", 28, 22)], "strip")
    play(env, SOUTH)
    assert units["y"][0] == pytest.approx(9.5 - 1.125, abs=1e-4)
    step = play(env, SOUTH)
    assert units["y"][0] == pytest.approx(7.3125, abs=1e-4) and not step.mask_ENA[0, 0, SOUTH]


def test_a_unit_created_in_a_nook_stays_on_the_ground(duel):
    env, units = duel([("marine", 23.7, 25.5)], [("marine", 16, 5)], "octagon")
    for _ in range(4):
        play(env, SOUTH)
    assert units["y"][0] < 22


def test_beams_sweep_across_the_line_of_fire(duel):
    lings = [("zergling", 16, 15), ("zergling", 17, 15), ("zergling", 16, 13.5)]
    env, units = duel([("colossus", 16, 20)], lings)
    play(env, ATTACK + np.hypot(units["x"][1:] - 16, units["y"][1:] - 15).argmin())
    play(env, STOP, steps=2)
    np.testing.assert_array_equal(units["health"][1:] < 7, units["y"][1:] > 14)


def test_an_idle_colossus_fires_but_a_walking_one_and_other_agents_do_not(duel):
    env, units = duel([("colossus", 16, 20), ("stalker", 20, 20)], [("marauder", 16, 15)])
    play(env, WEST, STOP, steps=2)
    assert units["health"][2] == 125
    assert any(play(env, STOP, STOP) and units["health"][2] < 125 for _ in range(12))
    assert units["health"][2] == 125 - 2 * 9


@pytest.mark.parametrize(("then", "beams"), [(WEST, 2), (ATTACK, 2), (ATTACK + 1, 1)])
def test_a_new_target_breaks_off_the_beams_but_a_move_does_not(duel, then, beams):
    env, units = duel([("colossus", 16, 20)], [("marine", 16, 15), ("marine", 17.2, 15)])
    units["x"][1:], units["y"][1:] = (16, 17.2), (15, 15)
    units["cooldown"][0], units["winding"][0] = 4, 0  # So that the step ends halfway through the sweep.
    play(env, ATTACK)
    play(env, then, steps=2)
    # Both beams have crossed the middle by then, but only one has been at each end.
    assert units["health"][1:].tolist() == [45 - 2 * 15, 45 - beams * 15]


def test_beams_miss_a_target_that_has_left_their_line(duel):
    env, units = duel([("colossus", 16, 20)], [("marine", 16, 15)])
    units["cooldown"][0], units["winding"][0] = 5, 0
    play(env, ATTACK)
    assert units["impact_in"][0] > 0
    units["y"][1] = 14
    play(env, WEST, steps=2)
    assert units["health"][1] == 45


@pytest.mark.parametrize(("then", "blows"), [(ATTACK, 2), (NORTH, 1)])
def test_a_move_cancels_a_zealots_second_blow(duel, then, blows):
    env, units = duel([("zealot", 16, 17)], [("marine", 16, 16.1)])
    units["cooldown"][0] = 4
    play(env, ATTACK)
    play(env, then)
    assert units["health"][1] == 45 - 8 * blows


@pytest.mark.parametrize(
    ("stock", "period", "hits"), [("zealot", 7 / 16, 2), ("stalker", 9 / 16, 1), ("colossus", 7 / 16, 2)]
)
def test_the_fastest_weapon_allowed_lands_every_attack(tmp_path, stock, period, hits):
    assert shortest_period(unit_types()[stock]) == period
    (tmp_path / "fast.yaml").write_text(
        f"units: {{{stock}: {{period: {period}}}}}\n"
        f"allies: [{{unit: {stock}, at: [16, 22]}}]\nenemies: [{{unit: marine, at: [16, 15]}}]\n"
    )
    env = BattleEnv(str(tmp_path / "fast.yaml"), 1)
    reset(env, 0)
    units, env.battles.enforce_masks = env.units_EU[0], False
    units["damage"], units["light_bonus"], units["speed"][1] = (1, 0), 0, 0
    units["health"][1] = units["max_health"][1] = 1000
    play(env, ATTACK, steps=8)
    before = units["health"][1]
    play(env, ATTACK, steps=100)
    # A period is half a loop longer than its figure, on average.
    assert before - units["health"][1] == pytest.approx(hits * 800 / (16 * period + 0.5), rel=0.03)


@pytest.mark.parametrize(
    ("stock", "change", "victim", "distance", "health_lost"),
    [
        ("zealot", "range: 3", "marine", 3.8, 16),
        ("baneling", "range: 3", "marine", 3.7, 35),
        ("baneling", "hits_air: true", "medivac", 1, 19),
        ("colossus", "hits_air: true", "medivac", 5, 18),
    ],
)
def test_a_changed_weapon_does_its_whole_damage(duel, stock, change, victim, distance, health_lost):
    enemies = [(victim, 16, 20 - distance), ("spine_crawler", 3, 3)]
    env, units = duel([(stock, 16, 20), ("zergling", 29, 29)], enemies, own=f"{{{stock}: {{{change}}}}}")
    target = units["y"][2:].argmax()
    play(env, ATTACK + target, STOP)
    play(env, ATTACK + target if units["health"][0] else NO_OP, STOP)
    assert (units["max_health"] - units["health"])[2 + target] == health_lost


def test_a_colossus_is_not_sent_to_stand_on_a_cliff(duel):
    env, units = duel([("colossus", 16, 14.6)], [("zergling", 3, 8)], "plateau")
    play(env, SOUTH)
    assert units["goal_y"][0] == pytest.approx(13 + units["wall_radius"][0])


def test_a_walker_goes_round_a_friend_who_fights_but_pushes_an_idle_one(duel):
    def shift(action):
        env, units = duel([("marine", 14, 16.1), ("marine", 16, 16)], [("marauder", 16, 12)])
        play(env, EAST, action, steps=4)
        assert units["x"][0] > 16.7
        return np.hypot(units["x"][1] - 16, units["y"][1] - 16)

    assert shift(ATTACK) == 0 and shift(STOP) > 0.2


def test_an_enemy_prefers_a_medivac_to_a_nearer_bystander(duel):
    env, units = duel([("marine", 14, 16), ("medivac", 21, 16)], [("marine", 16, 16)], passive=False)
    play(env, STOP, STOP, steps=3)
    assert units["health"][0] == 45 and units["health"][1] < 150


@pytest.mark.parametrize(
    ("far", "is_preferred"), [("colossus", True), ("baneling", True), ("stalker", False)]
)
def test_an_enemy_prefers_a_unit_that_splashes_to_a_nearer_bystander(duel, far, is_preferred):
    env, units = duel([("zergling", 14, 16), (far, 21, 16)], [("marine", 16, 16)])
    units["fires_when_idle"] = False
    play(env, STOP, STOP, steps=2)
    assert (units["x"][units["target"][2]] == 21) == is_preferred


def test_an_enemy_that_turns_to_an_attacker_breaks_off_its_wind_up(duel):
    env, units = duel([("stalker", 13, 16), ("stalker", 20, 16)], [("spine_crawler", 16, 16)])
    units["target"][2], units["winding"][2], units["scan_in"][2] = 0, 6, 2
    play(env, STOP, ATTACK)
    assert units["target"][2] == 1 and units["shot_at"][2] != 0


def test_a_walker_dodges_behind_a_friend_who_crosses_its_way(duel):
    env, units = duel([("marine", 15.31, 16), ("marine", 16, 15.6)], [("marine", 28, 28)])
    play(env, EAST, NORTH)
    assert units["y"][0] < 15.9 and units["x"][0] > 15.6 and units["y"][1] > 16.4


def test_a_walker_feels_every_neighbour_however_many_there_are(duel):
    """The friend comes first in the marine's list, and the 40 foes that it can see would wrap a short one."""
    env, units = duel([("marine", 15, 16), ("marine", 16, 16)], [("zergling", 24, 24)] * 40)
    units["x"][2:], units["y"][2:] = 15, 16.9
    units["wary"][0] = 100
    play(env, EAST, STOP)
    assert units["n_near"][0] > 32 and np.hypot(units["x"][1] - 16, units["y"][1] - 16) > 0.2


def test_a_turret_loses_time_by_turning(duel):
    def steps_to_first_wound(y):
        env, units = duel([("marine", 16, y)], [("spine_crawler", 16, 16)], passive=False)
        return next(step for step in range(1, 9) if play(env, STOP) and units["health"][0] < 45)

    assert steps_to_first_wound(20) == steps_to_first_wound(12) + 1


def test_an_enemy_remembers_an_attacker_that_it_cannot_see_for_about_a_second(duel):
    def target_after(steps):
        env, units = duel([("marine", 16, 21), ("medivac", 16, 14), ("marine", 3, 3)], [("marine", 16, 16)])
        units["hunts"], agent = 0, units["y"].argmax()
        play(env, *np.where(np.arange(3) == agent, ATTACK, STOP))
        units["y"][agent] = 28
        play(env, STOP, STOP, STOP, steps=steps)
        units["health"][2] = 0
        play(env, STOP, STOP, STOP)
        return units["target"][3] == agent

    assert target_after(1) and not target_after(3)


def test_a_crowd_does_not_squeeze_together():
    env = BattleEnv("6h_vs_8z", 8)
    reset(env, *range(8))
    for _ in range(10):
        env.step(np.ones((8, 6), int) * (env.units_EU["health"][:, :6] > 0))
    place_EU = (env.units_EU["x"] + 1j * env.units_EU["y"])[:, 6:]
    assert np.median(np.sort(abs(place_EU[..., None] - place_EU[:, None]))[..., 1]) > 0.9


def test_enemies_have_the_newer_figures_unless_a_map_sets_its_own(tmp_path):
    sides = "allies: [{unit: hydralisk, at: [9, 9]}]\nenemies: [{unit: hydralisk, at: [20, 20]}]\n"
    for own, health in (("", [80, 90]), ("units: {hydralisk: {health: 70}}\n", [70, 70])):
        (tmp_path / "own.yaml").write_text(own + sides)
        env = BattleEnv(str(tmp_path / "own.yaml"), 1)
        reset(env, 0)
        assert env.units_EU["health"][0].tolist() == health


def test_a_baneling_bursts_on_all_nearby_and_dies(duel):
    env, units = duel(
        [("baneling", 16, 20), ("marine", 16.8, 20)],
        [("marine", 16, 19), ("marine", 17, 19), ("marine", 16, 10)],
    )
    play(env, ATTACK + np.hypot(units["x"][2:] - 16, units["y"][2:] - 19).argmin(), STOP)
    assert sorted(units["health"]) == [0, 10, 10, 45, 45]


def test_a_medivac_heals_for_energy_and_alone_is_beaten(duel):
    env, units = duel([("marine", 10, 10), ("medivac", 12, 10)], [("marine", 28, 28)])
    units["health"][0] = 20
    play(env, STOP, ATTACK)
    assert units["health"][0] == pytest.approx(24.5)
    assert units["energy"][1] == pytest.approx(50 - 1.5 + 0.5625 * 9 / 16, abs=1e-3)
    units["health"][0] = 0
    step = env.observe()
    assert step.terminated_E[0] and not step.measures["win_rate"][0]


def test_an_enemy_medivac_does_not_outrun_its_army(duel):
    env, units = duel([("marine", 3, 16)], [("medivac", 27, 16), ("marine", 27, 16)])
    medivac = units["max_health"].argmax()
    units["speed"][medivac], units["hunts"] = 2.5, 0
    units["has_goal"][1:], units["goal_x"][1:], units["goal_y"][1:] = True, 3, 16
    play(env, STOP, steps=20)
    assert abs(units["x"][medivac] - 27) < 1


def test_a_marauder_cannot_hit_a_medivac(duel):
    env, units = duel([("marauder", 16, 20)], [("medivac", 16, 17), ("marine", 28, 28)])
    medivac = 1 + units["max_health"][1:].argmax()
    play(env, ATTACK + medivac - 1, steps=4)
    assert units["health"][medivac] == 150


def test_zerglings_take_the_ramp_where_a_colossus_crosses_the_cliff(duel):
    env, units = duel([("colossus", 16, 14.1)], [("zergling", 17, 10)], "plateau", passive=False)
    units["damage"][0] = units["light_bonus"][0] = 0
    reach = [(play(env, STOP), float(units["x"][1]))[1] for _ in range(26)]
    assert max(reach) > 27 and units["shield"][0] < 150
    play(env, SOUTH, steps=3)
    assert units["y"][0] < 12


@pytest.mark.parametrize(("y", "by_the_ramp"), [(12.9, True), (12.1, False)])
def test_a_colossus_on_the_cliff_is_sought_on_its_nearer_side(duel, y, by_the_ramp):
    env, units = duel([("colossus", 16, 14.1)], [("zergling", 19, 8)], "plateau", passive=False)
    units["damage"][0] = units["light_bonus"][0] = 0
    units["y"][0] = y
    play(env, STOP, steps=26)
    assert units["shield"][0] < 150 and (units["y"][1] > 13) == by_the_ramp


def test_an_enemy_turns_on_its_attacker(duel):
    env, units = duel([("marine", 13, 16), ("marine", 21, 16)], [("marine", 16, 16)], passive=False)
    play(env, STOP, STOP, steps=2)
    assert units["target"][2] == 0
    play(env, STOP, ATTACK, steps=3)
    assert units["target"][2] == 1


@pytest.mark.parametrize(("first_x", "wounded"), [(11, [True, False]), (10, [True, True])])
def test_an_enemy_keeps_to_the_target_it_fired_on_until_that_leaves_its_range(duel, first_x, wounded):
    env, units = duel([("marauder", 13, 16), ("marauder", 21, 16)], [("marine", 16, 16)], passive=False)
    play(env, STOP, STOP, steps=2)
    units["x"][:2] = first_x, 18
    play(env, STOP, STOP, steps=8)
    assert (units["health"][:2] < 125).tolist() == wounded


def test_an_enemy_that_has_not_fired_yet_turns_to_the_nearest(duel):
    env, units = duel([("marauder", 13, 16), ("marauder", 21, 16)], [("marine", 16, 16)], passive=False)
    units["cooldown"][2], units["winding"][2] = 40, 0
    play(env, STOP, STOP, steps=2)
    assert units["target"][2] == 0
    units["x"][1] = 18
    play(env, STOP, STOP, steps=6)
    assert (units["health"][:2] < 125).tolist() == [False, True]


@pytest.mark.parametrize(("stuck", "target"), [(0, 0), (17, 1)])
def test_a_melee_enemy_keeps_up_a_chase_until_it_is_blocked(duel, stuck, target):
    env, units = duel([("marine", 12, 16), ("marine", 21, 16)], [("zealot", 16, 16)])
    play(env, STOP, STOP)
    assert units["target"][2] == 0
    units["x"][1], units["stuck"][2] = 19, stuck
    play(env, STOP, STOP, steps=2)
    assert units["target"][2] == target


def test_enemies_that_hunt_at_random_split_evenly_and_ignore_attackers(duel):
    zerglings = [("zergling", 16, 10)] * 64
    env, units = duel([("marine", 16, 15), ("marine", 28, 28)], zerglings, hunt="random")
    drawn = units["target"][2:].copy()
    assert 20 < drawn.sum() < 44 and set(drawn) == {0, 1}
    env.battles.enforce_masks = False
    play(env, ATTACK + drawn.argmax(), STOP, steps=4)
    assert (units["health"][2:] < 35).any() and (units["target"][2:] == drawn).all()
    units["health"][1] = 0
    play(env, STOP, STOP)
    assert (units["target"][2:][units["health"][2:] > 0] == 0).all()


def test_an_unavailable_action_changes_nothing():
    env = BattleEnv("3m", 1)
    reset(env, 0)
    before = env.snapshot()
    env.heuristic()
    with pytest.raises(ValueError, match="action 6 is not available to agent 1"):
        play(env, STOP, ATTACK, STOP)
    np.testing.assert_equal(env.snapshot(), before)


def test_the_heuristics_orders_beyond_the_masks_hold_only_where_it_gave_them():
    env = BattleEnv("3m", 2)
    step = reset(env, 0, 1)
    before = env.snapshot()
    action_EN, _ = env.heuristic().act(step, np.zeros((2, 3, 1), np.float32), None)
    np.testing.assert_equal(env.snapshot(), before)
    assert (action_EN >= ATTACK).all() and not step.mask_ENA[..., ATTACK:].any()
    env.reset(np.zeros(2, bool), np.zeros(2, np.uint64))
    env.step(action_EN)
    after = env.snapshot()
    with pytest.raises(ValueError, match="not available"):
        env.step(action_EN)
    env.restore(before)
    env.step(action_EN)
    np.testing.assert_equal(env.snapshot(), after)


@pytest.mark.parametrize(
    ("name", "mean_return"),
    [("MMM2", 0.82), ("1c3s5z", 3.52), ("2c_vs_64zg", 6.77), ("6h_vs_8z", 5.31), ("zerg_5_vs_5", 3.01)],
)
def test_seeded_battles_play_as_their_version_of_the_rules_did(name, mean_return):
    """A change that moves these raises `RULES_VERSION`. The tolerance is for other processors' rounding."""
    env = BattleEnv(name, 16, max_steps=20)
    _, return_EN, _ = finish(env, reset(env, *range(16)), at_random(env))
    assert (RULES_VERSION, return_EN.mean()) == (5, pytest.approx(mean_return, rel=0.03))


@pytest.mark.parametrize("name", map_names())
def test_random_battles_stay_on_the_ground_and_in_range(name):
    env = BattleEnv(name, 2)
    step, return_EN, _ = finish(env, reset(env, 1, 2), at_random(env))
    alive = env.units_EU[env.units_EU["health"] > 0]
    assert env.battles.terrain_1["standable_LXY"][0][
        alive["mover"], alive["x"].astype(int), alive["y"].astype(int)
    ].all()
    low, high = env.spec.return_range or (0, np.inf)
    assert low <= return_EN.min() <= return_EN.max() <= high and np.isfinite(step.obs_ENO).all()


def test_the_heuristic_wins_the_even_battle_and_loses_the_uneven_one():
    for name, low, high in (("2s3z", 0.5, 1), ("5m_vs_6m", 0, 0.1)):
        env = BattleEnv(name, 32)
        policy, step, memory_ENM = env.heuristic(), reset(env, *range(32)), np.zeros((32, 5, 1), np.float32)
        while not step.done_E.all():
            action_EN, memory_ENM = policy.act(step, memory_ENM, None)
            step = env.step(action_EN)
        assert low <= step.measures["win_rate"].mean() <= high
