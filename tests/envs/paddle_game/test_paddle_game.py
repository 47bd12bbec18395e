import numpy as np
import pytest

from tests.envs.play import at_random, finish, open_game, reset, scripted


def test_standing_still_misses_the_first_ball_at_step_131():
    env = open_game("paddle", fixed_start=True)
    step = reset(env, 5)
    np.testing.assert_array_equal(step.obs_ENO[0, 0], [0, 0, 1, 3, -3])
    step, return_EN, length_E = finish(env, step, lambda _: np.ones((1, 1), int))
    assert (length_E[0], return_EN[0, 0], step.terminated_E[0], step.measures["hit_rate"][0]) == (
        131,
        -3,
        True,
        0,
    )


def test_hits_come_at_step_117_and_then_every_361():
    env = open_game("paddle", fixed_start=True)
    step, hit_steps, total, moves = reset(env, 0), [], 0, 0
    for count in range(1, 2001):
        action_EN = scripted(env)(step)
        step = env.step(action_EN)
        moves += action_EN[0, 0] != 1
        total += step.reward_EN[0, 0]
        hit_steps += [count] * int(step.reward_EN[0, 0] > 0)
    assert hit_steps == list(range(117, 2000, 361))
    assert total == pytest.approx(6 * 3 - 0.1 * moves, abs=1e-4) and total > 15
    assert step.truncated_E[0] and not step.terminated_E[0]
    assert env.spec.return_range[1] == 18


def test_a_blocked_move_still_costs():
    env = open_game("paddle", fixed_start=True)
    reset(env, 0)
    for _ in range(15):
        step = env.step(np.zeros((1, 1), int))
    assert (step.obs_ENO[0, 0, 0], step.reward_EN[0, 0]) == pytest.approx((-2.4, -0.1))


def test_starts_vary_and_every_ball_can_be_reached():
    env = open_game("paddle", 500)
    step = reset(env, *range(500))
    assert len(np.unique(step.obs_ENO, axis=0)) > 490
    step, return_EN, _ = finish(env, step, scripted(env))
    assert (step.measures["hit_rate"] == 1).all() and (step.measures["mean_hits"] == 6).all()
    assert return_EN.mean() > 15


def test_hit_rate_counts_the_last_miss():
    env = open_game("paddle", 300)
    step, _, _ = finish(env, reset(env, *range(300)), at_random(env))
    hits_E = step.measures["mean_hits"]
    assert step.terminated_E.all() and hits_E.max() >= 2
    np.testing.assert_allclose(step.measures["hit_rate"], hits_E / (hits_E + 1))


@pytest.mark.parametrize(("max_steps", "best"), [(116, 0), (117, 3), (477, 3), (478, 6)])
def test_the_highest_return_counts_the_hits_that_fit(max_steps, best):
    assert open_game("paddle", fixed_start=True, max_episode_steps=max_steps).spec.return_range[1] == best
