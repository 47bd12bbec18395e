from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from parl_apps.errors import RunError, UserError
from tests.envs.play import finish, open_game, reset, scripted

pytest.importorskip("grpc")

from parl_apps.envs.adapters.unity import api4, player, wire

EPISODE, STEP, SEED, AGENT_ID, ACTION = range(5)
IDLE = np.zeros((1, 2, 2), np.float32)


def test_replies_are_the_original_client_s_bytes():
    assert wire.seed_reply(7).hex() == "0a0308c8011a0412020807"
    assert wire.QUIT.hex() == "0a03089003"
    assert wire.RESET.hex() == "0a0308c8011a080a06120018012001"
    assert wire.step_reply("TennisBrain", np.array([[1, 0], [-1, 0.5]])).hex() == (
        "0a0308c8011a2b0a290a270a0b54656e6e6973427261696e12180a0a0a080000803f000000000a0a0a08000080bf0000003f"
    )


@pytest.mark.parametrize("protocol", ["api4", "current"])
def test_each_slot_has_its_own_player_on_a_loopback_port(unity, protocol, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = unity.write(protocol)
    with closing(open_game(name, 2, no_graphics=True)) as env:
        assert reset(env, 7, 2**40 + 8).obs_ENO[:, 0, SEED].tolist() == [7, 8]
        action_ENA = np.array([[[0.5, 2], [-1, 0]], [[0, 0], [0.25, -0.5]]], np.float32)
        step = env.step(action_ENA)
        np.testing.assert_array_equal(step.obs_ENO[..., ACTION : ACTION + 2], action_ENA.clip(-1, 1))
        listening = [link.laddr for link in psutil.Process().net_connections() if link.status == "LISTEN"]
        ports = {int(flags[flags.index("--port") + 1]) for flags in unity.flags()}
        ours = [address for address in listening if address.port in ports]
        assert len({address.port for address in ours}) == 2
        assert {address.ip for address in ours} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert unity.all_gone()
    assert all(flags[:2] == ["-nographics", "-batchmode"] for flags in unity.flags())
    assert not list(tmp_path.rglob("*.log"))
    with closing(open_game(name, no_graphics=True)) as reopened:
        assert reset(reopened, 9).obs_ENO[0, 0, SEED] == 9


@pytest.mark.parametrize("times_out", [False, True])
def test_api4_never_offers_the_next_opening_to_bootstrap_from(unity, times_out):
    with closing(open_game(unity.write(times_out=times_out))) as env:
        step = reset(env, 0)
        episode = step.obs_ENO[0, 0, EPISODE]
        step, return_EN, length_E = finish(env, step, lambda _: IDLE)
    assert (length_E[0], return_EN.tolist(), step.measures["mean_score"][0]) == (5, [[5, 10]], 10)
    assert step.terminated_E[0] and step.obs_ENO[0, 0, EPISODE] == episode


def test_api4_training_is_cut_before_the_time_out_hides_the_last_observation(unity, monkeypatch):
    monkeypatch.setattr(api4, "STEP_LIMIT", 5)
    with closing(open_game(unity.write(times_out=True), training=True)) as env:
        step, _, _ = finish(env, reset(env, 0), lambda _: IDLE)
    assert step.truncated_E[0] and not step.terminated_E[0] and step.obs_ENO[0, 0, STEP] == 4


@pytest.mark.parametrize(("times_out", "endings_alone"), [(False, True), (True, False)])
def test_a_current_build_plays_one_whole_court_to_its_true_end(unity, times_out, endings_alone):
    name = unity.write("current", lengths=[6, 4, 3], times_out=times_out, endings_alone=endings_alone)
    with closing(open_game(name, court="0 5")) as env:
        for _ in range(2):
            step, return_EN, length_E = finish(env, reset(env, 0), lambda _: IDLE)
            assert step.obs_ENO[0, :, AGENT_ID].tolist() == [0, 5]
            assert (length_E[0], return_EN.tolist(), step.obs_ENO[0, 0, STEP]) == (6, [[6, 12]], 6)
            assert (step.truncated_E[0], step.terminated_E[0]) == (times_out, not times_out)


def test_api4_agents_each_play_one_whole_episode(unity):
    with closing(open_game(unity.write(own_lengths=[2, 5]))) as env:
        step, return_EN, length_E = finish(env, reset(env, 0), lambda _: IDLE)
    assert (length_E[0], return_EN.tolist(), step.terminated_E[0]) == (5, [[2, 10]], True)
    assert not step.obs_ENO[0, 0].any()


def test_a_group_s_reward_reaches_its_members(unity):
    with closing(open_game(unity.write("current", groups=True))) as env:
        assert finish(env, reset(env, 0), lambda _: IDLE)[1].tolist() == [[5, 10]]


def test_several_courts_are_asked_about_and_a_court_s_agents_may_end_apart(unity):
    name = unity.write("current", lengths=[4, 2])
    with pytest.raises(UserError, match=r"4 agents \(0 to 1 are Tennis.team=0; 2 to 3 are .*--court"):
        open_game(name)
    with closing(open_game(name, court="0 1 2 3")) as env:
        _, return_EN, length_E = finish(env, reset(env, 7), lambda _: np.zeros((1, 4, 2)))
    assert (length_E[0], return_EN.tolist()) == (4, [[4, 2, 4, 8]])
    with pytest.raises(UserError, match="from 0 to 3"):
        open_game(name, court="1 4")


def test_a_simulator_policy_plays_the_build(unity):
    simulator = open_game("tennis", max_episode_steps=120)
    with closing(open_game(unity.write(physics=True), max_episode_steps=120)) as env:
        for field in ("n_agents", "obs_shape", "n_actions", "action_bounds", "max_steps", "headline"):
            assert getattr(env.spec, field) == getattr(simulator.spec, field)
        step, _, _ = finish(env, reset(env, 0), scripted(simulator))
    assert step.truncated_E[0] and step.measures["mean_score"][0] >= 0.2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"version": "API-9"}, UserError, "speaks ML-Agents protocol 'API-9'"),
        ({"protocol": "current", "version": "0.16.0"}, UserError, "speaks ML-Agents protocol '0.16.0'"),
        ({"discrete": True}, UserError, "has discrete actions"),
        ({"protocol": "current", "discrete": True}, UserError, "has discrete actions"),
        ({"protocol": "current", "camera": True}, UserError, "uses cameras"),
        (
            {"failure": "die", "fail_at": 1},
            RunError,
            "status 11 before it connected.*--no-graphics.*Segmentation",
        ),
        ({"failure": "hang", "fail_at": 1}, RunError, "was silent for .* before it connected"),
    ],
)
def test_a_player_that_cannot_be_used_is_explained_and_ended(unity, monkeypatch, options, error, message):
    if options.get("failure") == "hang":
        monkeypatch.setattr(player, "START_SECONDS", 1)
    with pytest.raises(error, match=message):
        open_game(unity.write(**options))
    assert unity.all_gone()


@pytest.mark.parametrize(
    ("protocol", "failure", "message"),
    [
        ("api4", "die", "exited with status 11"),
        ("api4", "hang", "was silent"),
        ("api4", "garble", "unreadable message"),
        ("current", "quit", "quit"),
    ],
)
def test_a_player_that_fails_mid_episode_is_explained_and_ended(
    unity, monkeypatch, protocol, failure, message
):
    monkeypatch.setattr(player, "QUIT_SECONDS", 0.1)
    with closing(open_game(unity.write(protocol, length=50, failure=failure, fail_at=9))) as env:
        step = reset(env, 0)
        if failure == "hang":
            monkeypatch.setattr(player, "REPLY_SECONDS", 1)
        with pytest.raises(RunError, match=message):
            finish(env, step, lambda _: IDLE)
        assert unity.all_gone()


def test_a_build_is_found_by_its_folder_its_stem_or_its_bundle(unity, tmp_path):
    program = Path(unity.write().removeprefix("unity:"))
    for path in (program, program.parent, program.with_suffix("")):
        assert player.find_executable(path) == program
    inside = tmp_path / "Tennis.app" / "Contents" / "MacOS" / "Tennis"
    inside.parent.mkdir(parents=True)
    inside.touch(0o755)
    assert player.find_executable(tmp_path / "Tennis.app") == inside


@pytest.mark.parametrize(
    ("file", "mode", "message"),
    [
        ("Other", 0o755, "no Unity build at"),
        ("Tennis", 0o644, "chmod"),
        ("Tennis", 0o755, "is it a build for this system"),
        ("Tennis.zip", 0o644, "unzip"),
    ],
)
def test_a_wrong_path_is_explained(tmp_path, file, mode, message):
    (tmp_path / file).touch(mode)
    with pytest.raises(UserError, match=message):
        open_game(f"unity:{tmp_path / file.replace('Other', 'Tennis')}")
