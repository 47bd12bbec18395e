"""The hand-written pass against Paddle's."""

import numpy as np
import pytest

from parl_apps.envs.contract import EnvSpec
from parl_apps.nets.elementwise import tanh
from parl_apps.nets.matmul import matmul
from parl_apps.runtime.backend import paddle
from parl_apps.tasks.qmix.algorithm import QMIX
from parl_apps.tasks.qmix.fast import FastPass
from parl_apps.tasks.qmix.model import build_model
from parl_apps.tasks.qmix.plain import PlainPass
from parl_apps.tasks.qmix.task import TASK

SPEC = EnvSpec("toy", "a toy", n_agents=3, obs_shape=(101,), n_actions=5, max_steps=9, state_size=19)
ODD = {"rnn_hidden_dim": 37, "mixing_embed_dim": 5, "hypernet_embed_dim": 1}


def close(ours, theirs, name=""):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=5e-5 * np.abs(theirs).max(), err_msg=name)


@pytest.mark.parametrize("scale", [1, 4], ids=["fresh", "saturated"])
@pytest.mark.parametrize(
    "settings", [{}, ODD, {"hypernet_layers": 1}, {"mixer": "vdn"}, {"mixer": "none"}], ids=str
)
def test_outputs_and_gradients_match_autograd(settings, scale):
    algorithm = TASK.make_agent(TASK.settings(**settings), SPEC).alg
    algorithm.weights.values *= scale
    assert isinstance(algorithm.online, FastPass)
    plain, untaped = (
        PlainPass(algorithm.model, algorithm.optimizer),
        FastPass(algorithm.model, algorithm.weights),
    )
    rng = np.random.default_rng(0)
    for running in ([3, 2], [40, 40, 33, 7, 7, 1], [1]):  # the workspace grows, then has stale rows
        n_rows, first_row = sum(running), 3 * np.cumsum([0, *running])
        inputs = rng.standard_normal((3 * n_rows, 109), np.float32)
        state = rng.standard_normal((n_rows, 19), np.float32)
        actions = rng.integers(5, size=(n_rows, 3))

        q, team_q = plain.unroll(inputs, first_row), plain.mix(actions, state)
        gradient = rng.standard_normal(team_q.shape, np.float32)
        plain.backward(gradient)
        expected = {name: grad.copy() for name, grad in algorithm.optimizer.grads.items()}
        algorithm.optimizer.grad.fill(np.nan)
        for fast in (untaped, algorithm.online):
            close(fast.unroll(inputs, first_row), q)
            close(fast.mix(actions, state), team_q)
        algorithm.online.backward(gradient)
        for name, grad in algorithm.optimizer.grads.items():
            close(grad, expected[name], name)

        hidden = rng.standard_normal((len(inputs), algorithm.model.agent.hidden_size), np.float32)
        for ours, theirs in zip(algorithm.predict(inputs, hidden), plain.step(inputs, hidden), strict=True):
            close(ours, theirs)


def test_a_changed_model_takes_the_plain_pass():
    model = build_model(TASK.settings(), SPEC)
    model.agent.fc1 = paddle.nn.Sequential(model.agent.fc1, paddle.nn.LayerNorm(64))
    assert isinstance(QMIX(model, TASK.settings()).online, PlainPass)


def test_tanh_is_accurate_and_keeps_nan():
    x = np.concatenate([np.linspace(-12, 12, 4001), [1e-20, np.inf, -np.inf, np.nan]]).astype(np.float32)
    np.testing.assert_allclose([tanh(value) for value in x], np.tanh(x), rtol=1e-6)


def test_matmul_is_right_for_any_shape_and_writes_only_its_result():
    rng = np.random.default_rng(0)
    for m, k, n in rng.integers(1, [20, 220, 50], (60, 3)):
        a, b = rng.standard_normal((k, m), np.float32).T, rng.standard_normal((k, n), np.float32)
        bias, framed = rng.standard_normal((1, n), np.float32), np.zeros((m + 8, n + 20), np.float32)
        out = framed[1 : m + 1, 1 : n + 1]
        matmul(a, b, bias, out)
        matmul(a, b, out, out)
        close(out, bias + 2 * a @ b)
        assert np.count_nonzero(framed) == m * n
    with pytest.raises(ValueError, match="shapes"):
        matmul(a, b[1:], bias, out)
