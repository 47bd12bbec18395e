"""SMACv2's draws, sizes and vanishing enemies."""

import numpy as np
import pytest

from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.lookup import make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from tests.envs.play import reset

ROW, ALL_THREE = 8, (True, True, True)


def test_draws_weighted_mirrored_teams_and_both_starts():
    env = BattleEnv("terran_5_vs_5", 200)
    reset(env, *range(200))
    allies, enemies = env.units_EU[:, :5], env.units_EU[:, 5:]
    np.testing.assert_array_equal(np.sort(allies["kind"]), np.sort(enemies["kind"]))
    np.testing.assert_allclose(np.bincount(allies["type_bit"].ravel()) / 1000, (0.45, 0.45, 0.1), atol=0.05)
    surrounded_E = np.hypot(allies["x"] - 16, allies["y"] - 16).max(1) < 3
    assert 0.4 < surrounded_E.mean() < 0.6


@pytest.mark.parametrize(
    ("name", "n_actions"), [("Zerg_1_vs_1", 7), ("terran_7_vs_1", 13), ("protoss_64_vs_64", 70)]
)
def test_any_size_opens_undecided(name, n_actions):
    env = BattleEnv(name, 24)
    assert (env.spec.name, env.spec.n_actions) == (f"battle:{name.lower()}", n_actions)
    assert not reset(env, *range(24)).done_E.any()


@pytest.mark.parametrize("name", ["zerg_0_vs_5", "zerg_5_vs_65"])
def test_sizes_have_limits(name):
    with pytest.raises(UserError, match="1 to 64 units"):
        BattleEnv(name, 1)


def placed(n_envs, agents_x, enemies_x):
    env = BattleEnv(f"zerg_{len(agents_x)}_vs_3", n_envs)
    reset(env, *range(n_envs))
    env.units_EU["x"], env.units_EU["y"], env.units_EU["spotter"] = [*agents_x, *enemies_x], 16, -1
    return env


def seen(env):
    """For each slot, which enemies its first agent is shown."""
    return [tuple(row) for row in env.observe().obs_ENO[:, 0, 4 + 4 : 4 + 3 * ROW : ROW] > 0]


def test_an_unspotted_enemy_hides_those_numbered_below_it():
    env = placed(1, [5], [8, 25, 9])
    assert seen(env) == [(False, False, True)]
    assert env.observe().mask_ENA[0, 0, 6] == (env.units_EU["mask_range"][0, 0] >= 3)
    env.units_EU["x"][0, 2] = 10
    assert seen(env) == [ALL_THREE]
    env.units_EU["x"][0, 2] = 25
    assert seen(env) == [(True, False, True)], "it stays spotted out of sight"
    env.units_EU["health"][0, 2] = 0
    assert seen(env) == [(False, False, True)], "until it dies"


def test_agents_look_in_random_order_and_a_dead_spotter_forgets():
    env = placed(200, [5, 24], [8, 25, 9])
    assert 0.4 < np.mean([row[0] for row in seen(env)]) < 0.6
    assert set(seen(env)) == {(True, False, True)}
    env.units_EU["health"][:, 1] = 0
    assert set(seen(env)) == {(False, False, True)}


@pytest.mark.parametrize("told", [0, 0.5, 1])
def test_teammates_of_a_spotter_see_its_enemy_by_chance_until_it_dies(told):
    env = BattleEnv("zerg_2_vs_1", 200, game=GameSettings(env="battle:zerg_2_vs_1", prob_obs_enemy=told))
    reset(env, *range(200))
    env.units_EU["x"], env.units_EU["y"], env.units_EU["spotter"] = [10, 25, 12], 16, -1
    assert (env.observe().obs_ENO[:, 0, 8] > 0).all()
    env.units_EU["x"][:, 1] = 14
    sees_E = env.observe().obs_ENO[:, 1, 8] > 0
    assert sees_E.mean() == pytest.approx(told, abs=0.1 * (0 < told < 1))
    np.testing.assert_array_equal(env.observe().obs_ENO[:, 1, 8] > 0, sees_E)
    env.units_EU["health"][:, 0] = 0
    assert (env.observe().obs_ENO[:, 1, 8] > 0).all()


def test_without_the_action_mask_any_living_enemy_is_offered_and_one_out_of_range_ignored():
    env = BattleEnv("zerg_1_vs_3", 1, game=GameSettings(env="battle:zerg_1_vs_3", action_mask=False))
    reset(env, 0)
    units = env.units_EU[0]
    units["x"], units["y"], units["health"][2], units["speed"][1:] = [10, 17, 20, 11.5], 16, 0, 0
    step = env.observe()
    assert step.mask_ENA[0, 0, 6:].tolist() == [True, False, True] and "without the action" in env.spec.title
    assert step.obs_ENO[0, 0, 4 + 2 * ROW] == 1
    env.step([[6]])
    assert (units["x"][0], units["target"][0]) == (10, -1)
    env.step([[8]])
    assert units["target"][0] == 3


def test_smacs_own_maps_refuse_those_options():
    with pytest.raises(UserError, match="--prob-obs-enemy has no effect on battle:3m, being for SMACv2"):
        make_env(GameSettings(env="battle:3m", prob_obs_enemy=0), 1)
