from contextlib import closing

import numpy as np
import pytest

from parl_apps.policies.load import open_policy
from parl_apps.policies.opponents import open_game
from parl_apps.policies.witness import Witness
from parl_apps.rollout.episodes import NoisyPolicy
from parl_apps.threats.forcing import UNFORCED, force, forcible


def test_only_another_available_action_can_be_forced():
    mask_ENA = np.array([[[1, 1, 0], [1, 0, 0]]], bool)
    assert forcible(mask_ENA, np.array([[0, 0]])).tolist() == [[[False, True, False], [False] * 3]]


@pytest.mark.parametrize("wrap", [lambda policy: policy, lambda policy: NoisyPolicy(Witness(policy), 0)])
def test_an_agent_keeps_its_hidden_state_and_remembers_the_forced_action(wrap):
    recipe = open_policy("zoo:3m", {})
    policy = wrap(recipe.build())
    with closing(open_game(recipe.game, 1)) as env:
        step = env.reset(np.ones(1, bool), np.zeros(1, np.uint64))
    start_ENM = np.zeros((1, 3, policy.memory_size), np.float32)
    chosen_EN, memory_ENM = policy.act(step, start_ENM, np.random.default_rng(0))
    other = int(forcible(step.mask_ENA, chosen_EN)[0, 1].argmax())

    action_EN, after_ENM = force(policy, chosen_EN, memory_ENM, np.array([[UNFORCED, other, UNFORCED]]))

    assert action_EN.tolist() == [[chosen_EN[0, 0], other, chosen_EN[0, 2]]]
    assert np.array_equal(after_ENM[..., :-1], memory_ENM[..., :-1])
    assert np.array_equal(after_ENM[..., -1] - 1, action_EN)
