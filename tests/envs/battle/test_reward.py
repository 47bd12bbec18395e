"""SMAC's reward options, on one shot whose pay is known on paper."""

import numpy as np
import pytest

from parl_apps.cli.main import main
from parl_apps.errors import UserError
from tests.envs.play import at_random, finish, open_game, reset

# The shot kills a marine with 4 health left; meanwhile the ally loses 5. The enemies' whole health is 45.
CASES = [
    ({}, (4 + 10 + 200) * 20 / 255, 0),
    ({"reward_scale": False, "reward_defeat": -30}, 214, -30),
    ({"reward_death_value": 1, "reward_win": 4, "reward_scale_rate": 5}, (4 + 1 + 4) * 5 / 50, 0),
    ({"reward_only_positive": False, "reward_scale": False}, 214 - 0.5 * 5, -0.5 * (45 + 10)),
    ({"reward_only_positive": False, "reward_negative_scale": 2}, 204 * 20 / 255, -110 * 20 / 255),
    ({"reward_sparse": True}, 20 / 255, -20 / 255),
    ({"reward_sparse": True, "reward_scale": False}, 1, -1),
    ({"reward_win": -30, "reward_death_value": -6, "reward_scale": False}, abs(4 - 6) - 30, 0),
    ({"reward_only_positive": False, "reward_negative_scale": -1, "reward_scale": False}, 214 + 5, 55),
    ({"reward_scale_rate": -255}, -214, 0),
]
DUEL = {
    "units": {"dummy": {"like": "marine", "damage": 0}},
    "allies": [{"unit": "marine", "at": [16, 20]}],
    "enemies": [{"unit": "dummy", "at": [16, 16]}],
}


@pytest.mark.parametrize(("options", "win", "defeat"), CASES)
def test_a_win_and_a_defeat(options, win, defeat):
    env = open_game("battle:duel.yaml", 2, facts={"map_content": DUEL}, **options)
    reset(env, 0, 1)
    env.units_EU["health"][:, 1] = 4
    env.observe()
    env.units_EU["health"][:, 0] = 40, 0
    np.testing.assert_allclose(env.step(np.array([[6], [1]])).reward_EN[:, 0], [win, defeat], rtol=1e-6)


def test_a_draw_is_no_defeat():
    env = open_game("battle:duel.yaml", facts={"map_content": DUEL}, reward_sparse=True)
    reset(env, 0)
    env.units_EU["health"] = 0
    step = env.step(np.array([[1]]))
    assert step.terminated_E[0] and step.reward_EN[0, 0] == 0


@pytest.mark.parametrize("options", [case[0] for case in CASES])
def test_returns_keep_to_their_stated_range(options):
    env = open_game("battle:2s3z", 8, **options)
    _, return_EN, _ = finish(env, reset(env, *range(8)), at_random(env))
    low, high = env.spec.return_range
    assert low - 1e-5 <= return_EN.min() <= return_EN.max() <= high


@pytest.mark.parametrize("name", ["3m", "zerg_3_vs_3"])
def test_a_scale_of_nothing_is_refused(name):
    with pytest.raises(UserError, match="add --no-reward-scale"):
        open_game(f"battle:{name}", reward_win=-165)


def test_eval_names_the_options_and_refuses_those_that_do_nothing(capsys):
    command = ["eval", "random", "--env", "battle:3m", "--episodes", "1"]
    command += ["--reward-defeat", "-1e3", "--reward-negative-scale", "2"]
    assert main(command) == 2
    assert (
        "--reward-negative-scale has no effect without --no-reward-only-positive" in capsys.readouterr().err
    )
    assert main([*command, "--no-reward-only-positive"]) == 0
    assert "reward_defeat -1000.0, reward_negative_scale 2.0" in capsys.readouterr().out


def test_other_games_refuse_them():
    with pytest.raises(UserError, match="--reward-win has no effect on tennis"):
        open_game("tennis", reward_win=1)
