"""Games whose values are known on paper."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from parl_apps.errors import UserError
from parl_apps.interop.pymarl.agent import export_arrays
from parl_apps.nets.weights import weights_of
from parl_apps.policies.load import open_policy
from parl_apps.runtime.backend import paddle, parl
from parl_apps.tasks.base.lookup import find_task
from parl_apps.tasks.base.plugins import make_learner
from parl_apps.training.train import train
from tests.short_runs import SHORT

TASK = find_task("qmix")


def last_step_pays(state, actions):
    return (1.0, None) if state == 2 else (0.0, state + 1)


def two_step_game(state, actions):
    """Section 5 of the QMIX paper: a safe 7, or an 8 that needs both agents and risks 0 or 1."""
    if state == 0:
        return 0.0, 1 + actions[0]
    return (7.0 if state == 1 else [0.0, 1.0, 8.0][actions.sum()]), None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("max_steps", [3, 10], ids=["as long as the limit", "shorter"])
def test_final_reward_reaches_the_first_step(learner, seed, max_steps):
    team = learner(last_step_pays, 3, max_steps, gamma=0.5, seed=seed)
    team.learn(200)
    assert team.first_value() == pytest.approx(0.5**2, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_two_step_game_reaches_eight(learner, seed):
    team = learner(two_step_game, 3, 2, td_lambda=0, lr_decay=5e-3, seed=seed)
    team.learn(1200)
    assert team.greedy_return() == 8
    assert team.first_value() == pytest.approx(0.99 * 8, abs=0.1)


@pytest.mark.parametrize("mixer", ["vdn", "none"])
def test_the_baselines_settle_for_seven(learner, mixer):
    """Neither can see past a partner's random play, under which the risky game is worth at most 6.5."""
    team = learner(two_step_game, 3, 2, td_lambda=0, mixer=mixer)
    team.learn(1000)
    assert team.greedy_return() == 7
    assert team.first_value() == pytest.approx(0.99 * 7, abs=0.4)


class Forgetful(parl.Model):
    hidden_size = 1

    def __init__(self, spec):
        super().__init__()
        self.values = paddle.nn.Linear(spec.obs_shape[0] + spec.n_actions + spec.n_agents, spec.n_actions)

    def forward(self, inputs, hidden):
        return self.values(inputs), hidden


def test_a_users_own_model_learns(learner, monkeypatch):
    monkeypatch.setitem(sys.modules, "my_models", SimpleNamespace(Forgetful=Forgetful))
    team = learner(last_step_pays, 3, 3, gamma=0.5, lr=0.01, model="my_models:Forgetful")
    assert isinstance(team.agent.behaviour.model, Forgetful)
    team.learn(150)
    assert team.first_value() == pytest.approx(0.5**2, abs=0.03)
    with pytest.raises(UserError, match="only the stock QMIX agent"):
        export_arrays(weights_of(team.agent.alg.model))


def test_a_time_limit_bootstraps(learner):
    team = learner(lambda state, actions: (1.0, 0), 1, 2, gamma=0.5)
    team.learn(400)
    assert team.first_value() == pytest.approx(1 / (1 - 0.5), abs=0.1)  # 1.5 if the limit were an ending


def test_one_step_episodes_are_learned(learner):
    team = learner(lambda state, actions: (float(actions.sum()), None), 1, 1)
    metrics = team.learn(300)
    assert metrics["train_loss"] < 0.01
    assert team.first_value() == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("optimizer", ["soap", "adam"])
def test_a_restored_learner_repeats_every_bit(learner, optimizer):
    first, second = (
        learner(two_step_game, 3, 2, obs_noise=0.1, optimizer=optimizer, seed=seed) for seed in (0, 1)
    )
    first.learn(27)
    second.agent.restore(first.agent.copied_snapshot())
    second.rng.bit_generator.state = first.rng.bit_generator.state
    assert first.learn(30) == second.learn(30)
    np.testing.assert_equal(first.agent.alg.snapshot(), second.agent.alg.snapshot())


def test_targets_are_refreshed_on_schedule(learner):
    team = learner(two_step_game, 3, 2, update_target_interval=5)
    start = team.agent.alg.network.snapshot()["online"]
    team.learn(4)
    assert np.array_equal(team.agent.alg.network.snapshot()["target"], start)
    team.learn(1)
    now = team.agent.alg.network.snapshot()
    assert np.array_equal(now["target"], now["online"]) and not np.array_equal(now["online"], start)
    assert team.agent.alg.target_update_count == 1


def test_rmsprop_takes_pytorchs_first_step(learner):
    team = learner(two_step_game, 3, 2, optimizer="rmsprop", clip_grad_norm=0, weight_decay=0)
    before = team.agent.alg.network.snapshot()["online"]
    team.learn(1)
    gradient = team.agent.alg.network.optimizer.grad
    expected = team.settings.lr * gradient / (0.1 * np.abs(gradient) + 1e-5)
    np.testing.assert_allclose(before - team.agent.alg.network.snapshot()["online"], expected, atol=1e-6)


def test_observation_noise_is_fresh_and_leaves_the_batch_alone(learner):
    losses = []
    for noise_seed in (0, 0, 1):
        team = learner(two_step_game, 3, 2, obs_noise=0.5)
        batch = team.replay.sample(8, team.rng)
        team.replay.sample = lambda *_, batch=batch: batch
        losses.append(team.agent.update(10**9, np.random.default_rng(noise_seed))["train_loss"])
        assert set(np.unique(batch.obs_RNO)) == {0, 1}
    assert losses[0] == losses[1] != losses[2]


def test_the_rate_falls_and_the_weights_decay_as_stated(tmp_path):
    decays = {"lr": 0.01, "lr_decay": 1.0, "weight_decay": 2.0}
    # Clipping the gradient to nothing leaves the decay alone to move the weights.
    train("qmix", output=tmp_path, **SHORT["qmix"], **decays, clip_grad_norm=1e-20)
    learned = open_policy(tmp_path / "checkpoints" / "latest.safetensors", {})
    first = weights_of(make_learner(TASK, learned.settings, learned.spec).alg.model)
    kept = np.prod(1 - 2.0 * 0.01 / np.arange(1, 61))
    assert learned.weights["agent.fc1.weight"] == pytest.approx(kept * first["agent.fc1.weight"], abs=1e-5)
