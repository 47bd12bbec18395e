from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from parl_apps.envs.contract import Drawable, Restorable
from parl_apps.errors import UserError
from tests.envs.play import at_random, open_game, reset

CLASSIC = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"]


class Echo(gymnasium.Env):
    """Always shows the same observation, and pays the sum of the action."""

    def __init__(self, observations, actions, obs):
        self.observation_space, self.action_space, self._obs = observations, actions, obs

    def reset(self, seed=None, options=None):
        return self._obs, {}

    def step(self, action):
        assert action in self.action_space
        return self._obs, np.sum(action), False, False, {}


@pytest.fixture
def echo():
    def register(actions, observations=None, obs=0):
        kwargs = {"observations": observations or spaces.Discrete(1), "actions": actions, "obs": obs}
        gymnasium.register("Echo-v0", Echo, kwargs=kwargs)
        return open_game("gym:Echo-v0")

    yield register
    del gymnasium.registry["Echo-v0"]


@pytest.mark.parametrize("game_id", CLASSIC)
def test_classic_control_is_gymnasium_s_own_game_even_when_restored_at_every_step(game_id):
    env, reference = open_game(f"gym:{game_id}"), gymnasium.make(game_id)
    step, choose, done = reset(env, 3), at_random(env), False
    np.testing.assert_array_equal(step.obs_ENO[0, 0], reference.reset(seed=3)[0])
    while not done:
        action_EN, snapshot = choose(step), env.snapshot()
        env.step(action_EN)
        env.restore(snapshot)
        step = env.step(action_EN)
        obs, reward, terminated, truncated, _ = reference.step(action_EN[0, 0])
        np.testing.assert_array_equal(step.obs_ENO[0, 0], obs)
        assert step.reward_EN[0, 0] == np.float32(reward)
        assert (step.terminated_E[0], step.truncated_E[0]) == (terminated, truncated and not terminated)
        done = terminated or truncated


def test_equal_states_give_equal_snapshots_whatever_came_before():
    fresh, used = open_game("gym:CartPole-v1"), open_game("gym:CartPole-v1")
    reset(used, 1)
    for _ in range(30):
        used.step(np.ones((1, 1), int))
    reset(fresh, 2), reset(used, 2)
    assert all(array.tobytes() == used.snapshot()[name].tobytes() for name, array in fresh.snapshot().items())


def test_discrete_spaces_may_start_anywhere(echo):
    env = echo(spaces.Discrete(3, start=-1), spaces.Discrete(4, start=10), obs=12)
    assert reset(env, 0).obs_ENO.tolist() == [[[0, 0, 1, 0]]]
    assert [env.step(np.array([[action]])).reward_EN[0, 0] for action in range(3)] == [-1, 0, 1]


def test_box_actions_keep_their_shape_and_bounds_and_dicts_are_flattened(echo):
    actions = spaces.Box(np.array([[0.1], [-5]]), np.array([[0.7], [9]]), dtype=np.float64)
    observations = spaces.Dict(a=spaces.Box(0, 9, (2, 1)), b=spaces.Discrete(2))
    env = echo(actions, observations, obs={"a": np.array([[3], [4]], np.float32), "b": 1})
    assert env.spec.action_bounds == ((0.1, -5), (0.7, 9))
    assert reset(env, 0).obs_ENO.tolist() == [[[3, 4, 0, 1]]]
    assert env.step(np.array([[[0.5, 20]]], np.float32)).reward_EN[0, 0] == 9.5


def test_nothing_is_claimed_of_an_unknown_game(echo):
    env = echo(spaces.Discrete(2))
    assert not isinstance(env, Restorable) and not isinstance(env, Drawable)
    assert (env.spec.random_steps, env.spec.reward_range, env.spec.return_range) == (True, None, None)


@pytest.mark.parametrize(
    ("actions", "observations", "message"),
    [
        (spaces.MultiDiscrete([9] * 9), None, "over the limit of 65,536"),
        (spaces.Text(3), None, "action space Text"),
        (spaces.Box(-np.inf, np.inf), None, "finite bounds"),
        (spaces.Discrete(2), spaces.Sequence(spaces.Discrete(2)), "not a fixed number of values"),
    ],
)
def test_a_space_that_does_not_fit_is_named(echo, actions, observations, message):
    with pytest.raises(UserError, match=message):
        echo(actions, observations)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gym:CartPole", "did you mean 'CartPole-v1'"),
        ("gym:Pendulum-v0", "did you mean 'Pendulum-v1'"),
        ("gym:ALE/Pong-v5", "--env atari:ALE/Pong-v5"),
        ("gym:no_such_module:Game-v0", "cannot import 'no_such_module'"),
    ],
)
def test_a_wrong_id_is_explained(name, message):
    with pytest.raises(UserError, match=message):
        open_game(name)


def test_opening_and_drawing_are_quiet(recwarn, capfd):
    with closing(open_game("gym:cartpole-V0", drawing=True)) as env:
        reset(env, 0)
        if isinstance(env, Drawable):
            env.draw(0)
    assert env.spec.name == "gym:CartPole-v0"
    assert not recwarn.list and capfd.readouterr() == ("", "")


def test_arguments_reach_the_game_and_void_its_known_ranges():
    env = open_game("gym:CartPole-v1", env_args="sutton_barto_reward=true")
    reset(env, 0)
    assert env.step(np.zeros((1, 1), int)).reward_EN[0, 0] == 0
    assert isinstance(env, Restorable) and env.spec.reward_range is None
    assert open_game("gym:CartPole-v1").spec.return_range == (0, 500)
