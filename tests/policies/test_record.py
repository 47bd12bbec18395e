import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from parl_apps import api
from parl_apps.policies import record

STORED = Path(__file__).with_name("recording-format-1.npz")


def recorded(tmp_path, policy, **settings):
    with np.load(api.record(policy, output=tmp_path / "episodes.npz", **settings)) as file:
        return dict(file)


def test_rows_are_what_gymnasium_gives_for_the_same_seeds_and_actions(tmp_path):
    data = recorded(tmp_path, "random", env="gym:CartPole-v1", episodes=9, max_episode_steps=20)
    game, rows = gymnasium.make("CartPole-v1", max_episode_steps=20), iter(range(len(data["actions"])))
    assert data["terminated"].any() and data["truncated"].any()
    for episode, seed in enumerate(data["seeds"].tolist()):
        obs, _ = game.reset(seed=seed)
        for _, row in zip(range(data["lengths"][episode]), rows, strict=False):
            np.testing.assert_equal(data["observations"][row, 0], obs)
            obs, reward, ended, cut, _ = game.step(data["actions"][row, 0])
            outcome = data["rewards"][row, 0], data["terminated"][row], data["truncated"][row]
            assert outcome == (reward, ended, cut and not ended)
        assert ended or cut
        np.testing.assert_equal(data["final_observations"][episode, 0], obs)
    assert next(rows, None) is None


def test_battles_are_those_that_eval_scores(tmp_path):
    settings = {"env": "battle:3m", "episodes": 150, "seed": 3}
    data, scores = recorded(tmp_path, "random", **settings), api.evaluate("random", **settings)
    assert data["lengths"].mean() == scores["mean_length"]
    assert data["rewards"][:, 0].sum() / 150 == pytest.approx(scores["mean_return"], rel=1e-5)
    assert data["dead_allies"].mean() == scores["dead_allies"]
    assert np.take_along_axis(data["masks"], data["actions"][..., None], axis=2).all()
    # A battle's state ends with the last actions, so each row's state shows the row before.
    follows = ~(data["terminated"] | data["truncated"])[:-1]
    last_actions = data["state"][1:, -27:].reshape(-1, 3, 9).argmax(axis=2)
    np.testing.assert_equal(last_actions[follows], data["actions"][:-1][follows])
    assert "not StarCraft II" in json.loads(data["info"].item())["game"]


def test_the_format_is_still_version_1(tmp_path):
    data = recorded(tmp_path, "random", env="battle:3m", episodes=2, max_episode_steps=3)
    with np.load(STORED) as stored:
        assert data["format_version"] == stored["format_version"]
        for name in set(stored) - {"info"}:
            assert (data[name].dtype, data[name].shape) == (stored[name].dtype, stored[name].shape)
        assert json.loads(data["info"].item()).keys() >= json.loads(stored["info"].item()).keys()


def test_nothing_is_overwritten_or_left_half_written(tmp_path, monkeypatch):
    class Fails:
        resets = 0

        def reset(self):
            self.resets += 1

        def act(self, obs, mask):
            return 0 if self.resets < 3 else 7

    with pytest.raises(api.RunError):
        recorded(tmp_path, Fails, env="gym:CartPole-v1")
    monkeypatch.setattr(record, "MAX_EPISODE_BYTES", 1000)
    with pytest.raises(api.UserError, match="--max-episode-steps 30 or less"):
        recorded(tmp_path, "random", env="gym:CartPole-v1")
    assert not list(tmp_path.iterdir())
    recorded(tmp_path, "random", env="gym:CartPole-v1", max_episode_steps=30, episodes=2)
    for name, message in (("episodes.npz", "never overwritten"), ("episodes.csv", r"must end in \.npz")):
        with pytest.raises(api.UserError, match=message):
            api.record("random", env="paddle", output=tmp_path / name)
