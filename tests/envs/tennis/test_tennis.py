import numpy as np
import pytest

from parl_apps.envs.tennis import physics
from parl_apps.envs.tennis.physics import BALL, LEFT, RIGHT
from tests.envs.play import at_random, finish, open_game, reset, scripted

IDLE = np.zeros((1, 2, 2))


def served(right_x=-7.0, left_x=-7.0, ball_x=7.0, ticks_fallen=0):
    env = open_game("tennis")
    step = reset(env, 0)
    physics.serve(env.world_EF[0], step.obs_ENO[0], right_x, left_x, ball_x, ticks_fallen)
    return env, step


def test_the_first_reset_matches_the_unity_build():
    _, step = served(-6.65278625, -6.4669857, -6.83172083)
    assert not step.obs_ENO[0, :, :16].any()
    expected = [
        [-6.65278625, -1.5, 0, 0, 6.83172083, 6, 0, 0],
        [-6.4669857, -1.5, 0, 0, -6.83172083, 6, 0, 0],
    ]
    np.testing.assert_allclose(step.obs_ENO[0, :, 16:], expected, atol=1e-5)


def test_a_second_reset_and_a_step_match_the_unity_build():
    env, step = served(-7.38993645, -6.70024681, -6.83172083, ticks_fallen=1)
    opening_NF = step.obs_ENO[0, :, 16:].copy()
    np.testing.assert_allclose(
        opening_NF[0], [-7.38993645, -1.5, 0, 0, 6.83172083, 5.99607611, 0, 0], atol=1e-5
    )
    step = env.step(np.array([[[1.738, -0.251], [-0.95900332, -1.417]]]))
    expected = [
        [-4.38993692, -1.55886006, 30, -0.98100001, 6.83172083, 5.91759634, 30, -0.98100001],
        [
            -9.57725811,
            -1.55886006,
            -28.77009964,
            -0.98100001,
            -6.83172083,
            5.91759634,
            -28.77009964,
            -0.98100001,
        ],
    ]
    np.testing.assert_allclose(step.obs_ENO[0, :, 16:], expected, atol=1e-5)
    np.testing.assert_array_equal(step.obs_ENO[0, :, 8:16], opening_NF)
    assert not step.obs_ENO[0, :, :8].any() and not step.reward_EN.any() and not step.done_E.any()


def test_random_play_scores_as_in_the_unity_build():
    """The build's 100 published episodes: mean 0.017, 85% zero. The margins are two standard errors."""
    env = open_game("tennis", 3000)
    step, return_EN, length_E = finish(env, reset(env, *range(3000)), at_random(env))
    score_E = step.measures["mean_score"]
    np.testing.assert_allclose(score_E, return_EN.max(1))
    assert score_E.mean() == pytest.approx(0.017, abs=0.008)
    assert (score_E == 0).mean() == pytest.approx(0.85, abs=0.07)
    assert np.isin(length_E, (14, 15)).mean() > 2 / 3
    assert np.bincount(length_E[score_E > 0]).argmax() in (31, 32)


def test_serves_cover_both_sides_within_the_rules():
    env = open_game("tennis", 2000)
    frame_ENF = reset(env, *range(2000)).obs_ENO[..., 16:]
    for distance in (-frame_ENF[:, 0, 0], -frame_ENF[:, 1, 0], abs(frame_ENF[:, 0, 4])):
        assert 6 <= distance.min() < 6.05 and 7.95 < distance.max() <= 8
    assert (frame_ENF[:, 0, 4] > 0).mean() == pytest.approx(0.5, abs=0.05)
    assert abs(np.corrcoef(frame_ENF[:, 0, 0], frame_ENF[:, 1, 0])[0, 1]) < 0.1


def test_rackets_stop_at_the_floor_the_wall_and_the_net():
    env, _ = served()
    for _ in range(6):
        step = env.step(np.array([[[-1, 0.5], [1, 0]]]))
    np.testing.assert_allclose(step.obs_ENO[0, :, 16:18], [[-10.90, -1.852], [-0.4, -1.852]], atol=0.005)


def test_a_jump_peaks_near_one():
    env, _ = served(ball_x=3)
    heights = [env.step(np.array([[[0, 0.6], [0, 0]]])).obs_ENO[0, 0, 17] for _ in range(12)]
    assert max(heights) == pytest.approx(1.0, abs=0.1)


@pytest.mark.parametrize(
    ("ball", "last_hitter", "right_return", "left_return"),
    [
        ((3, 0, 0, 0), LEFT, -0.01, 0),  # onto Right's half
        ((-3, 0, 0, 0), RIGHT, 0, -0.01),
        ((-1, 1, 4, 0), LEFT, -0.01, 0.1),  # over the net, and not returned
        ((1, 1, -4, 0), RIGHT, 0.1, -0.01),
        ((-1, -2, 5, 0), LEFT, 0, -0.01),  # into the net
        ((1, -2, -5, 0), RIGHT, -0.01, 0),
        ((-1, 5, 9, 5), LEFT, 0, 0.09),  # long
        ((1, 5, -9, 5), RIGHT, 0.1, -0.01),  # long, and the build makes Left pay
        ((-1, 11, 5, 0), LEFT, -0.01, 0),  # above the gate
    ],
)
def test_who_is_paid_and_who_pays(ball, last_hitter, right_return, left_return):
    env, step = served(-10.9, -10.9) if ball[1] < 5 else served(-1, -1)
    env.world_EF[0, BALL : BALL + 4] = ball
    env.world_EF[0, physics.LEFT_HIT_LAST] = last_hitter == LEFT
    step, return_EN, _ = finish(env, step, lambda _: IDLE)
    assert step.terminated_E[0] and not step.truncated_E[0]
    np.testing.assert_allclose(return_EN[0], [right_return, left_return], atol=1e-6)


def test_the_heuristic_keeps_rallies_going_to_the_limit():
    env = open_game("tennis", 20, max_episode_steps=5000)
    step, _, length_E = finish(env, reset(env, *range(20)), scripted(env))
    assert step.truncated_E.mean() >= 0.9
    assert (length_E[step.truncated_E] == 1001).all()
    assert step.measures["mean_score"].mean() > 1.5
