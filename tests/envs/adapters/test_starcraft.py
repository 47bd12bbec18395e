import shutil
from contextlib import closing

import numpy as np
import pytest

from parl_apps.envs.adapters.starcraft import game
from parl_apps.envs.adapters.starcraft.install import find_problem, package_problem
from parl_apps.envs.lookup import describe
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import RunError, UserError
from tests.envs.play import finish, open_game, reset

STOP, NORTH, ATTACK = 1, 2, 6


def battle(env, action, n_envs=1):
    return finish(env, reset(env, *range(n_envs)), lambda step: np.full(step.reward_EN.shape, action))


def test_describing_launches_nothing_and_matches_the_simulator(starcraft):
    real, simulated = describe(GameSettings(env="smac:3M")), describe(GameSettings(env="battle:3m"))
    assert not starcraft.events("launch") and real.external and real.name == "smac:3m"
    for field in ("n_agents", "obs_shape", "n_actions", "state_size", "max_steps", "headline", "entities"):
        assert getattr(real, field) == getattr(simulated, field)
    # The stand-in has none of the real layout of this one, so the simulator cannot name its units.
    assert (
        describe(GameSettings(env="smacv2:zerg_2_vs_4")).entities.unit_types == () != real.entities.unit_types
    )


@pytest.mark.parametrize("name", ["smac:3m", "smacv2:zerg_10_vs_11"])
def test_time_outs_wins_and_defeats_are_told_apart_in_one_game(starcraft, name):
    with closing(open_game(name, max_episode_steps=7, difficulty="A")) as env:
        endings = []
        for action in (STOP, ATTACK, NORTH):
            step, return_EN, length_E = battle(env, action)
            flags = step.terminated_E[0], step.truncated_E[0]
            endings.append((*flags, step.measures["win_rate"][0], length_E[0], return_EN[0, -1]))
    assert endings == [(False, True, 0, 7, 0), (True, False, 1, 3, 20), (True, False, 0, 1, 0)]
    assert [launch["difficulty"] for launch in starcraft.events("launch")] == ["A"]
    assert len(starcraft.events("reset")) == 3


def test_reward_options_and_unpublished_sizes_reach_the_game(starcraft):
    with closing(open_game("smacv2:Terran_2_vs_4", reward_win=400)) as env:
        assert battle(env, ATTACK)[1].tolist() == [[3 + 2 * 17] * 2]
    with pytest.raises(UserError, match="at least as many enemies"):
        open_game("smacv2:terran_4_vs_2")


def test_resetting_twice_or_mid_battle_springs_no_trap(starcraft):
    with closing(open_game("smac:3m")) as env:
        reset(env, 0)
        reset(env, 0)
        assert len(starcraft.events("reset")) == 1
        env.step(np.full((1, 3), STOP))
        assert battle(env, ATTACK)[1][0, 0] == 20


@pytest.mark.parametrize("fault", ["step", "reset", "die", "hang"])
def test_a_crash_is_no_defeat_and_the_next_battle_is_sound(starcraft, monkeypatch, fault):
    with closing(open_game("smac:3m")) as env:
        starcraft.set_off(fault)
        with monkeypatch.context() as patch:
            patch.setattr(game, "STEP_SECONDS", 0.5 if fault == "hang" else 60)
            step, _, _ = battle(env, ATTACK)
        assert step.crashed_E[0] and not step.terminated_E[0] and not step.truncated_E[0]
        assert starcraft.all_gone()
        step, return_EN, _ = battle(env, ATTACK)
        assert (step.crashed_E[0], step.measures["win_rate"][0], return_EN[0, 0]) == (False, 1, 20)


def test_a_crash_costs_one_launch_and_a_launch_that_then_fails_is_one_more_crash(starcraft):
    with closing(open_game("smac:3m")) as env:
        reset(env, 0)
        starcraft.set_off("step")
        starcraft.set_off("launch")
        assert battle(env, ATTACK)[0].crashed_E[0] and reset(env, 0).crashed_E[0]
        assert battle(env, ATTACK)[0].measures["win_rate"][0] == 1
    assert len(starcraft.events("launch")) == 2


def test_slots_step_at_the_same_time_and_each_saves_a_replay(starcraft, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(game, "STEP_SECONDS", 20)
    starcraft.set_off("wait-for-another")
    starcraft.set_off("be-the-other")
    with closing(open_game("smac:3m", 2, sc2_replay_dir="my replays")) as env:
        assert battle(env, ATTACK, n_envs=2)[0].measures["win_rate"].tolist() == [1, 1]
    assert sorted(launch["seed"] for launch in starcraft.events("launch")) == [0, 1]
    assert len(list(tmp_path.glob("my replays/3m_*.SC2Replay"))) == 2
    assert capfd.readouterr().out == ""


def test_training_saves_no_replay(starcraft, tmp_path):
    with closing(open_game("smac:3m", training=True, sc2_replay_dir=str(tmp_path))) as env:
        battle(env, ATTACK)
    assert not list(tmp_path.rglob("*.SC2Replay"))


def test_a_game_that_will_not_start_is_explained(starcraft):
    starcraft.set_off("launch")
    with closing(open_game("smac:3m")) as env, pytest.raises(RunError, match="Failed to connect to the SC2"):
        reset(env, 0)


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("StarCraftII/Versions", "StarCraft II is not installed at .* SC2PATH"),
        ("StarCraftII/Maps", "3m.SC2Map is missing: unzip SMAC_Maps.zip"),
        ("packages/smac/env", "unrelated optimiser.*pip uninstall smac"),
    ],
)
def test_each_gap_has_its_own_message(starcraft, tmp_path, missing, message):
    assert find_problem("smac") is None
    shutil.rmtree(tmp_path / missing)
    with pytest.raises(UserError, match=message) as caught:
        open_game("smac:3m")
    assert find_problem("smac") in str(caught.value) and "--env battle:3m" in str(caught.value)


def test_a_missing_package_is_told_with_its_install_command():
    assert "-m pip install --no-deps pysc2 git+" in package_problem("smac_that_is_absent")


@pytest.mark.parametrize(
    ("typed", "nearest"), [("smac:3n", "3m"), ("smacv2:protos_5_vs_5", "protoss_5_vs_5")]
)
def test_a_mistyped_map_gets_the_nearest(starcraft, typed, nearest):
    with pytest.raises(UserError, match=f"did you mean '{nearest}'"):
        open_game(typed)
