import numpy as np
import pettingzoo
import pytest
from gymnasium.wrappers import TransformReward

from parl_apps.envs.contract import Drawable, Restorable
from parl_apps.envs.lookup import make_env
from parl_apps.envs.settings import GameSettings
from parl_apps.errors import UserError
from parl_apps.wrappers.standard import PettingZooEnv
from tests.envs.adapters.own_games import Corridor
from tests.envs.play import at_random, finish, open_game, reset

GAMES = "tests.envs.adapters.own_games"


def open_object(code, **options):
    return make_env(GameSettings.parse({"env": code, **options}), 1)


@pytest.mark.parametrize("times_out", [False, True])
def test_unlike_agents_come_and_go(times_out):
    env = open_game(f"pettingzoo:{GAMES}", env_args=f"steps=2 times_out={times_out}", sides="team")
    step = reset(env, 2**63)
    assert step.obs_ENO[0].tolist() == [[1, 0, 0], [1, 1, 0], [0, 0, 0]]
    assert step.mask_ENA[0].tolist() == [[0, 1, 0, 0], [1, 1, 1, 0], [1, 0, 0, 0]]
    np.testing.assert_array_equal(step.state_ES[0], step.obs_ENO[0].ravel())

    step = env.step(np.array([[1, 2, 0]]))
    assert step.reward_EN[0].tolist() == [1, 7, 0] and not step.done_E[0]
    assert step.obs_ENO[0].tolist() == [[0, 0, 0], [2, 2, 0], [0, 1, 0]]
    assert step.mask_ENA[0].tolist() == [[1, 0, 0, 0], [1, 1, 1, 0], [1, 0, 1, 1]]

    step = env.step(np.array([[0, 0, 3]]))
    assert step.reward_EN[0].tolist() == [0, 5, 3]
    assert (step.truncated_E[0], step.terminated_E[0]) == (times_out, not times_out)
    if times_out:
        assert step.obs_ENO[0, 1].tolist() == [3, 3, 0]


def test_unequal_continuous_actions_are_rescaled_and_agents_told_apart():
    env = open_game(f"python:{GAMES}:Relay", env_args="continuous=true", sides="team")
    assert env.spec.action_bounds == ((-1, -1), (1, 1))
    assert len(env.spec.groups) > 1
    as_stored = open_game(f"python:{GAMES}:Relay", env_args="continuous=true", facts={"input_layout": 1})
    assert len(as_stored.spec.groups) == 1
    np.testing.assert_array_equal(reset(as_stored, 0).obs_ENO[0, :, 3:], np.eye(3))
    assert reset(env, 0).mask_ENA[0].sum(axis=1).tolist()[:2] == [1, 2]
    assert env.step(np.array([[[0, 1], [-1, 0.5], [0, 0]]])).reward_EN[0].tolist() == [0.5, 10 + 17.5, 0]


def test_a_game_s_own_state_and_masks_pass_through():
    env = open_object(lambda render_mode=None: PettingZooEnv("battle:3m", render_mode))
    assert (env.spec.obs_shape, env.spec.state_size, env.spec.n_actions) == ((30,), 48, 9)
    step = reset(env, 0)
    assert step.state_ES.any() and not step.mask_ENA[0, :, 0].any()
    assert finish(env, step, at_random(env))[0].terminated_E[0]


def test_a_gymnasium_game_of_tuples_is_a_team():
    env = open_game(f"python:{GAMES}:Pair", sides="team")
    assert reset(env, 0).state_ES.tolist() == [[1, 2]]
    step = env.step(np.array([[0, 2]]))
    assert (
        step.reward_EN.tolist() == [[0, 2]] and step.obs_ENO.tolist() == [[[3], [4]]] and not step.done_E[0]
    )
    assert env.step(np.array([[2, 1]])).terminated_E[0]


def test_a_user_s_game_declares_its_rules_but_a_wrapper_voids_them():
    env = open_object(Corridor, env_args={"length": 3})
    assert (env.spec.random_steps, env.spec.return_range, env.spec.max_steps) == (False, (0, 1), 12)
    assert isinstance(env, Restorable) and not isinstance(env, Drawable)
    assert finish(env, reset(env, 0), lambda _: np.ones((1, 1), int))[0].obs_ENO[0, 0, 0] == 3
    wrapped = open_object(lambda: TransformReward(Corridor(), lambda reward: 2 * reward))
    assert wrapped.spec.return_range is None and not isinstance(wrapped, Restorable)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("pettingzoo:no_such_package.game_v1", "", "cannot import 'no_such_package.game_v1'"),
        ("pettingzoo:tests.envs.adapters.own_game", "", f"did you mean '{GAMES}'"),
        ("pettingzoo:sisl/persuit-v6", "", "did you mean 'sisl/pursuit-v6'"),
        ("pettingzoo:classic/chess-v6", "", "take turns"),
        ("pettingzoo:json", "", r"has no parallel_env\(\)"),
        (f"pettingzoo:{GAMES}", "stepz=2", "unexpected keyword argument 'stepz'.*--env-args"),
    ],
)
def test_mistakes_are_explained(name, arguments, message):
    with pytest.raises(UserError, match=message):
        open_game(name, env_args=arguments)


@pytest.mark.parametrize("typed", ["own/Relay-v1", "OWN/relay_v1", "json:own/Relay-v1"])
def test_a_game_is_opened_by_its_registry_id(typed, monkeypatch):
    registration = pettingzoo.EnvSpec("own/Relay-v1", f"{GAMES}:Relay", {"continuous": True})
    monkeypatch.setitem(pettingzoo.parallel_registry, registration.id, registration)
    spec = open_game(f"pettingzoo:{typed}").spec
    assert spec.name.endswith(":own/Relay-v1") and not spec.discrete


def test_a_function_that_gives_no_game_is_explained():
    with pytest.raises(UserError, match="gave a list"):
        open_object(lambda: [])
