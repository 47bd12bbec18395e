from unittest.mock import Mock

import gymnasium
import numpy as np
import pytest

from parl_apps.errors import UserError
from tests.envs.play import at_random, finish, open_game, reset

pytest.importorskip("ale_py")

from parl_apps.envs.adapters.atari import shrink


def test_shrinking_is_greyscale_then_the_mean_over_each_area():
    screen_HWC = np.random.default_rng(0).integers(256, size=(210, 160, 3), dtype=np.uint8)
    grey_HW = screen_HWC @ [0.299, 0.587, 0.114]
    expected = grey_HW.repeat(2, 0).repeat(21, 1).reshape(84, 5, 84, 40).mean((1, 3))
    assert np.abs(shrink(screen_HWC) - expected).max() <= 1


def test_a_step_is_four_of_gymnasium_s_frames_with_the_last_two_pooled():
    env, reference = open_game("atari:PongNoFrameskip-v4"), gymnasium.make("PongNoFrameskip-v4")
    stack = reset(env, 0).obs_ENO[0, 0].copy()
    assert (stack == stack[0]).all()
    reference.reset()
    ale = reference.unwrapped.ale
    snapshot = env.snapshot()
    ale.restoreState(
        type(ale.cloneState())(snapshot["emulator"][0, : snapshot["emulator_bytes"][0]].tobytes())
    )
    assert 1 + 8 <= ale.getEpisodeFrameNumber() <= 30 + 8
    total = 0
    for action in np.random.default_rng(0).integers(6, size=160):
        screens, rewards = zip(*(reference.step(action)[:2] for _ in range(4)), strict=True)
        stack = np.stack([*stack[1:], shrink(np.maximum(*screens[2:]))])
        step = env.step(np.array([[action]]))
        np.testing.assert_array_equal(step.obs_ENO[0, 0], stack)
        assert step.reward_EN[0, 0] == sum(rewards)
        total += abs(sum(rewards))
    assert total > 0


@pytest.mark.parametrize("game_id", ["QbertNoFrameskip-v4", "ALE/Breakout-v5"])
def test_a_second_emulator_replays_exactly_across_lives_and_probes(game_id):
    first, second = (open_game(f"atari:{game_id}", training=True) for _ in range(2))
    step, choose, lives_lost = reset(first, 1), at_random(first), 0
    while lives_lost < 2:
        second.restore(first.snapshot())
        if step.done_E[0]:
            lives_lost += 1
            step, copied = reset(first, 2), reset(second, 2)
        else:
            action_EN = choose(step)
            step, copied = first.step(action_EN), second.step(action_EN)
        assert copied.reward_EN == step.reward_EN
        np.testing.assert_equal(second.snapshot(), first.snapshot())
        second.step(np.full((1, 1), 3))


def test_a_life_ends_an_episode_only_in_training_and_the_game_goes_on():
    def play(env, seed):
        return finish(env, reset(env, seed), lambda _: np.ones((1, 1), int))[2][0]

    training, scoring = (open_game("atari:BreakoutNoFrameskip-v4", training=flag) for flag in (True, False))
    lives_left = []
    for seed in range(6):
        length = play(training, seed)
        lives_left.append(training._games[0]._ale.lives())
    assert lives_left == [4, 3, 2, 1, 0, 4]
    assert play(scoring, 0) > 3 * length


def test_rewards_are_signs_and_the_score_is_raw():
    env = open_game("atari:QbertNoFrameskip-v4", max_episode_steps=150)
    step, return_EN, _ = finish(env, reset(env, 0), at_random(env))
    assert return_EN[0, 0] > 0 and step.measures["mean_score"][0] == 25 * return_EN[0, 0]


def test_only_sticky_actions_leave_steps_to_chance():
    sticky = open_game("atari:ALE/Pong-v5", restrict_actions=4)
    assert sticky.spec.random_steps and sticky.spec.n_actions == 4
    reset(sticky, 0)
    actions = [2, 3] * 20
    outcomes = []
    start = sticky.snapshot()
    for seed in (1, 2):
        sticky.restore(start | {"sticky_seed": np.array([seed], np.uint64)})
        outcomes.append([sticky.step(np.array([[action]])).obs_ENO.tobytes() for action in actions])
    assert outcomes[0] != outcomes[1]


def test_a_game_whose_first_action_is_fire_opens_with_true_no_ops():
    env = open_game("atari:ALE/Backgammon-v5")
    env._games[0]._ale = emulator = Mock(wraps=env._games[0]._ale)
    reset(env, 0)
    assert {call.args[0].name for call in emulator.act.call_args_list} == {"NOOP"}
    env.step(np.array([[0]])), env.step(np.array([[0]]))
    assert emulator.act.call_args.args[0].name == "FIRE" and env.spec.n_actions == 3


def test_mistakes_are_explained():
    with pytest.raises(UserError, match="has only 3"):
        open_game("atari:FreewayNoFrameskip-v4", restrict_actions=4)
    with pytest.raises(UserError, match="did you mean 'PongNoFrameskip-v4'"):
        open_game("atari:PongNoFrameskip")
