"""Only Gymnasium's own games, as it ships them, are taken to obey their seeds and their known rules."""

from dataclasses import replace

import gymnasium
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.registration import WrapperSpec
from gymnasium.wrappers import OrderEnforcing

from parl_apps.envs.lookup import describe
from parl_apps.envs.settings import GameSettings


class Heir(CartPoleEnv):
    pass


class Enforcer(OrderEnforcing):
    pass


def trust_in(env):
    spec = describe(GameSettings(env=env))
    return spec.obeys_seeds, not spec.random_steps, spec.return_range


def test_gymnasium_s_own_games_are_trusted_unless_a_module_comes_with_them():
    assert trust_in("gym:CartPole-v1") == (True, True, (0, 500))
    assert trust_in("gym:FrozenLake-v1") == (True, False, None)
    assert trust_in(f"gym:{__name__}:CartPole-v1") == (False, False, None)


@pytest.mark.parametrize(
    "changes",
    [
        {"entry_point": Heir},
        {"entry_point": lambda: gymnasium.Wrapper(CartPoleEnv())},
        {"entry_point": lambda: Enforcer(CartPoleEnv())},
        {"entry_point": lambda: CartPoleEnv(sutton_barto_reward=True)},
        {"additional_wrappers": (WrapperSpec("Wrapper", "gymnasium:Wrapper", {}),)},
    ],
)
def test_a_game_does_not_inherit_trust_from_its_id_or_from_the_game_inside(changes, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "CartPole-v1", replace(gymnasium.spec("CartPole-v1"), **changes))
    assert trust_in("gym:CartPole-v1") == (False, False, None)
