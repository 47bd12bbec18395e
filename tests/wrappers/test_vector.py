"""`VectorEnv` against Gymnasium's own vector environment and wrappers."""

import copy
import pickle
import runpy
import subprocess
import sys
import threading
import time

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import vector as wrappers

from parl_apps.api import GymnasiumEnv, PettingZooEnv, StarCraft2Env, UserError, VectorEnv
from parl_apps.wrappers.crew import Crew
from tests.short_runs import REPOSITORY

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
GAMES = ["battle:3m", "battle:terran_5_vs_5", "tennis", "paddle"]


def at_random(envs, info, rng):
    if "action_mask" in info:
        return (rng.random(info["action_mask"].shape) + info["action_mask"]).argmax(-1)
    return rng.uniform(-1, 1, envs.action_space.shape)


def play(envs, n_steps, seed=0):
    rng, answers = np.random.default_rng(0), [envs.reset(seed=seed)]
    for _ in range(n_steps):
        answers.append(envs.step(at_random(envs, answers[-1][-1], rng)))
    return answers


def test_it_answers_as_gymnasium_s_own_vector_of_single_games_does():
    ours = VectorEnv("paddle", 3, max_episode_steps=130)
    theirs = SyncVectorEnv([lambda: GymnasiumEnv("paddle", max_episode_steps=130)] * 3)
    for space in ("observation_space", "action_space", "single_observation_space", "single_action_space"):
        assert getattr(ours, space) == getattr(theirs, space)
    assert ours.metadata == theirs.metadata
    rng, endings = np.random.default_rng(0), np.zeros(2)
    for seed, mask in [
        (5, None),
        ([7, None, 1], None),
        (None, [False, True, False]),
        (9, [True, False, False]),
    ]:
        options = {"reset_mask": np.array(mask)} if mask else {}
        np.testing.assert_equal(
            ours.reset(seed=seed, options=options)[0], theirs.reset(seed=seed, options=options)[0]
        )
        for action_E in rng.integers(3, size=(261, 3)):
            (*arrays, info), (*expected, expected_info) = ours.step(action_E), theirs.step(action_E)
            np.testing.assert_equal(arrays, expected)
            np.testing.assert_equal({key: info[key] for key in expected_info}, expected_info)
            np.testing.assert_equal(info["_hit_rate"], arrays[2] | arrays[3])
            endings += arrays[2].sum(), arrays[3].sum()
    assert endings.all()


@pytest.mark.parametrize("name", ["battle:3m", "tennis"])
def test_each_game_is_the_single_one_of_its_seed_up_to_its_true_last_observation(name):
    envs, single, rng = VectorEnv(name, 2), PettingZooEnv(name), np.random.default_rng(0)
    _, info = envs.reset(seed=3)
    for seed in (4, None):
        single.reset(seed=seed)
        while single.agents:
            action_EN = at_random(envs, info, rng)
            obs, reward_E, terminated_E, _, info = envs.step(action_EN)
            seen, paid, ended, _, infos = single.step(dict(zip(single.agents, action_EN[1], strict=True)))
            np.testing.assert_equal(
                list(obs[1]), [o if name == "tennis" else o["observation"] for o in seen.values()]
            )
            np.testing.assert_equal(info["state"][1], single.state())
            assert reward_E[1] == pytest.approx(np.mean(list(paid.values())))
            assert terminated_E[1] == ended["agent_0"]
        assert {key: info[key][1] for key in infos["agent_0"]} == infos["agent_0"] != {}
        action_EN = at_random(envs, info, rng)
        action_EN[1] = np.nan if name == "tennis" else -5  # It is ignored.
        _, reward_E, terminated_E, _, info = envs.step(action_EN)
        assert reward_E[1] == 0 and not terminated_E[1]


@pytest.mark.parametrize("name", GAMES)
def test_threads_and_copies_change_no_result_and_answers_stay_as_they_were(name):
    envs, rng = VectorEnv(name, 7, copy=False, max_episode_steps=9), np.random.default_rng(0)
    expected = [copy.deepcopy(envs.reset(seed=0))]
    for _ in range(25):
        expected.append(copy.deepcopy(answer := envs.step(at_random(envs, expected[-1][-1], rng))))
        assert answer[0] in envs.observation_space and answer[-1]["state"][0] in envs.single_state_space
    with pytest.raises(ValueError, match="read-only"):
        answer[0][0] = 0
    before = set(threading.enumerate())
    envs = VectorEnv(name, 7, threads=3, max_episode_steps=9)
    np.testing.assert_equal(play(envs, 25), expected)
    np.testing.assert_equal(play(pickle.loads(pickle.dumps(envs)), 25), expected)
    helpers = set(threading.enumerate()) - before
    assert len(helpers) >= 2
    envs.close()
    for helper in helpers:
        helper.join(10)
        assert not helper.is_alive()


def test_the_caller_takes_over_slots_from_slow_helpers_and_each_slot_is_played_once():
    crew, n_played_E, n_own, caller = Crew(3, 12), np.zeros(12, int), [], threading.current_thread()

    def job(slots):
        n_played_E[slots] += 1
        if threading.current_thread() is caller:
            n_own.append(len(n_played_E[slots]))
        else:
            time.sleep(0.01)

    for _ in range(12):
        crew(job)
    crew.close()
    assert (n_played_E == 12).all() and (n_own[0], max(n_own)) == (4, 10)


@pytest.mark.parametrize("name", ["battle:3m", "tennis"])
def test_writing_to_an_answer_changes_no_game(name):
    envs, rng = VectorEnv(name, 2, max_episode_steps=3), np.random.default_rng(0)
    expected, answer = play(copy.deepcopy(envs), 8), envs.reset(seed=0)
    for each in expected[1:]:
        action_EN = at_random(envs, answer[-1], rng)
        for array in (*answer[:-1], *answer[-1].values()):
            array[...] = 0
        np.testing.assert_equal(answer := envs.step(action_EN), each)


def test_after_a_refusal_every_battle_is_as_it_was():
    envs, twin = (VectorEnv("battle:3m", 4, threads=2, max_episode_steps=2) for _ in range(2))
    stop_EN = np.ones((4, 3), np.int32)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step(stop_EN)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.reset(options={"reset_mask": np.arange(4) > 0})
    for each in (envs, twin):
        play(each, 2)
        each.reset(options={"reset_mask": np.arange(4) > 0})  # The first is still to begin anew.
    for action in (0, 6, 9, -1):
        with pytest.raises(
            ValueError, match=rf"action {action} is not available to agent 2 in game 3.*\[1, 2"
        ):
            envs.step([*stop_EN[:3], [1, 1, action]])
    with pytest.raises(ValueError, match=r"shape \(4, 3\), not \(3, 4\)"):
        envs.step(stop_EN.T)
    with pytest.raises(TypeError, match="integers, not float64"):
        envs.step(stop_EN * 1.0)
    for seed in (-1, 1.5, [1, 2], [0, 1, 2, "3"]):
        with pytest.raises(ValueError, match="a list of 4"):
            envs.reset(seed=seed)
    with pytest.raises(ValueError, match="4 booleans"):
        envs.reset(options={"reset_mask": [0, 1, 2, 3]})
    for _ in range(4):
        np.testing.assert_equal(envs.step(stop_EN), twin.step(stop_EN))
    tennis = VectorEnv("tennis", 1)
    tennis.reset()
    with pytest.raises(ValueError, match="agent 1 in game 0 is not finite"):
        tennis.step([[[0, 0], [np.nan, 0]]])
    envs.close()
    with pytest.raises(gymnasium.error.ClosedEnvironmentError):  # It would start its threads again.
        envs.step(stop_EN)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "gym:CartPole-v1"}, "not a built-in game"),
        ({"num_envs": 0}, "num_envs"),
        ({"name": "battle:zerg_64_vs_64", "num_envs": 2**20}, "GB of memory.*lower num_envs"),
        ({"seed": 0}, r"reset\(seed=0\)"),
        ({"threads": 0}, "threads"),
        ({"env": "tennis"}, "named twice"),
        ({"render_mode": "human"}, "rgb_array"),
        ({"name": "tennis", "opponent": "random"}, "no effect"),
    ],
)
def test_mistakes_in_opening_it(arguments, message):
    with pytest.raises(UserError, match=message):
        VectorEnv(**{"name": "battle:3m", "num_envs": 2, **arguments})


def test_every_wrapper_plays_a_mix_and_says_whom_each_battle_drew():
    game = {"opponent": ["stock", "random"], "max_episode_steps": 8}
    envs, single = VectorEnv("battle:zerg_1_vs_1", 8, **game), GymnasiumEnv("battle:zerg_1_vs_1", **game)
    drawn_E = envs.reset(seed=0)[1]["opponent"]
    assert set(drawn_E) == {"stock", "random"}
    for seed, drawn in enumerate(drawn_E):
        single.reset(seed=seed)
        while not (info := single.step(1)[-1]):
            pass
        assert info["opponent"] == drawn
    smac, reached = StarCraft2Env("3m", seed=0, opponent=game["opponent"]), set()
    for _ in range(8):
        smac.reset()
        for _ in range(12):
            smac.step([min(1, int(unit.health)) for unit in smac.agents.values()])
        reached.add((smac.drawn_opponent, min(unit.pos.x for unit in smac.enemies.values()) < 16))
    assert reached == {("stock", True), ("random", False)}


def test_every_wrapper_plays_smacv2_s_harder_variant():
    def first_sight(**game):
        """How much the agents see over some starts, and how many attacks they are offered."""
        envs = VectorEnv("battle:zerg_5_vs_5", 16, **game)
        obs_ENO, info = envs.reset(seed=0)
        single, smac = (
            PettingZooEnv("battle:zerg_5_vs_5", **game),
            StarCraft2Env("zerg_5_vs_5", seed=0, **game),
        )
        ours = [list(single.reset(seed=seed)[0].values()) for seed in range(16)]
        theirs = [(smac.reset()[0], smac.get_avail_actions()) for _ in range(16)]
        return np.array([
            [np.count_nonzero(obs_ENO), info["action_mask"].sum()],
            [np.count_nonzero([[each[key] for each in team] for team in ours]) for key in ours[0][0]],
            [np.count_nonzero(each) for each in zip(*theirs, strict=True)],
        ])  # fmt: skip

    usual, harder = first_sight(), first_sight(prob_obs_enemy=0, action_mask=False)
    assert (harder[:, 0] < usual[:, 0]).all() and (harder[:, 1] > usual[:, 1]).all()


def test_gymnasium_s_wrappers_take_it():
    envs = VectorEnv("battle:3m", 2, render_mode="rgb_array", max_episode_steps=15)
    counted = wrappers.RecordEpisodeStatistics(envs)
    answers = play(wrappers.NormalizeObservation(counted), 31)
    paid_TE = np.array([answer[1] for answer in answers[1:]])
    assert list(counted.length_queue) == [15] * 4 and paid_TE.sum() > 0
    np.testing.assert_allclose(counted.return_queue, [*paid_TE[:15].sum(0), *paid_TE[16:].sum(0)], rtol=1e-6)
    listed = wrappers.DictInfoToList(wrappers.NormalizeReward(wrappers.FlattenObservation(envs)))
    assert (
        listed.reset()[1][1].keys()
        == listed.step(np.ones((2, 3), int))[-1][1].keys()
        == {"state", "action_mask"}
    )
    assert [picture.shape[2] for picture in envs.render()] == [3, 3]


def test_it_loads_neither_paddle_nor_parl():
    code = (
        "import sys; from parl_apps.api import VectorEnv; envs = VectorEnv('battle:3m', 2, opponent='stock');"
        "envs.reset(); envs.step([[1] * 3] * 2); assert not {'paddle', 'parl', 'torch'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=REPOSITORY)


def test_the_pytorch_example_runs(monkeypatch, capsys):
    pytest.importorskip("torch")
    example = REPOSITORY / "examples" / "torch_team.py"
    assert len(example.read_text().splitlines()) < 150
    monkeypatch.setattr(sys, "argv", [str(example), "--steps", "4096"])
    runpy.run_path(str(example), run_name="__main__")
    assert "Win rate in 128 fresh battles of 3m" in capsys.readouterr().out
