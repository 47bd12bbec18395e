"""The simulator against battles recorded in the real game, and networks trained there."""

import numpy as np
import pytest

from benchmarks.fidelity.recorded_battles import Recording, one_step_errors
from benchmarks.fidelity.recorded_wounds import surprise, survivors
from parl_apps.envs.battle.env import BattleEnv
from parl_apps.envs.battle.fitted import Fitted
from parl_apps.policies.evaluate import evaluate
from parl_apps.policies.load import open_policy
from tests.envs.play import reset
from tools import real_networks
from tools.fit_rules import Search, best_step


@pytest.fixture(scope="module")
def recording(shared):
    return Recording(shared / "real-sc2", slice(None, None, 4))


def test_recorded_states_give_the_recorded_observations_masks_and_rewards(recording):
    env, recorded = recording.start(), recording.arrays
    worth_E = None
    for t in range(recording.length_E.max() + 1):
        recording.impose(env, t)
        step, playing_E = env.observe(), t <= recording.length_E
        np.testing.assert_allclose(step.obs_ENO[playing_E], recorded["obs"][playing_E, t], atol=1e-5)
        np.testing.assert_array_equal(step.mask_ENA[playing_E], recorded["avail_actions"][playing_E, t])
        np.testing.assert_allclose(
            step.state_ES[playing_E, :21], recorded["state"][playing_E, t, :21], atol=1e-5
        )
        before_E, worth_E = worth_E, env.battles.battles_E["worth"][:, 1].copy()
        if t:
            # The engine pays the change since its last look, so restore that and step with frozen units.
            paid_E = frozen_step_reward(env, before_E)
            np.testing.assert_allclose(paid_E[playing_E], recorded["reward"][playing_E, t - 1], atol=1e-5)


def frozen_step_reward(env, worth_before_E):
    other = BattleEnv("3m", len(worth_before_E))
    step, battles_E = other.restore(env.snapshot()), other.battles.battles_E
    battles_E["worth"][:, 1], battles_E["terminated"], battles_E["truncated"] = worth_before_E, False, False
    other.units_EU["damage"] = other.units_EU["speed"] = 0
    return other.step(step.mask_ENA.argmax(2)).reward_EN[:, 0]


def test_one_step_errors_are_small(recording):
    errors = one_step_errors(recording)
    assert errors["allies"]["position"] < 0.04 and errors["enemies"]["position"] < 0.05
    assert errors["allies"]["health"] < 1.6 and errors["enemies"]["health"] < 0.15


def test_the_enemies_shots_are_foreseen_and_a_wrong_rule_shows(shared):
    recording = Recording(shared / "real-sc2", slice(200))
    assert surprise(recording) < 14 < 18 < surprise(recording, Fitted(scan_loops=24.0))


def test_copies_survive_in_proportion_to_their_weights():
    drawn_EK = survivors(np.array([[0, 3, 0, 1], [1, 1, 1, 1]]), np.random.default_rng(0))
    assert drawn_EK.tolist() == [[1, 1, 1, 3], [0, 1, 2, 3]]


def test_both_colossi_mostly_come_through_a_real_networks_win(shared):
    # In the real game it lost 0.33 a battle. Zerglings that all take the nearest nearly always kill one.
    file = shared / "real-sc2/policies/2c_vs_64zg__qmix__rainandwind1_1.npz"
    score = evaluate(file, env="battle:2c_vs_64zg", episodes=32)
    assert score["dead_allies"] - 2 * (1 - score["win_rate"]) < 0.5 * score["win_rate"]


def test_battles_open_as_the_recorded_ones_do(recording):
    def openings(state_ES):
        return {tuple(np.round(state[:21], 2) + 0.0) for state in state_ES}

    simulated = openings(reset(BattleEnv("3m", 64), *range(64)).state_ES)
    assert len(simulated) == 4 and simulated <= openings(recording.arrays["state"][:, 0])


@pytest.mark.parametrize("name", ["2s3z", "3s_vs_4z", "MMM2", "2c_vs_64zg"])
def test_allies_start_where_they_were_recorded(shared, name):
    env = BattleEnv(name, 64)
    reset(env, *range(64))
    allies_EN = env.units_EU[:, : env.spec.n_agents]
    recorded = np.load(shared / "real-sc2/episodes/ally_tracks.npz")[name][0]
    apart_ENN = np.hypot(
        allies_EN["x"][..., None] - recorded[:, 0], allies_EN["y"][..., None] - recorded[:, 1]
    )
    assert apart_ENN.min(1).max(1).min() < 0.01
    np.testing.assert_array_equal(allies_EN["health"][0], recorded[:, 2])


def test_a_zealot_of_2s3z_starts_in_either_of_its_recorded_places():
    env = BattleEnv("2s3z", 32)
    reset(env, *range(32))
    places = {(round(float(x), 2), round(float(y), 2)) for x, y in env.units_EU[["x", "y"]][:, 4]}
    assert places == {(9.94, 15.51), (9.92, 15.35)}


@pytest.mark.parametrize(
    ("file", "low", "high"),
    [
        ("policies/2s3z__qmix__miruyoun_1", 0.8, 1),
        ("policies/3s5z_vs_3s6z__sac_qmix__flickerniko_1", 0.5, 1),
        ("policies/2c_vs_64zg__qmix__rainandwind1_1", 0.7, 1),
        ("policies/corridor__qmix__miruyoun_1", 0, 0.1),
        ("more-policies/1c3s5z__sunwoolee0504_1", 0.8, 1),
        ("more-policies/2s_vs_1sc__starry-sky6688_1", 0.9, 1),
    ],
)
def test_real_networks_fare_as_they_did(shared, file, low, high):
    map_name = file.split("/")[1].split("__")[0]
    score = evaluate(shared / f"real-sc2/{file}.npz", env=f"battle:{map_name}", episodes=32)
    assert low <= score["win_rate"] <= high


def test_a_repository_that_is_left_out_has_no_say_in_the_fit():
    def misses(fitted, seed):
        wishes = (("a", 0.4), ("b", 0.6))
        return [{"repository": name, "miss": 500 * (fitted.firmness - wish)} for name, wish in wishes]

    search = Search(misses, Fitted(), 80)
    fits = [search.best(without).firmness for without in (None, "a", "b")]
    assert fits == pytest.approx([0.5, 0.6, 0.4], abs=0.011)


def test_the_fit_plays_a_network_as_eval_does(shared):
    file, env = shared / "real-sc2/policies/MMM2__qmix__jonarain_2.npz", BattleEnv("MMM2", 2)
    ours, theirs = open_policy(file, {"env": "battle:MMM2"}).build(env), real_networks.network(file, 2, 10)
    step, memory_ENM = reset(env, 0, 1), np.zeros((2, 10, ours.memory_size), np.float32)
    for _ in range(20):
        action_EN, memory_ENM = ours.act(step, memory_ENM, np.random.default_rng(0))
        np.testing.assert_array_equal(theirs(step), action_EN)
        step = env.step(action_EN)


def test_the_fit_steps_to_where_linear_misses_vanish():
    change_TC = np.random.default_rng(0).standard_normal((20, 2))
    miss_TM = (change_TC - (1, -2)) @ [[3, 0, 1], [0, 2, 1]]
    np.testing.assert_allclose(best_step(change_TC, miss_TM, caution=0), (1, -2))
