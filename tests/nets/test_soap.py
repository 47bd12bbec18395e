import numpy as np
import pytest

from parl_apps.nets.flat_weights import FlatWeights
from parl_apps.nets.optimizer import Optimizer
from parl_apps.nets.soap import Soap
from parl_apps.runtime.backend import paddle


def error_after_fitting(make_optimizer, n_outputs):
    """Least squares on inputs that differ from one another by a hundredth of what they share."""
    rng = np.random.default_rng(0)
    inputs = (rng.standard_normal((200, 1)) + 0.01 * rng.standard_normal((200, 12))).astype(np.float32)
    truth = 0.3 * rng.standard_normal((12, n_outputs), np.float32)
    weights = FlatWeights(paddle.nn.Linear(12, n_outputs, bias_attr=False))
    weights.values[:] = 0
    optimizer = make_optimizer(weights, 0.01, None)
    for _ in range(200):
        optimizer.grads["weight"][...] = inputs.T @ inputs @ (weights.named["weight"] - truth)
        optimizer.step()
    return np.abs(weights.named["weight"] - truth).mean()


@pytest.mark.parametrize("n_outputs", [1, 5])
def test_it_finds_small_differences_that_adam_misses(n_outputs):
    assert error_after_fitting(Soap, n_outputs) < 0.25 * error_after_fitting(Optimizer, n_outputs)


def test_a_broken_gradient_shows_in_the_weights_instead_of_raising():
    optimizer = Soap(FlatWeights(paddle.nn.Linear(3, 2)), 0.01, 10)
    optimizer.grad[0] = np.inf
    optimizer.step()
    assert np.isnan(optimizer.weights.values).all()
