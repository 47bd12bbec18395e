import itertools

import numpy as np
import pytest

from parl_apps.api import paddle
from parl_apps.envs.contract import EnvSpec
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.qmix.mixers import DuplexMixer

# The best joint action lies among penalties (Son et al., 2019).
PAYOFF = np.array([[8, -12, -12], [-12, 0, 0], [-12, 0, 0]])


@pytest.mark.parametrize(("mixer", "most_updates", "found"), [("qplex", 5000, 8), ("qmix", 600, 0)])
def test_under_full_exploration_only_qplex_finds_the_best_joint_action(learner, mixer, most_updates, found):
    settings = {"mixer": mixer, "optimizer": "adam", "lr": 5e-3, "hypernet_embed_dim": 64, "batch_size": 128}
    team = learner(lambda state, actions: (PAYOFF[tuple(actions)], None), 1, 1, n_actions=3, **settings)
    returns = []
    while len(returns) < most_updates / 25 and returns[-2:] != [8, 8]:
        team.learn(25)
        returns.append(team.greedy_return())
    assert returns[-2:] == [found, found]


def test_the_agents_own_best_actions_are_the_teams_best():
    rng, spec = np.random.default_rng(0), EnvSpec("", "", 2, (1,), 3, 1, state_size=4)
    mixer = DuplexMixer(spec, find_task("qmix").settings(), rng)
    action_RN, mask_NA = (
        np.array(list(itertools.product(range(3), range(2)))),
        np.float32([[1, 1, 1], [1, 1, 0]]),
    )
    for _ in range(20):
        q_NA, state_S = rng.standard_normal((2, 3), "f"), 5 * rng.standard_normal(4, "f")
        repeated = [np.repeat(array[None], 6, axis=0) for array in (state_S, q_NA, mask_NA)]
        arguments = q_NA[[0, 1], action_RN], *repeated[:2], action_RN, repeated[2]
        best = mixer(*map(paddle.to_tensor, arguments)).numpy().argmax()
        assert action_RN[best].tolist() == [q_NA[0].argmax(), q_NA[1, :2].argmax()]
