"""Code written for SMAC's class runs on ours."""

import subprocess
import sys

import numpy as np
import pytest

from parl_apps.api import StarCraft2Env
from parl_apps.errors import UserError


def play_out(env, choose):
    env.reset()
    total, terminated = 0.0, False
    while not terminated:
        reward, terminated, info = env.step(
            [choose(env.get_avail_agent_actions(agent)) for agent in range(env.n_agents)]
        )
        total += reward
    return total, info


def last_available(mask):
    return np.flatnonzero(mask)[-1]


def test_a_clean_win_returns_20_or_in_sparse_mode_1():
    for options, worth in (({}, 20), ({"reward_sparse": True, "reward_scale": False}, 1)):
        env = StarCraft2Env("8m", seed=0, heuristic_ai=True, difficulty="7", replay_dir="", **options)
        returns = [
            total for total, info in (play_out(env, last_available) for _ in range(8)) if info["battle_won"]
        ]
        assert returns and returns == pytest.approx([worth] * env.get_stats()["battles_won"], abs=1e-4)


def test_options_change_the_sizes_as_in_smac():
    env = StarCraft2Env("2s3z", obs_last_action=True, state_last_action=False, state_timestep_number=True)
    info = env.get_env_info()
    assert (info["obs_shape"], info["state_shape"]) == (80 + 4 * 11, 120 - 55 + 1)
    env.step([1] * 5)
    assert env.get_obs_agent(0)[4 + 5 * 8 + 8 :][:11].tolist() == np.eye(11)[1].tolist()
    assert env.get_visibility_matrix()[0].tolist() == [False] + [True] * 4 + [False] * 5


def test_the_state_ends_with_the_last_actions_of_the_dead_too():
    plain, timed = StarCraft2Env("3m", seed=0), StarCraft2Env("3m", seed=0, state_timestep_number=True)
    is_over = False
    while not is_over:
        np.testing.assert_equal(plain.get_state(), timed.get_state()[:-1])
        action_N = 8 - np.argmax(np.array(plain.get_avail_actions())[:, ::-1], axis=1)
        timed.step(action_N.tolist())
        is_over = plain.step(action_N)[1]
    assert (
        plain.last_action[:, 0].any()
        and plain.get_state()[-27:].tolist() == plain.last_action.ravel().tolist()
    )


def test_a_time_out_is_marked_only_when_asked():
    for continuing in (False, True):
        env = StarCraft2Env("2s_vs_1sc", continuing_episode=continuing)
        _, info = play_out(env, lambda mask: 1)
        assert ("episode_limit" in info) == continuing and env.get_stats()["timeouts"] == 1


def test_refusals():
    with pytest.raises(UserError, match="step_mul=8"):
        StarCraft2Env("3m", step_mul=4)
    with pytest.raises(AssertionError, match="Agent 0 cannot perform action 6"):
        StarCraft2Env("3m").step([6, 1, 1])


def test_the_clock_and_the_attributes_are_as_in_smac():
    env = StarCraft2Env("3m", obs_timestep_number=True)
    env.step([1] * 3)
    assert env.get_obs_size() == 31 and env.get_obs_agent(0)[29:].tolist() == pytest.approx([1, 0, 1 / 60])
    env = StarCraft2Env("3s_vs_4z")
    assert (env.get_obs_enemy_feats_size(), env.get_obs_ally_feats_size()) == ((4, 6), (2, 6))
    assert (env.get_obs_move_feats_size(), env.get_obs_own_feats_size(), env.max_reward) == (4, 2, 840)
    assert (env.unit_type_bits, env.shield_bits_ally, env.shield_bits_enemy) == (0, 1, 1)
    assert (env.agents[2].shield, env.enemies[3].shield, len(env.enemies)) == (80, 50, 4)


def test_each_ending_is_counted_as_in_smac():
    for name, won in (("3m", True), ("5m_vs_6m", False)):
        env = StarCraft2Env(name, seed=0, heuristic_ai=True)
        _, info = play_out(env, last_available)
        assert (env.win_counted, env.defeat_counted, env._episode_count) == (won, not won, 1)
        assert (env.death_tracker_enemy.all(), env.death_tracker_ally.all()) == (won, not won)
        assert env.death_tracker_ally.sum() == info["dead_allies"]
        assert any(unit.health for unit in env.previous_enemy_units.values())
        env.reset()
        assert not (env.win_counted or env.defeat_counted or env._episode_steps or env.previous_ally_units)
    idle = StarCraft2Env("2s_vs_1sc")
    play_out(idle, lambda mask: 1)
    assert (idle.win_counted, idle.defeat_counted, idle._episode_steps) == (False, False, 300)


def test_units_have_smac_s_numbers():
    env = StarCraft2Env("MMM", reward_win=100)
    healer = env.get_unit_by_id(9)
    assert (env.map_type, healer.unit_type, env.zealot_id, env.reward_win) == ("MMM", env.medivac_id, 0, 100)
    assert healer.unit_type - env._min_unit_type == env.get_unit_type_id(healer, True) == 2
    assert {unit.unit_type for unit in env.enemies.values()} == {48, 51, 54}
    assert (env.unit_max_cooldown(healer), env.unit_sight_range(0), env.unit_shoot_range(0)) == (200, 9, 6)


def test_a_script_for_parl_changes_only_the_game_s_import():
    script = (
        "from parl_apps.api import StarCraft2Env; import parl; from parl.algorithms import QMIX; parl.Model"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
