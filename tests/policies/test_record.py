import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from parl_apps import api
from parl_apps.policies import record
from parl_apps.policies.skill import at_level
from parl_apps.tasks.base.contract import opening_step
from parl_apps.tasks.base.plugins import make_behaviour
from parl_apps.training.plan import Plan
from parl_apps.training.train import train
from tests.short_runs import SHORT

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


def test_exploration_and_the_scores_behind_the_actions(tmp_path):
    data = recorded(tmp_path, "zoo:3m", episodes=30, exploration=0.3, scores=True)
    masks, actions = data["masks"], data["actions"]
    assert np.take_along_axis(masks, actions[..., None], axis=2).all()
    is_greedy = np.where(masks, data["scores"], -np.inf).argmax(axis=2) == actions
    assert (~is_greedy).mean() == pytest.approx(0.3 * (1 - 1 / masks.sum(axis=2)).mean(), abs=0.03)
    player = api.load_policy("zoo:3m")
    for row in range(data["lengths"][0]):  # Each agent remembers the action that it really took.
        player.act(data["observations"][row], np.eye(9)[actions[row]])
        np.testing.assert_allclose(data["scores"][row], player.scores(), atol=1e-4)
    with pytest.raises(api.UserError, match="drop --scores"):
        api.record("random", env="battle:3m", scores=True, output=tmp_path / "none.npz")
    assert not (tmp_path / "none.npz").exists()


@pytest.mark.parametrize(("task", "env"), [("qmix", "battle:3m"), ("ppo", "battle:3m"), ("ppo", "tennis")])
def test_a_behaviour_can_be_told_the_action_that_it_remembers(task, env):
    plan, rng = Plan.new(task, None, {"env": env, "obs_last_action": True}), np.random.default_rng(0)
    behaviour, spec = make_behaviour(plan.task, plan.settings, plan.spec), plan.spec
    step = opening_step(spec, rng.random((4, spec.n_agents, *spec.obs_shape), np.float32))
    start_ENM = np.zeros((4, spec.n_agents, behaviour.memory_size), np.float32)
    action_EN, explored_ENM, _ = behaviour.act(step, start_ENM, rng, 1.0)
    greedy_ENM = behaviour.act(step, start_ENM, rng, None)[1]
    assert (greedy_ENM != explored_ENM).any()
    np.testing.assert_allclose(behaviour.having_taken(action_EN, greedy_ENM), explored_ENM, atol=1e-6)


def test_a_level_is_met_by_the_first_policy_that_reaches_it():
    def mean_return(skill, chance, _):
        return 2 + (skill - 2) * (1 - chance)

    assert at_level(7, [3, 7, 12, 20], 0.1, mean_return) == pytest.approx((12, 0.5), abs=0.004)
    with pytest.raises(api.UserError, match=r"returns only 18\.20"):
        at_level(19, [3, 20], 0.1, mean_return)
    with pytest.raises(api.UserError, match=r"random play returns 2\.00"):
        at_level(1, [3, 20], 0.1, mean_return)


def test_a_run_is_recorded_at_a_level_by_one_of_its_kept_policies(tmp_path):
    flags = {"env": "python:tests.training.small_games:Sign", "steps": 600, "lr": 0.05, "keep_policies": True}
    train("dqn", output=tmp_path / "run", **SHORT["dqn"] | flags)
    data = recorded(tmp_path, tmp_path / "run", episodes=60, mean_return=0.8)
    info = json.loads(data["info"].item())
    assert Path(info["policy"]).name.startswith("at-") and 0 < info["exploration"] < 1
    assert data["returns"].mean() == pytest.approx(0.8, abs=0.05)
