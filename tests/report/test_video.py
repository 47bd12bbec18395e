import gymnasium
import imageio.v3 as imageio
import numpy as np
import pytest

from parl_apps import api
from parl_apps.envs.battle.env import BattleEnv
from parl_apps.report import video


@pytest.mark.parametrize("suffix", [".gif", ".MP4"])
def test_an_episode_moves_and_a_long_one_is_thinned(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(video, "MAX_FRAMES", 20)
    path = api.replay("heuristic", env="tennis", max_episode_steps=60, output=tmp_path / f"rally{suffix}")
    frames = imageio.imread(path, extension=suffix.lower())
    assert 10 <= len(frames) <= 21
    assert (frames[0] != frames[-1]).any()
    with pytest.raises(api.UserError, match="never overwritten"):
        api.replay("random", env="tennis", output=path)


class Counter(gymnasium.Env):
    """Ignores its seed. Its picture shows the episode's number, and every third episode is lost."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(1)
    render_mode, episodes = "rgb_array", 0

    def reset(self, seed=None, options=None):
        self.episodes += 1
        return 0, {}

    def step(self, action):
        return 0, 0.0, True, False, {"is_success": self.episodes % 3 != 0}

    def render(self):
        return np.full((4, 4, 3), 40 * self.episodes, np.uint8)


@pytest.mark.parametrize(
    ("choice", "number"),
    [({}, 1), ({"episode": 5}, 5), ({"lost": True}, 3), ({"lost": True, "episode": 2}, 6)],
)
def test_an_episode_is_picked_from_a_game_that_never_repeats_itself(tmp_path, choice, number):
    path = api.replay("random", env=Counter, output=tmp_path / "a.gif", **choice)
    assert set(imageio.imread(path).flat) == {40 * number}


@pytest.mark.parametrize("policy", ["random", "heuristic"])
def test_the_lost_battle_that_is_drawn_is_the_one_that_eval_played(tmp_path, monkeypatch, policy):
    settings, drawn = {"env": "battle:5m_vs_6m", "episodes": 40, "obs_noise": 0.1}, []
    blank = np.zeros((4, 4, 3), np.uint8)
    monkeypatch.setattr(
        BattleEnv, "draw", lambda env, _: drawn.append(env.snapshot()["state_ES_0"][0]) or blank
    )
    with np.load(api.record(policy, output=tmp_path / "a.npz", **settings)) as data:
        index = np.flatnonzero(data["win_rate"] == 0)[6]
        states = np.split(data["state"], data["lengths"].cumsum())[index]
        expected = [*states, data["final_state"][index]]
    api.replay(policy, output=tmp_path / "a.gif", lost=True, episode=7, **settings)
    np.testing.assert_equal(drawn, expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": Counter, "lost": True, "episodes": 2}, "none of the 2 episodes was lost"),
        ({"env": "paddle", "lost": True}, "--lost needs a battle"),
        ({"env": "gym:CartPole-v1", "lost": True, "episodes": 2}, "--lost needs a battle"),
        ({"env": "paddle", "episode": 3, "episodes": 2}, "past the last"),
        ({"env": "paddle", "episodes": 2}, "shows one episode"),
    ],
)
def test_an_episode_that_is_not_there_is_explained(tmp_path, settings, message):
    with pytest.raises(api.UserError, match=message):
        api.replay("random", output=tmp_path / "a.gif", **settings)
    assert not list(tmp_path.iterdir())
