"""The fused update against the Model and its loss."""

from dataclasses import replace

import numpy as np
import pytest

from parl_apps.envs.contract import Entities, EnvSpec
from parl_apps.nets import threads
from parl_apps.replay.episodes import EpisodeBatch
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner
from parl_apps.tasks.qmix.loss import td_loss

TASK = find_task("qmix")
SPEC = EnvSpec("toy", "a toy", n_agents=3, obs_shape=(101,), n_actions=5, max_steps=9, state_size=19)
ODD = {"rnn_hidden_dim": 37, "mixing_embed_dim": 5, "hypernet_embed_dim": 1}


# 2 values, 4 enemies of 20, 2 allies of 7, and 5 more, the last two of which may mark a healer.
UNITS = replace(SPEC, entities=Entities(2, 4, 20, 7, 1, (99, 100)))


def episodes(running, rng):
    n_rows, first_row = sum(running), np.cumsum([0, *running])
    previous = np.concatenate([np.full(running[0], -1), *map(np.add, first_row, map(np.arange, running[1:]))])
    return EpisodeBatch(
        first_row,
        previous,
        rng.standard_normal((n_rows, 3, 101), np.float32)
        * (rng.random((n_rows, 3, 4)) < 0.6).repeat([22, 40, 27, 12], 2),
        rng.standard_normal((n_rows, 19), np.float32),
        (rng.random((n_rows, 3, 5)) < 0.7).astype(np.float32),
        rng.integers(5, size=(n_rows, 3)),
        rng.standard_normal(n_rows, np.float32),
        np.arange(n_rows) != 2,
    )


@pytest.mark.parametrize("scale", [1, 4], ids=["fresh", "saturated"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        ODD,
        {"hypernet_layers": 1, "double_q": False},
        {"mixer": "vdn"},
        {"mixer": "none"},
        {"agent": "entity"},
        {"agent": "entity", "obs_last_action": False, "rnn_hidden_dim": 37},
    ],
    ids=str,
)
def test_loss_and_gradients_match_autograd(settings, scale, monkeypatch):
    monkeypatch.setattr(threads, "LEAST_WORK", 2**18)
    algorithm, rng = make_learner(TASK, TASK.settings(**settings), UNITS).alg, np.random.default_rng(0)
    algorithm.network.online.values *= scale
    optimizer = algorithm.network.optimizer
    for running in ([3, 2], [40, 40, 33, 7, 7, 1], [1]):  # the workspace grows, then has stale rows
        batch = episodes(running, rng)
        inputs = algorithm._inputs(batch)
        metrics = algorithm.gradient(batch, inputs)
        expected = {name: grad.copy() for name, grad in optimizer.grads.items()}
        optimizer.grad.fill(np.nan)
        assert algorithm.fusion.fused.gradient(batch, inputs) == pytest.approx(metrics, rel=1e-4)
        for name, grad in optimizer.grads.items():
            np.testing.assert_allclose(grad, expected[name], atol=2e-4 * np.abs(grad).max(), err_msg=name)


def test_the_longest_episodes_keep_their_own_rows():
    batch = episodes([4, 3, 1], np.random.default_rng(0))
    few = replace(batch, reward_R=np.arange(8)).longest(2)
    assert (few.reward_R.tolist(), few.previous_R.tolist()) == ([0, 1, 4, 5, 7], [-1, -1, 0, 1, 2])
    assert few.first_row_T.tolist() == [0, 2, 4, 5]


def test_the_loss_on_paper():
    q, target = paddle.to_tensor([[3.0], [0], [9]]), paddle.to_tensor([[1.0], [4], [0]])
    assert float(td_loss(q, target, paddle.to_tensor([1.0, 1, 0]))) == (4 + 16) / 2
    with pytest.raises(ValueError, match="shape"):
        td_loss(q, target[:, 0], paddle.ones([3]))
