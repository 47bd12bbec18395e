"""The path that a GPU takes, run on the CPU: plain layers, and the optimiser in Paddle's own operations."""

import numpy as np
import pytest

from parl_apps import api
from parl_apps.api import nets, paddle
from parl_apps.config.schema import TrainSettings
from parl_apps.nets import autograd, tensors
from parl_apps.nets.weights import weights_of
from tests.short_runs import SHORT, what_was_learned


def fitted(optimizer, snapshot=None, steps=25):
    settings = TrainSettings(env="paddle", optimizer=optimizer, lr=0.01, weight_decay=0.5, grad_clip=0.1)
    rng = np.random.default_rng(0)
    layer, target = nets.MLP([4, 4, 4], rng=rng), nets.MLP([4, 4, 4], rng=rng)
    layer.last.bias.stop_gradient, frozen = True, layer.last.bias.numpy()
    network = nets.Trainable(layer, settings, target=target)
    if snapshot:
        network.restore(snapshot)
    for _ in range(steps):
        network.minimize((layer(paddle.to_tensor(rng.standard_normal((64, 4), "f"))) - 1).square().mean())
        network.move_target(0.5)
    assert np.array_equal(layer.last.bias.numpy(), frozen)
    return network, np.concatenate(
        [w.ravel() for model in (layer, target) for w in weights_of(model).values()]
    )


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop", "soap"])
def test_either_optimiser_goes_on_alike_from_the_others_checkpoint(optimizer, monkeypatch):
    # SOAP's axes are unique only up to sign, so the comparison lies between two searches for them.
    start = fitted(optimizer, steps=21)[0].snapshot()
    _, on_host = fitted(optimizer, start, 15)
    monkeypatch.setattr(tensors, "on_host", lambda tensor: False)
    network, on_device = fitted(optimizer, start, 15)
    assert isinstance(network.optimizer.grad, paddle.Tensor)
    assert np.abs(on_host[:40] - start["online"]).max() > 0.01
    np.testing.assert_allclose(on_device, on_host, atol=1e-4)


@pytest.mark.parametrize("task", ["qmix", "dqn", "ddpg"])
def test_a_run_on_that_path_resumes_bit_for_bit(task, tmp_path, monkeypatch):
    monkeypatch.setattr(tensors, "on_host", lambda tensor: False)
    monkeypatch.setattr(autograd._Call, "apply", None)  # no kernel may run
    settings = SHORT[task] | {"env_steps_per_update": 50, "test_steps": 10_000, "max_episode_steps": 20}
    api.train(task, output=tmp_path / "whole", **settings | {"steps": 600})
    api.train(task, output=tmp_path / "halves", **settings | {"steps": 300})
    api.resume(tmp_path / "halves", steps=600)
    assert what_was_learned(tmp_path / "whole") == what_was_learned(tmp_path / "halves")
