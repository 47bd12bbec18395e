"""The offline methods, on a dataset whose right answers are known on paper."""

import numpy as np
import pytest

from parl_apps import api
from parl_apps.envs.contract import EnvSpec
from parl_apps.replay.dataset.reading import Dataset
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.contract import opening_step
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner

SPEC = EnvSpec("probe", "Probe", 2, (2,), 3, 2, state_size=2)


def test_the_imitation_loss_by_hand():
    score_RNA = paddle.to_tensor(np.log(np.float32([[[1, 3, 50]], [[2, 2, 4]], [[9, 1, 1]]])))
    mask_RNA, action_RN = np.array([[[1, 1, 0]], [[1, 1, 1]], [[1, 1, 1]]]), np.array([[0], [2], [1]])
    rows = (score_RNA, mask_RNA, action_RN, np.array([1, 1, 0]))
    assert float(api.nets.imitation_loss(*rows)) == pytest.approx((np.log(4) + np.log(2)) / 2)
    assert float(api.nets.imitation_loss(*rows, np.float32([[0], [3], [7]]))) == pytest.approx(
        1.5 * np.log(2)
    )
    with pytest.raises(ValueError, match="do not go with"):
        api.nets.imitation_loss(*rows, np.ones(3))


def test_weights_are_a_softmax_over_the_episodes_that_act_at_each_step():
    score_RV = 1000 + 2 * np.log(np.float32([[1], [2], [3], [5], [99], [7]]))
    acted_R = np.array([1, 1, 1, 1, 0, 0])
    weight_RV = api.nets.softmax_weights(score_RV, np.array([0, 3, 5, 6]), acted_R, temperature=2)
    np.testing.assert_allclose(weight_RV.ravel(), [0.5, 1, 1.5, 1, 1, 1], rtol=1e-3)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """At the first of two steps, each agent takes action 0 twice as often as action 1, and never action 2.

    The second step pays 1 for each agent that took action 1, and costs 3.
    """
    first_BN = np.array([[a, b] for a in (0, 0, 1) for b in (0, 0, 1)] * 2)
    count, path = len(first_BN), tmp_path_factory.mktemp("probe") / "set.npz"
    clock_BTO = np.tile(np.eye(3, 2, dtype=np.float32), (count, 1, 1))
    actions, reward, state = np.zeros((count, 3, 2), int), np.zeros((count, 3)), clock_BTO.copy()
    actions[:, 0], reward[:, 1] = first_BN, first_BN.sum(axis=1) - 3
    state[:, 1] = first_BN + 1
    np.savez(
        path,
        obs=np.stack([clock_BTO] * 2, axis=2),
        state=state,
        avail_actions=np.ones((count, 3, 2, 3), bool),
        actions=actions,
        reward=reward,
        terminated=np.tile([0, 1, 0], (count, 1)),
        length=np.full(count, 2),
    )
    return Dataset(str(path))


def first_scores(dataset, **values):
    task, rng = find_task("qmix"), np.random.default_rng(0)
    values |= {"dataset": str(dataset.path), "facts": {"data": dataset.measured(SPEC)}, "batch_size": 18}
    values |= {
        "rnn_hidden_dim": 8,
        "optimizer": "adam",
        "lr": 0.03,
        "weight_decay": 0,
        "td_lambda": 1,
        "gamma": 1,
    }
    learner = make_learner(task, task.settings.parse(values), SPEC)
    for trajectory in dataset.rounds(SPEC, learner.settings.n_slots):
        learner.absorb(trajectory)
    while learner.update(100, rng) is not None:
        pass
    step = opening_step(SPEC, np.float32([[[1, 0]] * 2]))
    memory_ENM = np.zeros((1, 2, learner.behaviour.memory_size), np.float32)
    return learner.behaviour.scores(paddle.to_tensor(step.obs_ENO), step, memory_ENM).numpy()[0]


def probabilities(logit_NA):
    return np.exp(logit_NA) / np.exp(logit_NA).sum(axis=1, keepdims=True)


def test_cloning_takes_each_action_as_often_as_the_data(dataset):
    found_NA = probabilities(first_scores(dataset, offline="bc"))
    np.testing.assert_allclose(found_NA, [[2 / 3, 1 / 3, 0]] * 2, atol=0.02)


@pytest.mark.parametrize("mixer", ["vdn", "qmix"])
def test_icq_raises_an_actions_odds_by_e_for_each_temperature_of_advantage(dataset, mixer):
    found_NA = probabilities(first_scores(dataset, offline="icq", mixer=mixer, advantage_temperature=0.5))
    np.testing.assert_allclose(found_NA, [np.array([2, np.e**2, 0]) / (2 + np.e**2)] * 2, atol=0.05)


def test_only_cql_keeps_from_an_action_that_it_never_saw(dataset):
    plain_NA = first_scores(dataset, offline="none", mixer="vdn")
    np.testing.assert_allclose(plain_NA[:, 1] - plain_NA[:, 0], 1, atol=0.1)
    assert 2 in plain_NA.argmax(axis=1)
    for conservatism, action in [(0.3, 1), (30, 0)]:
        found_NA = first_scores(dataset, offline="cql", mixer="vdn", conservatism=conservatism)
        assert found_NA.argmax(axis=1).tolist() == [action] * 2
