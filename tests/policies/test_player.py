"""`load_policy` in a user's own loop: the scores behind an action, and baselines as teammates."""

from pathlib import Path

import numpy as np
import pytest

from parl_apps import api
from parl_apps.policies.load import open_policy
from parl_apps.policies.player import Player
from parl_apps.rollout.episodes import NoisyPolicy


def test_the_scores_are_those_behind_the_action_and_asking_changes_nothing():
    game, asked, unasked = (
        api.StarCraft2Env("3m", seed=0),
        api.load_policy("zoo:3m"),
        api.load_policy("zoo:3m"),
    )
    with pytest.raises(api.UserError, match="call act first"):
        asked.scores()
    for _ in range(12):
        obs, masks = game.get_obs(), game.get_avail_actions()
        action_N = asked.act(obs, masks)
        np.testing.assert_equal(np.where(masks, asked.scores(), -np.inf).argmax(axis=1), action_N)
        np.testing.assert_equal(unasked.act(obs, masks), action_N)
        game.step(action_N)
    np.testing.assert_equal(asked.scores(), unasked.scores())


def test_a_smoothed_policys_scores_are_of_the_noise_that_it_acted_on():
    recipe = open_policy("zoo:3m", {})
    noisy = Player("noisy", NoisyPolicy(recipe.build(), 1.0), recipe.spec, seed=0)
    smoothed = api.load_policy(Path(__file__).parents[1] / "certify" / "format-3")
    for lean in (-0.1, 0.1):
        np.testing.assert_equal(noisy.act(np.zeros((3, 30))), noisy.scores().argmax(axis=1))
        assert smoothed.act([0, 0, lean, 0]) == smoothed.scores().argmax() == (lean > 0)


def test_the_heuristic_keeps_within_the_masks_and_fights():
    game = api.VectorEnv("battle:2c_vs_64zg", 2)  # it refuses a masked action, and the map has cliffs
    script, (obs, info), total = api.load_policy("heuristic", env=game), game.reset(seed=0), 0
    mask_ENA = info["action_mask"].copy()
    mask_ENA[..., 2:] = False
    assert (script.act(obs, mask_ENA) == 1).all()  # with no way on, it stops
    for _ in range(20):
        obs, reward_E, ended_E, _, info = game.step(script.act(obs, info["action_mask"]))
        script.reset(ended_E)
        total += reward_E
    assert (total > 0).all()


@pytest.mark.parametrize("name", ["heuristic", "random"])
def test_a_baseline_plays_each_kind_of_open_game(name):
    smac = api.StarCraft2Env("3m", obs_last_action=True)
    smac.step(api.load_policy(name, env=smac).act(smac.get_obs(), smac.get_avail_actions()))
    zoo = api.PettingZooEnv("battle:3m")
    obs, masks = zip(*(seen.values() for seen in zoo.reset(seed=0)[0].values()), strict=True)
    assert np.array(masks)[range(3), api.load_policy(name, env=zoo).act(obs, masks)].all()
    paddle = api.GymnasiumEnv("paddle")
    assert api.load_policy(name, env=paddle).act(paddle.reset(seed=0)[0]) in paddle.action_space
    assert api.load_policy(name, env="tennis").act(np.zeros((2, 24))).shape == (2, 2)


def test_what_a_baseline_lacks_is_named():
    with pytest.raises(api.UserError, match="reads the game itself"):
        api.load_policy("heuristic", env="battle:3m")
    with pytest.raises(api.UserError, match="two armies"):
        api.load_policy("heuristic", env=api.PettingZooEnv("battle:3m", opponent="rival"))
    player = api.load_policy("random", env="battle:3m")
    with pytest.raises(api.UserError, match="needs the masks"):
        player.act(np.zeros((3, 30)))
    player.act(None, np.ones((3, 9)))
    with pytest.raises(api.UserError, match="does not act on a network's scores"):
        player.scores()
